//! Expressions as text, for listings. `#^head` is the iteration number of the loop with that header.

use super::{Atom, Comparison, Expr, Scev, Sign};
use hopt_ir::Value;
use hopt_ir::analysis::Loop;

impl Scev<'_> {
    /// The name of a loop: that of its index if it is a `for`, and else that of its header.
    pub(crate) fn show_loop(&self, lp: Loop) -> String {
        let header = self.loops.header(lp);
        match (self.func.block_name(header), self.func.block_args(header).first()) {
            (_, Some(&index)) => self.show_value(index),
            (Some(name), _) => format!("^{name}"),
            _ => format!("^{header:?}"),
        }
    }

    pub(crate) fn show(&self, expr: &Expr) -> String {
        let terms = expr.terms().iter().map(|term| (term.coefficient, &term.atoms[..]));
        let offset = Some((expr.offset(), &[][..])).filter(|_| expr.offset() != 0 || expr.terms().is_empty());
        let mut text = String::new();
        for (coefficient, atoms) in terms.chain(offset) {
            let number = Some(coefficient.unsigned_abs()).filter(|&number| number != 1 || atoms.is_empty());
            let factors = number
                .map(|number| number.to_string())
                .into_iter()
                .chain(atoms.iter().map(|atom| self.show_atom(atom)));
            text += match (text.is_empty(), coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &factors.collect::<Vec<_>>().join("*");
        }
        text
    }

    pub(crate) fn show_comparison(&self, comparison: &Comparison) -> String {
        format!("{} {} {}", self.show(&comparison.left), comparison.predicate.name(), self.show(&comparison.right))
    }

    fn show_atom(&self, atom: &Atom) -> String {
        let parts = atom.parts().iter().map(|part| self.show(part)).collect::<Vec<_>>().join(", ");
        let letter = |sign| if sign == Sign::Signed { 's' } else { 'u' };
        match *atom {
            Atom::Value(value, Sign::Signed) => self.show_value(value),
            Atom::Value(value, Sign::Unsigned) => format!("zext({})", self.show_value(value)),
            Atom::Iteration(lp) => format!("#{}", self.show_loop(lp)),
            Atom::Extend(Sign::Signed, bits, _) => format!("sext.i{bits}({parts})"),
            Atom::Extend(Sign::Unsigned, bits, _) => format!("zext.i{bits}({parts})"),
            Atom::Max(sign, _) => format!("{}max({parts})", letter(sign)),
            Atom::Min(sign, _) => format!("{}min({parts})", letter(sign)),
            Atom::Quotient(_) => format!("udiv({parts})"),
        }
    }

    fn show_value(&self, value: Value) -> String {
        match (self.func.as_address(value), self.func.value_name(value)) {
            (Some((symbol, _)), _) => format!("@{symbol}"),
            (_, Some(name)) => format!("%{name}"),
            _ => format!("%{value:?}"),
        }
    }
}
