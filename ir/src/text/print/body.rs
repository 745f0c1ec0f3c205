//! Writes regions, blocks and operations. Invalid IR prints too, so that it can be looked at.

use super::attributes;
use super::literal::{arrow, list, param_words, scalar};
use crate::text::Names;
use crate::text::typing::{is_shared, role};
use crate::{
    Access, Attr, Block, CallSite, Constant, Flags, Function, Op, Opcode, Param, Region, Shape, SymbolKind,
    SymbolTable, Type, Value,
};
use smallvec::SmallVec;
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

/// The most cases of a `switch` that stay on its line.
const CASES_PER_LINE: usize = 4;

pub(in crate::text) struct Printer<'a, 'w> {
    func: &'a Function,
    names: &'a Names<'a>,
    /// With these, a call that agrees with its callee's declaration is written short.
    symbols: Option<&'a SymbolTable>,
    out: &'a mut Formatter<'w>,
    indent: usize,
}

impl<'a, 'w> Printer<'a, 'w> {
    pub(in crate::text) fn new(
        names: &'a Names<'a>,
        symbols: Option<&'a SymbolTable>,
        out: &'a mut Formatter<'w>,
    ) -> Self {
        Self { func: names.func, names, symbols, out, indent: 0 }
    }

    fn new_line(&mut self) -> fmt::Result {
        self.out.write_str("\n")?;
        (0..self.indent).try_for_each(|_| self.out.write_str("  "))
    }

    /// From the space before the opening brace to the closing one.
    pub(super) fn region(&mut self, region: Region) -> fmt::Result {
        let func = self.func;
        self.out.write_str(" {")?;
        for block in func.region_blocks(region) {
            self.label(region, block)?;
            self.indent += 1;
            for op in func.ops(block) {
                self.new_line()?;
                self.op(op)?;
            }
            self.indent -= 1;
        }
        self.new_line()?;
        self.out.write_str("}")
    }

    fn label(&mut self, region: Region, block: Block) -> fmt::Result {
        let func = self.func;
        let is_entry = func.region_entry(region) == block;
        let owner_has_attributes = func
            .region_owner(region)
            .is_some_and(|owner| is_entry && func.opcode(owner) != Opcode::If && func.regions(owner)[0] == region);
        let entries = if owner_has_attributes { Vec::new() } else { attributes::of_loop(func, block) };
        if is_entry && func.next_block(block).is_none() && func.block_name(block).is_none() && entries.is_empty() {
            return Ok(());
        }
        self.new_line()?;
        self.names.block(block).fmt(self.out)?;
        self.dictionary(&entries)?;
        self.out.write_str(":")
    }

    fn dictionary(&mut self, entries: &[String]) -> fmt::Result {
        if entries.is_empty() { Ok(()) } else { write!(self.out, " {{{}}}", list(entries)) }
    }

    pub(in crate::text) fn op(&mut self, op: Op) -> fmt::Result {
        let (func, names) = (self.func, self.names);
        if !func.results(op).is_empty() {
            write!(self.out, "{} = ", list(func.results(op).iter().map(|&result| names.value(result))))?;
        }
        self.opcode(op)?;
        let arity = func.operands(op).len();
        match (func.opcode(op), func.attr(op), func.regions(op)) {
            (Opcode::For, _, &[body]) if arity >= 3 => self.for_loop(op, body)?,
            (Opcode::While, _, &[test, body]) => self.while_loop(op, test, body)?,
            (Opcode::If, _, &[then, otherwise]) => {
                self.plain(op)?;
                self.region(then)?;
                self.out.write_str(" else")?;
                self.region(otherwise)?;
            }
            (Opcode::Phi, ..) if arity == func.predecessors(func.block_of(op)).len() => self.phi(op)?,
            (_, Attr::Call(site), _) if arity == site.signature.params.len() + 1 => self.call(op, site)?,
            (_, Attr::Cases(cases), _) if arity == 1 => self.switch(op, cases)?,
            _ => self.plain(op)?,
        }
        self.dictionary(&attributes::of_op(func, op))?;
        attributes::location(func, func.loc(op)).map_or(Ok(()), |loc| write!(self.out, " {loc}"))
    }

    /// The opcode, its flags, and the words that choose among its variants.
    fn opcode(&mut self, op: Op) -> fmt::Result {
        let (attr, mut flags) = (self.func.attr(op), self.func.flags(op));
        let name =
            if let Attr::Dialect(dialect) = attr { dialect.definition.name() } else { self.func.opcode(op).name() };
        self.out.write_str(name)?;
        if flags.contains(Flags::FAST_MATH) {
            self.out.write_str(" fast")?;
            flags = flags.without(Flags::FAST_MATH);
        }
        flags.names().try_for_each(|flag| write!(self.out, " {flag}"))?;
        match attr {
            Attr::IntPredicate(predicate) => write!(self.out, " {predicate}"),
            Attr::FloatPredicate(predicate) => write!(self.out, " {predicate}"),
            Attr::Reduction(opcode) => write!(self.out, " {opcode}"),
            Attr::Rmw(operator, ordering) => write!(self.out, " {operator} {ordering}"),
            Attr::Ordering(ordering) | Attr::Access(Access { ordering: Some(ordering), .. }) => {
                write!(self.out, " {ordering}")
            }
            _ => Ok(()),
        }
    }

    fn plain(&mut self, op: Op) -> fmt::Result {
        let (func, opcode) = (self.func, self.func.opcode(op));
        let result = func.results(op).first().map(|&result| func.ty(result));
        match (opcode, func.attr(op), result) {
            (Opcode::Load | Opcode::MaskedLoad, _, Some(ty)) => write!(self.out, " {ty},")?,
            (_, Attr::Slot { size, .. }, _) => write!(self.out, " {size}")?,
            _ => {}
        }
        let mut separator = " ";
        for index in 0..func.operands(op).len() {
            self.out.write_str(std::mem::replace(&mut separator, ", "))?;
            self.operand(op, index)?;
        }
        for edge in func.edges_of(op) {
            write!(self.out, "{}{}", std::mem::replace(&mut separator, ", "), self.names.block(func.target(edge)))?;
        }
        match (func.attr(op), result) {
            (Attr::Scale(scale), _) if *scale != 1 => write!(self.out, ", {scale}"),
            (_, Some(ty))
                if opcode.shape() == Shape::Cast
                    || matches!(opcode, Opcode::Splat | Opcode::MulAddPairs | Opcode::SumAbsDiffs) =>
            {
                write!(self.out, " to {ty}")
            }
            (_, Some(_)) if matches!(opcode, Opcode::If | Opcode::Asm | Opcode::Dialect) => {
                let results: Vec<Param> = func.results(op).iter().map(|&result| Param::new(func.ty(result))).collect();
                arrow(&results).fmt(self.out)
            }
            _ => Ok(()),
        }
    }

    /// One operand, with its type unless the parser can tell it.
    fn operand(&mut self, op: Op, index: usize) -> fmt::Result {
        let (func, opcode) = (self.func, self.func.opcode(op));
        let value = func.operand(op, index);
        let shared = || (0..func.operands(op).len().min(3)).filter(|&index| is_shared(opcode, index));
        let evident = shared().map(|index| func.operand(op, index)).find(|&value| self.is_evident(value, op));
        let first = shared().next();
        if evident.is_none() && first == Some(index) {
            let counts_by_default = opcode == Opcode::For
                && func.operands(op)[..3]
                    .iter()
                    .all(|&bound| func.ty(bound) == Type::I64 && func.as_bits(bound).is_some());
            return self.value(value, !counts_by_default);
        }
        let shared_type = evident.or(first.map(|index| func.operand(op, index))).map(|value| func.ty(value));
        self.expected(value, role(func, op, index).ty(shared_type))
    }

    /// `value` in a place that gives a literal the type `expected`.
    fn expected(&mut self, value: Value, expected: Option<Type>) -> fmt::Result {
        let is_literal = self.func.as_constant(value).is_some() && !self.is_self_typed(value);
        self.value(value, is_literal && expected != Some(self.func.ty(value)))
    }

    fn value(&mut self, value: Value, with_type: bool) -> fmt::Result {
        self.names.value(value).fmt(self.out)?;
        if with_type { write!(self.out, " : {}", self.func.ty(value)) } else { Ok(()) }
    }

    fn is_evident(&self, value: Value, op: Op) -> bool {
        self.names.is_defined_above(value, op) || self.is_self_typed(value)
    }

    /// Whether `value` is `true`, `false`, `null` or a symbol.
    fn is_self_typed(&self, value: Value) -> bool {
        match (self.func.as_constant(value), self.func.ty(value)) {
            (Some(Constant::Bits(bits)), ty) => ty == Type::I1 || (ty == Type::PTR && *bits == 0),
            (constant, _) => matches!(constant, Some(Constant::Address(..))),
        }
    }

    /// The entries follow the text's order of the predecessors, which does not depend on the function's history.
    fn phi(&mut self, phi: Op) -> fmt::Result {
        let func = self.func;
        let ty = func.results(phi).first().map(|&result| func.ty(result));
        ty.iter().try_for_each(|ty| write!(self.out, " {ty}"))?;
        let edges = func.predecessors(func.block_of(phi)).iter().zip(func.operands(phi));
        let mut entries: SmallVec<[_; 4]> =
            edges.map(|(&edge, &value)| (func.source(edge), edge.index, value)).collect();
        entries.sort_by_key(|&(source, index, _)| (self.names.position(source), index));
        let mut separator = " ";
        for parallel in entries.chunk_by(|first, second| first.0 == second.0) {
            let all_agree = parallel.iter().all(|entry| entry.2 == parallel[0].2);
            for &(source, _, value) in if all_agree { &parallel[..1] } else { parallel } {
                write!(self.out, "{}[{}: ", std::mem::replace(&mut separator, ", "), self.names.block(source))?;
                self.expected(value, ty)?;
                self.out.write_str("]")?;
            }
        }
        Ok(())
    }

    fn switch(&mut self, op: Op, cases: &[u128]) -> fmt::Result {
        let (func, names) = (self.func, self.names);
        let ty = func.ty(func.operand(op, 0));
        let mut targets = func.edges_of(op).map(|edge| names.block(func.target(edge)));
        self.out.write_str(" ")?;
        self.operand(op, 0)?;
        targets.next().map_or(Ok(()), |default| write!(self.out, ", {default}"))?;
        self.out.write_str(" [")?;
        self.indent += 1;
        for (position, (&case, target)) in cases.iter().zip(targets).enumerate() {
            self.out.write_str(if position == 0 { "" } else { "," })?;
            if cases.len() > CASES_PER_LINE && position % CASES_PER_LINE == 0 {
                self.new_line()?;
            } else if position != 0 {
                self.out.write_str(" ")?;
            }
            write!(self.out, "{}: {target}", scalar(ty, case))?;
        }
        self.indent -= 1;
        self.out.write_str("]")
    }

    fn call(&mut self, op: Op, site: &CallSite) -> fmt::Result {
        let (signature, named) = (&site.signature, site.named_params as usize);
        let is_short = self.follows_declaration(op, site);
        let ellipsis = (signature.variadic && !is_short).then_some(named);
        self.out.write_str(" ")?;
        self.operand(op, 0)?;
        self.out.write_str("(")?;
        let mut separator = "";
        for index in 0..=signature.params.len() {
            if ellipsis == Some(index) {
                write!(self.out, "{}...", std::mem::replace(&mut separator, ", "))?;
            }
            let Some(param) = signature.params.get(index) else { break };
            let is_declared = is_short && (index < named || !signature.variadic);
            self.out.write_str(std::mem::replace(&mut separator, ", "))?;
            self.expected(self.func.operand(op, index + 1), is_declared.then_some(param.ty))?;
            if !is_declared {
                param_words(param).fmt(self.out)?;
            }
        }
        self.out.write_str(")")?;
        if is_short { Ok(()) } else { arrow(&signature.results).fmt(self.out) }
    }

    fn follows_declaration(&self, op: Op, site: &CallSite) -> bool {
        let callee = self.symbols.zip(self.func.callee(op)).and_then(|(symbols, callee)| symbols.get(callee));
        let Some(SymbolKind::Function { signature: declared, .. }) = callee.map(|symbol| &symbol.kind) else {
            return false;
        };
        let actual = &site.signature;
        let named = if actual.variadic { site.named_params as usize } else { actual.params.len() };
        (declared.variadic, &declared.results) == (actual.variadic, &actual.results)
            && actual.params.get(..named) == Some(&declared.params)
    }

    fn for_loop(&mut self, op: Op, body: Region) -> fmt::Result {
        let args = self.func.block_args(self.func.region_entry(body));
        args.first().map_or(Ok(()), |&index| write!(self.out, " {}", self.names.value(index)))?;
        for (index, keyword) in [" = ", " to ", " step "].into_iter().enumerate() {
            self.out.write_str(keyword)?;
            self.operand(op, index)?;
        }
        self.carry(op, 3..self.func.operands(op).len(), args.get(1..).unwrap_or_default())?;
        self.region(body)
    }

    fn while_loop(&mut self, op: Op, test: Region, body: Region) -> fmt::Result {
        let (func, names) = (self.func, self.names);
        self.carry(op, 0..func.operands(op).len(), func.block_args(func.region_entry(test)))?;
        self.region(test)?;
        self.out.write_str(" do")?;
        let args = func.block_args(func.region_entry(body));
        if !args.is_empty() {
            write!(self.out, "({})", list(args.iter().map(|&arg| format!("{}: {}", names.value(arg), func.ty(arg)))))?;
        }
        self.region(body)
    }

    fn carry(&mut self, op: Op, initial: Range<usize>, args: &[Value]) -> fmt::Result {
        let mut separator = " carry(";
        for (index, &arg) in initial.zip(args) {
            let value = self.func.operand(op, index);
            write!(self.out, "{}{} = ", std::mem::replace(&mut separator, ", "), self.names.value(arg))?;
            self.value(value, !self.is_evident(value, op))?;
        }
        if separator == ", " { self.out.write_str(")") } else { Ok(()) }
    }
}
