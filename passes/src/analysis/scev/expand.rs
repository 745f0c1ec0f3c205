//! Builds the code for expressions. It has no flags and cannot trap.

use super::{Atom, Comparison, Expr, Sign, Term};
use hopt_ir::{Builder, Function, InsertPoint, Opcode, Type, Value};
use rustc_hash::FxHashMap;

/// Expands expressions at one place, where their values are available. They name no iteration.
pub(crate) struct Expander<'f> {
    pub(crate) builder: Builder<'f>,
    expanded: FxHashMap<Expr, Value>,
}

impl<'f> Expander<'f> {
    pub(crate) fn new(func: &'f mut Function, at: InsertPoint) -> Self {
        Self { builder: Builder::at(func, at), expanded: FxHashMap::default() }
    }

    /// Uses `value`, an `i64` that is available, wherever `expr` is needed.
    pub(crate) fn reuse(&mut self, expr: Expr, value: Value) {
        self.expanded.insert(expr, value);
    }

    /// The low bits of `expr` as a `ty`. An address is made from the one pointer that it adds to.
    pub(crate) fn value(&mut self, expr: &Expr, ty: Type) -> Value {
        if !ty.is_ptr() {
            let wide = self.int(expr);
            return self.builder.resize(wide, ty, true);
        }
        let Some(base) = expr.base_pointer(self.builder.func) else {
            let address = self.int(expr);
            return self.builder.cast(Opcode::IntToPtr, address, ty);
        };
        let offset = &expr.without_offset() - &Atom::Value(base, Sign::Signed).into();
        let mut address = base;
        if offset.as_constant().is_none() {
            let scale = [8, 4, 2, 1].into_iter().find(|&scale| offset.divided_exactly(scale).is_some()).unwrap_or(1);
            let index = self.int(&offset.divided_exactly(scale).unwrap_or(offset));
            address = self.builder.ptradd(base, index, scale);
        }
        self.builder.offset(address, expr.offset())
    }

    /// `expr` as an `i64`.
    pub(crate) fn int(&mut self, expr: &Expr) -> Value {
        if let Some(&value) = self.expanded.get(expr) {
            return value;
        }
        let value = match expr.as_constant() {
            Some(constant) => self.builder.int(Type::I64, constant),
            None if expr.offset() != 0 => {
                let variable = self.int(&expr.without_offset());
                self.builder.binary_int(Opcode::Add, variable, expr.offset())
            }
            None => self.sum(expr),
        };
        self.expanded.insert(expr.clone(), value);
        value
    }

    fn sum(&mut self, expr: &Expr) -> Value {
        let mut terms: Vec<&Term> = expr.terms().iter().collect();
        terms.sort_by_key(|term| term.coefficient < 0);
        let mut sum = self.product(&terms[0].atoms, terms[0].coefficient);
        for term in &terms[1..] {
            let product = self.product(&term.atoms, term.coefficient.wrapping_abs());
            sum = self.builder.binary(if term.coefficient < 0 { Opcode::Sub } else { Opcode::Add }, sum, product);
        }
        sum
    }

    fn product(&mut self, atoms: &[Atom], coefficient: i64) -> Value {
        let mut product = self.atom(&atoms[0]);
        for atom in &atoms[1..] {
            let factor = self.atom(atom);
            product = self.builder.binary(Opcode::Mul, product, factor);
        }
        if coefficient == 1 { product } else { self.builder.binary_int(Opcode::Mul, product, coefficient) }
    }

    fn atom(&mut self, atom: &Atom) -> Value {
        let key = Expr::from(atom.clone());
        if let Some(&value) = self.expanded.get(&key) {
            return value;
        }
        let parts: Vec<Value> = atom.parts().iter().map(|part| self.int(part)).collect();
        let builder = &mut self.builder;
        let value = match *atom {
            Atom::Value(value, _) if builder.func.ty(value).is_ptr() => {
                builder.cast(Opcode::PtrToInt, value, Type::I64)
            }
            Atom::Value(value, sign) => builder.resize(value, Type::I64, sign == Sign::Signed),
            Atom::Iteration(_) => unreachable!("only what is invariant in the scope is expanded"),
            Atom::Extend(sign, bits, _) if sign == Sign::Unsigned => {
                builder.binary_int(Opcode::And, parts[0], sign.extend(-1, bits))
            }
            Atom::Extend(_, bits, _) => {
                let narrow = builder.cast(Opcode::Trunc, parts[0], Type::int(bits));
                builder.cast(Opcode::SExt, narrow, Type::I64)
            }
            Atom::Max(sign, _) => {
                builder.binary(if sign == Sign::Signed { Opcode::SMax } else { Opcode::UMax }, parts[0], parts[1])
            }
            Atom::Min(sign, _) => {
                builder.binary(if sign == Sign::Signed { Opcode::SMin } else { Opcode::UMin }, parts[0], parts[1])
            }
            Atom::Quotient(_) if builder.func.as_bits(parts[1]).is_some() => {
                builder.binary(Opcode::UDiv, parts[0], parts[1])
            }
            Atom::Quotient(_) => {
                let divisor = builder.unary(Opcode::Freeze, parts[1]);
                let divisor = builder.binary_int(Opcode::UMax, divisor, 1);
                builder.binary(Opcode::UDiv, parts[0], divisor)
            }
        };
        self.expanded.insert(key, value);
        value
    }

    /// `comparison` as an `i1`. An equality on one value tests that value at its own width.
    pub(crate) fn comparison(&mut self, comparison: &Comparison) -> Value {
        if let Some((Atom::Value(value, sign), constant)) = comparison.solve()
            && sign.extend(constant, self.builder.func.ty(value).bits()) == constant
        {
            return self.builder.icmp_int(comparison.predicate, value, constant);
        }
        let (left, right) = (self.int(&comparison.left), self.int(&comparison.right));
        self.builder.icmp(comparison.predicate, left, right)
    }
}

impl Expr {
    /// The pointer that this address is an offset from, if it has exactly one.
    pub(crate) fn base_pointer(&self, func: &Function) -> Option<Value> {
        let mut pointers = self.terms().iter().filter_map(|term| match term.atoms[..] {
            [Atom::Value(value, _)] if term.coefficient == 1 && func.ty(value).is_ptr() => Some(value),
            _ => None,
        });
        pointers.next().filter(|_| pointers.next().is_none())
    }

    /// About how many operations its expansion takes.
    pub(crate) fn expansion_cost(&self) -> u32 {
        let atom_cost = |atom: &Atom| match atom {
            Atom::Value(..) | Atom::Iteration(_) => 0,
            Atom::Quotient(pair) if pair[1].as_constant().is_none() => 12 + pair[0].expansion_cost(),
            Atom::Quotient(pair) if pair[1].offset().count_ones() != 1 => 6 + pair[0].expansion_cost(),
            _ => 2 + atom.parts().iter().map(Self::expansion_cost).sum::<u32>(),
        };
        let term_cost = |term: &Term| term.atoms.len() as u32 + u32::from(term.coefficient.unsigned_abs() > 8);
        let total: u32 = self.terms().iter().map(term_cost).chain(self.atoms().map(atom_cost)).sum();
        (total + u32::from(self.offset() != 0)).saturating_sub(1)
    }
}
