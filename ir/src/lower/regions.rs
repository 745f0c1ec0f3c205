//! Turns `for`, `while` and `if` into blocks and branches.
//!
//! A loop becomes one that tests at the top, so it takes one back edge for each body that it ran before, and its
//! histogram holds as it is. The histogram also gives the weights of the test.

use crate::{
    Block, Builder, Edge, Flags, Function, IntPredicate, LoopAttrs, Name, Op, Opcode, Region, Value, sign_extend,
};

/// Leaves `func` without regions, and says whether it had any.
pub fn lower_regions(func: &mut Function) -> bool {
    if !func.has_regions() {
        return false;
    }
    // Last first: inner operations come before their owners, and no block's tail is moved twice.
    for op in func.all_ops().into_iter().rev() {
        match func.opcode(op) {
            Opcode::For => lower_for(func, op),
            Opcode::While => lower_while(func, op),
            Opcode::If => lower_if(func, op),
            _ => {}
        }
    }
    true
}

fn name(func: &mut Function, block: Block, name: &str) {
    if func.block_name(block).is_none() {
        func.set_block_name(block, Some(Name::from(name)));
    }
}

/// Moves what follows `op` to a new block.
fn split_after(func: &mut Function, op: Op, label: &str) -> Block {
    let after = func.split_block_before(func.next_op(op).expect("a terminator follows"));
    name(func, after, label);
    after
}

/// A region whose blocks have been moved out.
struct Inlined {
    entry: Block,
    args: Vec<Value>,
    /// The `yield`s or `condition`s.
    exits: Vec<Op>,
}

/// Moves the blocks of `region` in front of `after`.
fn inline(func: &mut Function, region: Region, after: Block, label: &str) -> Inlined {
    let blocks: Vec<Block> = func.region_blocks(region).collect();
    for &block in &blocks {
        func.move_block_after(block, func.previous_block(after).expect("it was split off a block"));
    }
    name(func, blocks[0], label);
    let terminators = blocks.iter().map(|&block| func.terminator(block));
    let exits = terminators.filter(|&op| matches!(func.opcode(op), Opcode::Yield | Opcode::Condition)).collect();
    Inlined { entry: blocks[0], args: func.take_block_args(blocks[0]), exits }
}

/// Replaces each of `values` by a new phi of `block`, and returns the phis.
fn into_phis(func: &mut Function, block: Block, values: &[Value]) -> Vec<Value> {
    let replace = |&value: &Value| {
        let phi = func.add_phi(block, func.ty(value));
        let phi = func.result(phi);
        func.set_value_name(phi, func.value_name(value).cloned());
        func.replace_uses(value, phi);
        phi
    };
    values.iter().map(replace).collect()
}

/// Makes `values` stand for what the edges into `block` pass. One edge needs no phis.
fn receive(func: &mut Function, block: Block, values: &[Value], passed: &[(Edge, Vec<Value>)]) {
    // Unreachable code may pass a value to itself, and only a phi can express that.
    if let [(_, only)] = passed
        && !only.iter().any(|value| values.contains(value))
    {
        values.iter().zip(only).for_each(|(&old, &new)| func.replace_uses(old, new));
        return;
    }
    let phis: Vec<Op> = values.iter().map(|&value| func.add_phi(block, func.ty(value))).collect();
    passed.iter().for_each(|(edge, args)| func.set_edge_args(*edge, args));
    for (&value, phi) in values.iter().zip(phis) {
        func.set_value_name(func.result(phi), func.value_name(value).cloned());
        func.replace_uses(value, func.result(phi));
    }
}

/// Replaces the terminator `exit` by a jump that passes `leading` and then the terminator's operands.
fn jump_instead(func: &mut Function, exit: Op, target: Block, leading: &[Value]) {
    let args = [leading, func.operands(exit)].concat();
    Builder::before(func, exit).jump(target, &args);
    func.erase_op(exit);
}

/// Puts the attributes on the new header, and weighs the edges that stay in the loop and leave it.
fn keep_profile(func: &mut Function, op: Op, header: Block, attrs: Option<LoopAttrs>, test: Option<[Edge; 2]>) {
    let mut attrs = attrs.unwrap_or_default();
    if !attrs.loc.is_known() {
        attrs.loc = func.loc(op);
    }
    if let (Some(trips), Some([stay, leave])) = (&attrs.trips, test) {
        func.set_weight(stay, Some(trips.iterations().round() as u64));
        func.set_weight(leave, Some(trips.entries()));
    }
    *func.loop_attrs_mut(header) = attrs;
}

fn lower_if(func: &mut Function, op: Op) {
    let after = split_after(func, op, "if.end");
    let [then, otherwise] =
        [(0, "if.then"), (1, "if.else")].map(|(index, label)| inline(func, func.regions(op)[index], after, label));
    let results = func.results(op).to_vec();
    into_phis(func, after, &results);
    then.exits.iter().chain(&otherwise.exits).for_each(|&exit| jump_instead(func, exit, after, &[]));
    let condition = func.operand(op, 0);
    let edges = Builder::before(func, op).branch(condition, then.entry, otherwise.entry);
    if let Some(outcomes) = func.value_profile(op).cloned() {
        for (edge, outcome) in edges.into_iter().zip([1, 0]) {
            func.set_weight(edge, Some(outcomes.common.iter().find(|seen| seen.0 == outcome).map_or(0, |seen| seen.1)));
        }
    }
    func.erase_op(op);
}

fn lower_while(func: &mut Function, op: Op) {
    let after = split_after(func, op, "while.end");
    let [test, body] = [(0, "while.head"), (1, "while.body")]
        .map(|(index, label)| inline(func, func.regions(op)[index], after, label));
    into_phis(func, test.entry, &test.args);
    let initial = func.operands(op).to_vec();
    Builder::before(func, op).jump(test.entry, &initial);
    body.exits.iter().for_each(|&exit| jump_instead(func, exit, test.entry, &[]));

    let (mut staying, mut leaving) = (Vec::new(), Vec::new());
    for &exit in &test.exits {
        let (go_on, passed) = (func.operand(exit, 0), func.operands(exit)[1..].to_vec());
        let [stay, leave] = Builder::before(func, exit).branch(go_on, body.entry, after);
        func.erase_op(exit);
        staying.push((stay, passed.clone()));
        leaving.push((leave, passed));
    }
    let results = func.results(op).to_vec();
    receive(func, body.entry, &body.args, &staying);
    receive(func, after, &results, &leaving);

    let only_test = (staying.len() == 1).then(|| [staying[0].0, leaving[0].0]);
    let attrs = func.take_loop_attrs(test.entry);
    keep_profile(func, op, test.entry, attrs, only_test);
    func.erase_op(op);
}

fn lower_for(func: &mut Function, op: Op) {
    let after = split_after(func, op, "for.end");
    let header = func.insert_block_before(after);
    name(func, header, "for.head");
    let body = inline(func, func.regions(op)[0], after, "for.body");
    let phis = into_phis(func, header, &body.args);
    func.results(op).to_vec().into_iter().zip(&phis[1..]).for_each(|(result, &phi)| func.replace_uses(result, phi));

    let operands = func.operands(op).to_vec();
    let (index, upper, step, loc) = (phis[0], operands[1], operands[2], func.loc(op));
    Builder::before(func, op).jump(header, &[&operands[..1], &operands[3..]].concat());
    let mut builder = Builder::at_end(func, header).located(loc);
    let in_range = builder.icmp(IntPredicate::Slt, index, upper);
    let test = builder.branch(in_range, body.entry, after);
    for &exit in &body.exits {
        let next = next_index(&mut Builder::before(func, exit).located(loc), index, upper, step);
        func.set_value_name(next, func.value_name(index).map(|name| format!("{name}.next").into()));
        jump_instead(func, exit, header, &[next]);
    }
    let attrs = func.take_loop_attrs(body.entry);
    keep_profile(func, op, header, attrs, Some(test));
    func.erase_op(op);
}

/// `index + step`, or the largest index if that overflows: it is below no bound, so the loop ends as it must.
fn next_index(builder: &mut Builder<'_>, index: Value, upper: Value, step: Value) -> Value {
    let width = builder.func.ty(index).bits();
    let constant = |value| builder.func.as_bits(value).map(|bits| sign_extend(bits, width));
    let largest = i128::MAX >> (128 - width);
    // The index is below `upper`, so it is at most one less than that.
    let cannot_overflow = constant(step).is_some_and(|step| constant(upper).unwrap_or(largest) <= largest - (step - 1));
    if cannot_overflow {
        builder.binary_with(Opcode::Add, Flags::NSW, index, step)
    } else {
        builder.binary(Opcode::SAddSat, index, step)
    }
}
