//! Branches that make masked accesses cheap.
//!
//! A masked store is slow on AMD's cores, so one whose lanes are all off is jumped over.
//!
//! No instruction loads masked bytes or 16-bit lanes. But memory is readable a page at a time, so if some lane is on,
//! and the vector lies within one page, all of it can be loaded and the other lanes cleared. Otherwise the lanes that
//! are on are first copied to the frame, one by one.

use hopt_ir::{Access, Attr, Builder, Edge, Function, IntPredicate, Level, Op, Opcode, Type, Value};

const PAGE_BYTES: i64 = 4096;

/// Expands every such access of `func`.
pub(super) fn expand_all(func: &mut Function, level: Level) {
    let is_due = |&op: &Op| {
        func.opcode(op) == Opcode::MaskedStore
            || func.opcode(op) == Opcode::MaskedLoad && {
                let ty = func.ty(func.result(op));
                let has_instruction = level >= Level::V3 && ty.element_bits() >= 32;
                let is_plain = matches!(ty.element_bits(), 8 | 16 | 32 | 64) && ty.lanes().is_power_of_two();
                !has_instruction && is_plain && (4..=64).contains(&ty.lanes())
            }
    };
    // Last first, so that splitting a block moves no operation twice.
    let accesses: Vec<Op> = func.all_ops().into_iter().rev().filter(is_due).collect();
    for op in accesses {
        if func.opcode(op) == Opcode::MaskedStore { skip_if_empty(func, op) } else { load_within_page(func, op) }
    }
}

fn skip_if_empty(func: &mut Function, op: Op) {
    let (mask, before, loc) = (func.operand(op, 2), func.block_of(op), func.loc(op));
    let after = func.split_block_before(func.next_op(op).expect("a store is no terminator"));
    let storing = func.split_block_before(op);
    let b = &mut Builder::at_end(func, before).located(loc);
    let is_any_on = b.value(Opcode::Reduce, Attr::Reduction(Opcode::Or), &[mask], Type::I1);
    b.branch(is_any_on, storing, after);
    b.switch_to(storing);
    b.jump(after, &[]);
}

fn load_within_page(func: &mut Function, op: Op) {
    let ([address, mask], ty, before) = (func.operand_array(op), func.ty(func.result(op)), func.block_of(op));
    let (bytes, loc) = (ty.bytes() as i64, func.loc(op));
    let after = func.split_block_before(op);
    let (rare, copy) = (func.insert_block_before(after), func.insert_block_before(after));
    let [source, left] = [(after, Type::PTR), (copy, Type::I64)].map(|(block, ty)| {
        let phi = func.add_phi(block, ty);
        func.result(phi)
    });

    let b = &mut Builder::at_end(func, before).located(loc);
    let slot = b.alloca(ty.bytes(), 16);
    let on = b.cast(Opcode::Bitcast, mask, Type::int(ty.lanes()));
    let on = b.resize(on, Type::I64, false);
    let is_any_on = b.icmp_int(IntPredicate::Ne, on, 0);
    let direct = b.select(is_any_on, address, slot);
    let position = b.cast(Opcode::PtrToInt, address, Type::I64);
    let position = b.binary_int(Opcode::And, position, PAGE_BYTES - 1);
    let fits = b.icmp_int(IntPredicate::Ule, position, PAGE_BYTES - bytes);
    let [usual, crossing] = b.branch(fits, after, rare);
    b.func.set_edge_args(usual, &[direct]);
    weigh(b.func, [usual, crossing], [PAGE_BYTES - bytes, bytes]);

    b.switch_to(rare);
    let [enter, skip] = b.branch(is_any_on, copy, after);
    b.func.set_edge_args(enter, &[on]);
    b.func.set_edge_args(skip, &[slot]);

    b.switch_to(copy);
    let rest = copy_lowest_lane(b, left, [address, slot], ty.element());
    let goes_on = b.icmp_int(IntPredicate::Ne, rest, 0);
    let [back, leave] = b.branch(goes_on, copy, after);
    b.func.set_edge_args(back, &[rest]);
    b.func.set_edge_args(leave, &[slot]);
    weigh(b.func, [back, leave], [3, 1]);

    let b = &mut Builder::before(func, op);
    let (whole, zero) = (b.load(ty, source, Access::aligned(1)), b.func.zero(ty));
    let cleared = b.select(mask, whole, zero);
    func.replace_op(op, cleared);
}

/// Copies the first of `lanes`, which has a bit for each, and returns the others.
fn copy_lowest_lane(b: &mut Builder<'_>, lanes: Value, [from, to]: [Value; 2], element: Type) -> Value {
    let lane = b.unary(Opcode::Cttz, lanes);
    let [from, to] = [from, to].map(|base| b.ptradd(base, lane, element.bytes() as i64));
    let value = b.load(element, from, Access::aligned(1));
    b.store(value, to, Access::aligned(1));
    let below = b.binary_int(Opcode::Add, lanes, -1);
    b.binary(Opcode::And, lanes, below)
}

fn weigh(func: &mut Function, edges: [Edge; 2], weights: [i64; 2]) {
    for (edge, weight) in edges.into_iter().zip(weights) {
        func.set_weight(edge, Some(weight as u64));
    }
}
