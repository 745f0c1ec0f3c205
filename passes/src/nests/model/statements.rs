//! Cuts a nest into statements, and finds the values that must pass between them.

use super::{Carrier, Cell, Model, Reference, Statement};
use crate::analysis::scev::{Atom, Expr, Scev, Sign, is_analysed};
use crate::loops::site::{Site, Verdict, require};
use crate::nests::tree::{For, with_nested_ops};
use hopt_ir::analysis::Carried;
use hopt_ir::{Effects, Function, Op, Opcode, SymbolTable, Value};
use rustc_hash::FxHashMap;

const MAX_STATEMENTS: usize = 24;

/// Where a value of the nest is to be had. One without a home is invariant, or computed from the counters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Statement(usize),
    Cell(usize),
}

struct Collector<'c, 'a> {
    model: &'c mut Model,
    func: &'c Function,
    site: Site<'c>,
    scev: &'c Scev<'a>,
    symbols: &'c SymbolTable,
    homes: FxHashMap<Value, Home>,
    /// The cells of the values that are used outside their statements.
    exported: FxHashMap<Value, usize>,
    /// The statement that is being collected. It gets the next index, unless it stays empty.
    open: Statement,
    /// What it reads from cells, which happens before all else.
    reads: Vec<usize>,
}

pub(super) fn collect(
    model: &mut Model,
    func: &Function,
    site: Site<'_>,
    scev: &Scev<'_>,
    symbols: &SymbolTable,
) -> Verdict {
    let (homes, exported, open, reads) = Default::default();
    let mut collector = Collector { model, func, site, scev, symbols, homes, exported, open, reads };
    collector.add_loop(0)?;
    for &result in func.results(collector.model.space.loops[0].view.op).iter().filter(|&&result| func.is_used(result)) {
        if let Some(&Home::Cell(cell)) = collector.homes.get(&result) {
            collector.model.results.push((result, cell));
        }
    }
    require(model.cells.iter().all(|cell| !cell.ty.is_vector()), "it carries a vector")?;
    require(model.statements.len() <= MAX_STATEMENTS, "the nest has too many statements")
}

impl Collector<'_, '_> {
    fn add_loop(&mut self, source: usize) -> Verdict {
        let (func, view) = (self.func, self.model.space.loops[source].view);
        let path = self.model.space.loops[source].path.clone();
        self.add_counter(view.index(func), &path);
        let mut kept: Vec<(Carried, Value, usize)> = Vec::new();
        for (carried, &result) in view.carried(func).into_iter().zip(func.results(view.op)) {
            let is_counter = self.add_counter(carried.current, &path);
            if !func.is_used(result) && (is_counter || !func.is_used(carried.current)) {
                continue;
            }
            let cell = self.continued_cell(view, carried, result).unwrap_or_else(|| {
                let cell = self.new_cell(result, path.len() - 1);
                self.write(cell, carried.initial);
                cell
            });
            self.homes.extend((!is_counter).then_some((carried.current, Home::Cell(cell))));
            kept.push((carried, result, cell));
        }
        self.close(&path);
        for op in view.ops(func) {
            match self.model.space.loops.iter().position(|inner| inner.view.op == op) {
                Some(inner) => self.add_loop(inner)?,
                None => self.add_op(op)?,
            }
        }
        for &(carried, _, cell) in &kept {
            if self.homes.get(&carried.next) != Some(&Home::Cell(cell)) {
                self.write(cell, carried.next);
                self.open.reduction = self.open.reduction.or(self.reduction(carried).map(|op| (op, cell)));
            }
        }
        self.close(&path[..path.len() - 1]);
        self.homes.extend(kept.into_iter().map(|(_, result, cell)| (result, Home::Cell(cell))));
        Ok(())
    }

    /// Records `value` as a counter, if it is a polynomial in the iterations of `path`.
    fn add_counter(&mut self, value: Value, path: &[usize]) -> bool {
        let (space, ty) = (&self.model.space, self.func.ty(value));
        let is_computable = |expr: &Expr| {
            let is_unknown = |atom: &Atom| match atom {
                Atom::Iteration(_) => space.counter(atom, path).is_none(),
                Atom::Value(value, _) => !self.site.is_invariant(self.func, *value),
                _ => false,
            };
            !expr.any_atom(&is_unknown) && (!ty.is_ptr() || expr.base_pointer(self.func).is_some())
        };
        let views =
            is_analysed(ty).then(|| [(self.scev.extended(value, Sign::Signed), true), (self.scev.of(value), false)]);
        let Some((expr, is_exact)) = views.into_iter().flatten().find(|view| is_computable(&view.0)) else {
            return false;
        };
        self.model.counters.insert(value, (space.in_counters(&expr), is_exact));
        true
    }

    /// The cell of the loop around `view`, if all that this loop does with it is to hand it to `view` and take it back.
    fn continued_cell(&self, view: For, carried: Carried, result: Value) -> Option<usize> {
        let func = self.func;
        let outer = For::of(func, func.region_owner(func.region_of(func.block_of(view.op)))?)?;
        let is_handed_on =
            outer.carried(func).iter().any(|outer| (outer.current, outer.next) == (carried.initial, result));
        match self.homes.get(&carried.initial) {
            Some(&Home::Cell(cell)) if is_handed_on && func.uses(carried.initial).len() == 1 => Some(cell),
            _ => None,
        }
    }

    /// The operation of the open statement that adds a term to `carried`, if nothing looks at the partial results.
    fn reduction(&self, carried: Carried) -> Option<Op> {
        let func = self.func;
        let op = func.def_op(carried.next).filter(|op| self.open.ops.contains(op))?;
        let is_private = [carried.current, carried.next].iter().all(|&value| func.uses(value).len() == 1);
        let is_carried = matches!(self.homes.get(&carried.current), Some(Home::Cell(_)));
        (is_private && is_carried && func.opcode(op).is_associative() && func.operands(op).contains(&carried.current))
            .then_some(op)
    }

    fn add_op(&mut self, op: Op) -> Verdict {
        let func = self.func;
        let has_home = |operand| self.homes.contains_key(operand);
        if func.effects(op, self.symbols) == Effects::NONE && !func.operands(op).iter().any(has_home) {
            return Ok(());
        }
        for inner in with_nested_ops(func, op) {
            func.operands(inner).iter().for_each(|&operand| self.read(operand));
            match (func.opcode(inner), func.accessed(inner)) {
                (Opcode::If | Opcode::Yield, _) => {}
                (Opcode::For | Opcode::While, _) => return Err("a loop runs only under a condition".into()),
                (opcode @ (Opcode::Load | Opcode::Store), Some((_, ty))) if func.is_simple(inner) => {
                    let index = self.add_reference(Carrier::Memory(inner), ty, opcode == Opcode::Store);
                    self.model.references[index].is_conditional = inner != op;
                    self.open.references.push(index);
                }
                _ => require(
                    [Effects::NONE, Effects::TRAPS].contains(&func.effects(inner, self.symbols)),
                    "it has an effect other than a load or a store",
                )?,
            }
        }
        let home = Home::Statement(self.model.statements.len());
        self.homes.extend(func.results(op).iter().map(|&result| (result, home)));
        self.open.ops.push(op);
        Ok(())
    }

    fn add_reference(&mut self, carrier: Carrier, ty: hopt_ir::Type, writes: bool) -> usize {
        let subscripts = Vec::new();
        self.model.references.push(Reference { carrier, ty, writes, is_conditional: false, address: None, subscripts });
        self.model.references.len() - 1
    }

    fn new_cell(&mut self, value: Value, depth: usize) -> usize {
        self.model.cells.push(Cell { ty: self.func.ty(value), depth });
        self.model.cells.len() - 1
    }

    /// Makes `value` available in the open statement.
    fn read(&mut self, value: Value) {
        let cell = match (self.homes.get(&value), self.exported.get(&value)) {
            (Some(&Home::Cell(cell)), _) | (_, Some(&cell)) => cell,
            (Some(&Home::Statement(home)), _) if home != self.model.statements.len() => {
                let cell = self.new_cell(value, self.model.statements[home].loops.len());
                let write = self.add_reference(Carrier::Cell(cell, value), self.func.ty(value), true);
                self.model.statements[home].references.push(write);
                self.exported.insert(value, cell);
                cell
            }
            _ => return,
        };
        let carrier = Carrier::Cell(cell, value);
        if !self.reads.iter().any(|&read| self.model.references[read].carrier == carrier) {
            let read = self.add_reference(carrier, self.func.ty(value), false);
            self.reads.push(read);
        }
    }

    fn write(&mut self, cell: usize, value: Value) {
        self.read(value);
        let write = self.add_reference(Carrier::Cell(cell, value), self.func.ty(value), true);
        self.open.references.push(write);
    }

    /// Ends the open statement, and opens one in the loops of `path`.
    fn close(&mut self, path: &[usize]) {
        let mut done = std::mem::replace(&mut self.open, Statement { loops: path.to_vec(), ..Statement::default() });
        done.references.splice(..0, self.reads.drain(..));
        if !done.ops.is_empty() || !done.references.is_empty() {
            self.model.statements.push(done);
        }
    }
}
