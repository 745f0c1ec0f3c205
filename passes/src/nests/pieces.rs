//! Builds a new `for` from pieces of the bodies of others.

use super::tree::For;
use hopt_ir::{Builder, CloneMap, Flags, Function, Op, Opcode, Type, Value};

/// Some of the operations and carried values of a loop, and where in its range they start.
pub(super) struct Piece {
    pub(super) source: For,
    /// In their order. They use no other value of the body than each other's, the index and those of `carried`.
    pub(super) ops: Vec<Op>,
    /// Positions among the source's carried values, each with its first value.
    pub(super) carried: Vec<(usize, Value)>,
    /// The iteration of the source that comes first, unless that is zero.
    pub(super) first: Option<Value>,
}

impl Piece {
    /// The whole body, from the start.
    pub(super) fn whole(func: &Function, source: For) -> Self {
        let carried = source.carried(func).iter().map(|carried| carried.initial).enumerate().collect();
        Self { source, ops: source.ops(func), carried, first: None }
    }
}

/// A new loop, with what each piece became in it.
pub(super) struct Assembled {
    pub(super) lp: For,
    pub(super) copies: Vec<CloneMap>,
    /// For each piece, the results of its carried values.
    pub(super) results: Vec<Vec<Value>>,
}

/// A loop of `count` iterations in front of `before`, which runs copies of the pieces in turn. It has no attributes yet.
pub(super) fn assemble(func: &mut Function, before: Op, count: Value, pieces: &[Piece]) -> Assembled {
    let range = [func.zero(Type::I64), count, func.int(Type::I64, 1)];
    let initial: Vec<Value> = pieces.iter().flat_map(|piece| &piece.carried).map(|carried| carried.1).collect();
    let mut copies = Vec::new();
    let loc = func.loc(pieces[0].source.op);
    let op = Builder::before(func, before).located(loc).for_loop(range, &initial, |builder, index, currents| {
        let (mut currents, mut nexts) = (currents.iter().copied(), Vec::new());
        for piece in pieces {
            let (mut map, carried) = (CloneMap::default(), piece.source.carried(builder.func));
            let own = piece.first.map_or(index, |first| builder.binary_with(Opcode::Add, Flags::NSW, index, first));
            map.substitute(piece.source.index(builder.func), own);
            for (&(position, _), current) in piece.carried.iter().zip(&mut currents) {
                builder.func.set_value_name(current, builder.func.value_name(carried[position].current).cloned());
                map.substitute(carried[position].current, current);
            }
            for &op in &piece.ops {
                builder.func.clone_op(op, builder.cursor, &mut map);
            }
            nexts.extend(piece.carried.iter().map(|&(position, _)| map.value(carried[position].next)));
            copies.push(map);
        }
        nexts
    });
    let mut all = func.results(op).iter().copied();
    let results = pieces.iter().map(|piece| all.by_ref().take(piece.carried.len()).collect()).collect();
    Assembled { lp: For::of(func, op).expect("its body is one block"), copies, results }
}

/// The loop of `op`, if it has the form that raising gives: one block, and an `i64` index from zero in steps of one.
pub(super) fn normalized(func: &Function, op: Op) -> Option<For> {
    let lp = For::of(func, op)?;
    let is_normal = func.ty(lp.index(func)) == Type::I64
        && [0, 2].map(|operand| func.as_int(func.operand(op, operand))) == [Some(0), Some(1)];
    is_normal.then_some(lp)
}
