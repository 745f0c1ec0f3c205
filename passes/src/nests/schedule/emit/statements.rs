//! The code of the statements, with their addresses computed from the new loops' variables.

use super::Emitter;
use crate::analysis::scev::{Atom, Expr, Sign};
use crate::nests::model::Carrier;
use crate::nests::schedule::body::{Body, Copy, Kept, Place, Spot};
use crate::nests::tree::with_nested_ops;
use hopt_ir::{Access, CloneMap, Flags, Op, Opcode, Type, Value};

/// The registers of a body, while its code is added.
struct Registers<'r> {
    /// What is known to be at each place.
    values: &'r mut [Option<Value>],
    /// The stores to each place that are yet to come.
    stores_left: Vec<usize>,
}

impl Emitter<'_> {
    /// `values` has what the loop keeps in registers, and gets what it leaves there.
    pub(super) fn body(&mut self, body: &Body, values: &mut [Option<Value>]) {
        let mut registers = Registers { values, stores_left: body.places.iter().map(|place| place.stores).collect() };
        let loc = self.loc;
        body.copies.iter().for_each(|copy| self.statement(body, copy, &mut registers));
        self.loc = loc;
    }

    fn statement(&mut self, body: &Body, copy: &Copy, registers: &mut Registers<'_>) {
        let (model, mut map) = (self.model, CloneMap::default());
        let references = || model.references_of(copy.statement).map(|entry| entry.1).zip(copy.places.iter().copied());
        let cells = |writes: bool| {
            references().filter_map(move |(reference, place)| match reference.carrier {
                Carrier::Cell(_, value) if reference.writes == writes => Some((value, place)),
                _ => None,
            })
        };
        let place_of = |op: Op| {
            let place = references().find(|entry| entry.0.carrier == Carrier::Memory(op))?.1;
            Some(place).filter(|&place| body.places[place].spot != Spot::Unknown)
        };
        cells(false).for_each(|(value, place)| map.substitute(value, self.read(body, place, registers)));
        let statement = &model.statements[copy.statement];
        for &op in &statement.ops {
            self.loc = self.func.loc(op);
            match (place_of(op), self.func.opcode(op)) {
                (Some(place), Opcode::Load) => map.substitute(self.func.result(op), self.read(body, place, registers)),
                (Some(place), _) => {
                    let value = self.recompute(self.func.operand(op, 0), copy, &mut map);
                    self.write(body, place, value, registers);
                }
                (None, _) => self.copy_op(op, copy, &mut map, |op| place_of(op).map(|place| &body.places[place])),
            }
        }
        // The partial sums differ now, so they may wrap.
        statement.reduction.into_iter().for_each(|(op, _)| self.func.set_flags(map.op(op), Flags::NONE));
        for (value, place) in cells(true) {
            let value = self.recompute(value, copy, &mut map);
            self.write(body, place, value, registers);
        }
    }

    /// Copies an operation with its regions. The accesses in those get the addresses of their places.
    fn copy_op<'p>(&mut self, op: Op, copy: &Copy, map: &mut CloneMap, place_of: impl Fn(Op) -> Option<&'p Place>) {
        let nested = with_nested_ops(self.func, op);
        let is_free = |value: &Value| self.func.def_op(*value).is_none_or(|home| !nested.contains(&home));
        let free: Vec<Value> = nested.iter().flat_map(|&op| self.func.operands(op)).copied().filter(is_free).collect();
        for value in free {
            self.recompute(value, copy, map);
        }
        let placed = nested.iter().filter_map(|&op| Some((op, place_of(op)?)));
        let addresses: Vec<(Op, Value)> = placed.map(|(op, place)| (op, self.address(place))).collect();
        self.func.clone_op(op, self.at, map);
        for (op, address) in addresses {
            self.func.set_operand(map.op(op), usize::from(self.func.opcode(op) == Opcode::Store), address);
        }
    }

    /// The copy of `value`. One that the counters alone determine is computed now.
    fn recompute(&mut self, value: Value, copy: &Copy, map: &mut CloneMap) -> Value {
        if map.value(value) != value || self.root.site.is_invariant(self.func, value) {
            return map.value(value);
        }
        let model = self.model;
        if let Some((expr, is_exact)) = model.counters.get(&value) {
            let path = &model.statements[copy.statement].loops;
            let expr = expr.substitute(&|atom| Some(self.expr(&copy.counters[model.space.counter(atom, path)?])));
            let ty = self.func.ty(value);
            let whole = self.expand(&expr, if ty.is_ptr() { ty } else { Type::I64 });
            let counter = if ty.bits() < 64 { self.builder().cast(Opcode::Trunc, whole, ty) } else { whole };
            if counter != whole && *is_exact {
                self.builder().flagged(counter, Flags::NSW);
            }
            map.substitute(value, counter);
        } else {
            let op = self.func.def_op(value).expect("a carried value is a counter, or is read from its cell");
            for operand in self.func.operands(op).to_vec() {
                self.recompute(operand, copy, map);
            }
            self.func.clone_op(op, self.at, map);
        }
        map.value(value)
    }

    fn read(&mut self, body: &Body, place: usize, registers: &mut Registers<'_>) -> Value {
        let known = registers.values[place].filter(|_| body.places[place].kept != Kept::Never);
        *registers.values[place].insert(known.unwrap_or_else(|| self.load(&body.places[place])))
    }

    fn write(&mut self, body: &Body, place: usize, value: Value, registers: &mut Registers<'_>) {
        registers.values[place] = Some(value);
        registers.stores_left[place] -= 1;
        match body.places[place].kept {
            Kept::ForTheLoop => {}
            Kept::ForAnIteration if registers.stores_left[place] != 0 => {}
            _ => self.store(&body.places[place], value),
        }
    }

    pub(super) fn load(&mut self, place: &Place) -> Value {
        let (address, access) = (self.address(place), self.access(place));
        self.builder().load(place.ty, address, access)
    }

    pub(super) fn store(&mut self, place: &Place, value: Value) {
        let (address, access) = (self.address(place), self.access(place));
        self.builder().store(value, address, access);
    }

    fn address(&mut self, place: &Place) -> Value {
        let address = match &place.spot {
            Spot::Memory(address) => {
                let parts = address.iter().map(|(factor, form)| &self.model.factors[*factor] * &self.expr(form));
                parts.fold(Expr::default(), |sum, part| &sum + &part)
            }
            Spot::Cell(cell, slot) => {
                let offset = &self.expr(slot) * place.ty.bytes().next_power_of_two() as i64;
                &Expr::from(Atom::Value(self.buffers[*cell], Sign::Signed)) + &offset
            }
            Spot::Unknown => unreachable!("an access that is not affine is copied with its address"),
        };
        self.expand(&address, Type::PTR)
    }

    /// What all the accesses to a place promise.
    fn access(&self, place: &Place) -> Access {
        let mut accesses = place.references.iter().map(|&reference| match self.model.references[reference].carrier {
            Carrier::Memory(op) => self.func.access(op).cloned(),
            Carrier::Cell(..) => Some(Access::aligned(place.ty.bytes().next_power_of_two() as u32)),
        });
        let first = accesses.next().flatten();
        accesses.all(|other| other == first).then_some(first).flatten().unwrap_or(Access::aligned(1))
    }
}
