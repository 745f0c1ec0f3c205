//! Builds the vector that holds given scalars, from vector operations where the scalars are computed alike.

use super::can_move_down;
use crate::Context;
use crate::analysis::alias::{Address, Aliases};
use crate::vector::kernel::is_lane;
use crate::vector::widen::{shuffle, splat};
use hopt_ir::{Access, Attr, Builder, Constant, Effects, Flags, Function, Op, Opcode, Shape, Type, Value};
use rustc_hash::FxHashMap;

/// Operands further from the seeds than this are put together lane by lane.
const MAX_DEPTH: u32 = 16;
/// How deep two values are compared to find which way round the operands of a commutative operation go.
const LOOK_AHEAD: u32 = 2;

pub(super) struct Packer<'a> {
    pub(super) builder: Builder<'a>,
    cx: &'a Context<'a>,
    aliases: &'a Aliases<'a>,
    /// The operation before which the vector code goes.
    place: Op,
    /// The stores that the vector code replaces.
    stores: &'a [Op],
    packed: FxHashMap<Vec<Value>, Value>,
}

/// What is known of the one access that covers `accesses`, the lowest of which comes first.
pub(super) fn vector_access(func: &Function, accesses: &[Op]) -> Access {
    let mut access = func.access(accesses[0]).expect("it is an access").clone();
    let is_shared =
        |tag: &_| accesses.iter().all(|&op| func.access(op).is_some_and(|other| other.tag.as_ref() == Some(tag)));
    access.tag = access.tag.filter(|tag| is_shared(tag) && tag.path().len() == 1);
    access
}

impl<'a> Packer<'a> {
    pub(super) fn new(
        builder: Builder<'a>,
        cx: &'a Context<'a>,
        aliases: &'a Aliases<'a>,
        place: Op,
        stores: &'a [Op],
    ) -> Self {
        Self { builder, cx, aliases, place, stores, packed: FxHashMap::default() }
    }

    /// The vector of `scalars`. They stay as they are, for their other users.
    pub(super) fn pack(&mut self, scalars: &[Value], depth: u32) -> Value {
        if let Some(&known) = self.packed.get(scalars) {
            return known;
        }
        let func = &*self.builder.func;
        let ty = func.ty(scalars[0]).vector(scalars.len() as u32);
        let local = |&scalar: &Value| func.def_op(scalar).filter(|&op| func.block_of(op) == func.block_of(self.place));
        let ops: Option<Vec<Op>> = scalars.iter().map(local).collect();
        let vector = if scalars.iter().all(|&scalar| scalar == scalars[0]) {
            splat(&mut self.builder, scalars[0], ty.lanes())
        } else {
            let ops = ops.filter(|_| depth < MAX_DEPTH);
            let computed = ops.and_then(|ops| self.loads(&ops).or_else(|| self.operations(&ops, ty, depth)));
            computed.unwrap_or_else(|| self.lane_by_lane(scalars, ty))
        };
        self.packed.insert(scalars.to_vec(), vector);
        vector
    }

    fn lane_by_lane(&mut self, scalars: &[Value], ty: Type) -> Value {
        let builder = &mut self.builder;
        let constants = scalars.iter().map(|&scalar| builder.func.as_bits(scalar).unwrap_or(0)).collect();
        let mut vector = builder.func.constant(ty, Constant::Lanes(constants));
        for (lane, &scalar) in (0..).zip(scalars) {
            if builder.func.as_bits(scalar).is_none() {
                let operands = [vector, scalar, builder.int(Type::I64, lane)];
                vector = builder.value(Opcode::InsertElement, Attr::None, &operands, ty);
            }
        }
        vector
    }

    /// The bytes from the address of the load `first` to that of `second`.
    fn distance(&self, first: Op, second: Op) -> Option<i64> {
        let func = &*self.builder.func;
        let [first, second] = [first, second].map(|load| Address::new(func, self.cx.symbols, func.operand(load, 0)));
        second.distance_from(&first)
    }

    /// One load of neighbouring elements, which may be wanted in any order and more than once.
    fn loads(&mut self, loads: &[Op]) -> Option<Value> {
        let func = &*self.builder.func;
        loads.iter().all(|&op| func.opcode(op) == Opcode::Load && func.is_simple(op)).then_some(())?;
        let element = func.ty(func.result(loads[0]));
        let offsets: Vec<i64> = loads.iter().map(|&load| self.distance(loads[0], load)).collect::<Option<_>>()?;
        let mut ascending: Vec<(i64, Op)> = offsets.iter().copied().zip(loads.iter().copied()).collect();
        ascending.sort_unstable();
        ascending.dedup_by_key(|entry| entry.0);
        let is_dense =
            ascending.windows(2).all(|pair| pair[1].0.checked_sub(pair[0].0) == Some(element.bytes() as i64));
        (is_dense && ascending.len().is_power_of_two() && ascending.len() > 1 && element != Type::I1).then_some(())?;
        loads
            .iter()
            .all(|&load| can_move_down(func, self.cx, self.aliases, load, self.place, self.stores))
            .then_some(())?;

        let (lowest, ordered) = (ascending[0].0, ascending.iter().map(|entry| entry.1).collect::<Vec<_>>());
        let (address, access) = (func.operand(ordered[0], 0), vector_access(func, &[&ordered[..], loads].concat()));
        let vector = self.builder.load(element.vector(ordered.len() as u32), address, access);
        let picks = offsets.iter().map(|offset| ((offset - lowest) / element.bytes() as i64) as u32);
        Some(if ordered == loads { vector } else { shuffle(&mut self.builder, [vector, vector], picks) })
    }

    /// One operation on vectors, or a sum and a difference that are blended.
    fn operations(&mut self, ops: &[Op], ty: Type, depth: u32) -> Option<Value> {
        let func = &*self.builder.func;
        let (first, opcode) = (ops[0], func.opcode(ops[0]));
        let pair =
            [[Opcode::Add, Opcode::Sub], [Opcode::FAdd, Opcode::FSub]].into_iter().find(|pair| pair.contains(&opcode));
        let rival = pair.map_or(opcode, |pair| pair[usize::from(pair[0] == opcode)]);
        let types = |op| func.operands(op).iter().map(|&operand| func.ty(operand));
        let is_alike = |&op: &Op| {
            [opcode, rival].contains(&func.opcode(op))
                && func.attr(op) == func.attr(first)
                && types(op).eq(types(first))
                && func.effects(op, self.cx.symbols) == Effects::NONE
        };
        let is_lane_wise = opcode.shape() != Shape::Other || opcode == Opcode::Select;
        (is_lane_wise && ops.iter().all(is_alike) && types(first).all(is_lane)).then_some(())?;

        let mut columns: Vec<Vec<Value>> = func.operands(first).iter().map(|&operand| vec![operand]).collect();
        for &op in &ops[1..] {
            let mut operands = func.operands(op).to_vec();
            let fit = |order: [usize; 2]| {
                (0..2)
                    .map(|side| {
                        self.likeness(columns[side][columns[side].len() - 1], operands[order[side]], LOOK_AHEAD)
                    })
                    .sum::<u32>()
            };
            if func.opcode(op).is_commutative() && fit([1, 0]) > fit([0, 1]) {
                operands.swap(0, 1);
            }
            columns.iter_mut().zip(operands).for_each(|(column, operand)| column.push(operand));
        }
        let is_rival: Vec<bool> = ops.iter().map(|&op| func.opcode(op) != opcode).collect();
        let (attr, flags) =
            (func.attr(first).clone(), ops.iter().fold(func.flags(first), |flags, &op| flags & func.flags(op)));
        let operands: Vec<Value> = columns.iter().map(|column| self.pack(column, depth + 1)).collect();
        let mut build = |opcode, flags: Flags| {
            let value = self.builder.value(opcode, attr.clone(), &operands, ty);
            self.builder.flagged(value, flags)
        };
        let own = build(opcode, flags);
        if !is_rival.contains(&true) {
            return Some(own);
        }
        let other = build(rival, flags);
        let picks = (0..).zip(is_rival).map(|(lane, is_rival)| if is_rival { ty.lanes() + lane } else { lane });
        Some(shuffle(&mut self.builder, [own, other], picks))
    }

    /// How well `next` would go in the lane after `value`.
    fn likeness(&self, value: Value, next: Value, depth: u32) -> u32 {
        let func = &*self.builder.func;
        match (func.def_op(value), func.def_op(next)) {
            _ if value == next => 3,
            (None, None) => 2 * u32::from(func.as_constant(value).is_some() == func.as_constant(next).is_some()),
            (Some(first), Some(second)) if func.opcode(first) != func.opcode(second) => 0,
            (Some(first), Some(second)) if func.opcode(first) == Opcode::Load => match self.distance(first, second) {
                Some(distance) if distance.unsigned_abs() == func.ty(value).bytes() => 4,
                distance => 1 + u32::from(distance.is_some()),
            },
            (Some(first), Some(second)) if depth > 0 && !func.is_phi(first) => {
                let operands = func.operands(first).iter().zip(func.operands(second)).take(2);
                1 + operands.map(|(&value, &next)| self.likeness(value, next, depth - 1)).sum::<u32>()
            }
            _ => 0,
        }
    }
}
