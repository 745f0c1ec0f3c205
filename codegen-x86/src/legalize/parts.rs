//! The walk that replaces each value of some types by a few parts.
//!
//! It handles what only moves values: phis, parameters, calls, returns, `freeze` and `select` on an `i1`.

use super::fold::Fold;
use hopt_ir::analysis::Dominators;
use hopt_ir::{Builder, Diagnostic, Function, Op, Opcode, Param, Passing, Signature, Type, Value};
use smallvec::{SmallVec, smallvec};

pub(super) type Parts = SmallVec<[Value; 2]>;

/// How the values of some types are held and computed. A layout is the type that a value is held as.
pub(super) trait Lowering {
    fn applies_to(&self, ty: Type) -> bool;

    /// The layout in which a `ty` crosses a call.
    fn layout(&self, ty: Type) -> Type {
        ty
    }

    /// The layout of `result`, which is one of `sources`.
    fn merged_layout(&self, func: &Function, result: Value, _sources: &[Value]) -> Type {
        self.layout(func.ty(result))
    }

    fn part_types(&self, layout: Type) -> SmallVec<[Type; 2]>;

    /// The parts of a constant, or of a value that has been set.
    fn get(&mut self, b: &mut Builder, value: Value, layout: Type) -> Parts;

    fn set(&mut self, value: Value, layout: Type, parts: Parts);

    /// The parts that go to another function.
    fn send(&mut self, b: &mut Builder, value: Value, _passing: Passing) -> Parts {
        self.get(b, value, self.layout(b.func.ty(value)))
    }

    /// Takes the parts that come from another function.
    fn receive(&mut self, b: &mut Builder, value: Value, parts: Parts) {
        self.set(value, self.layout(b.func.ty(value)), parts);
    }

    /// Builds the equivalent of `op`, sets or replaces its results, and says whether it could.
    fn lower(&mut self, b: &mut Builder, op: Op) -> bool;
}

pub(super) fn lower(func: &mut Function, lowering: &mut impl Lowering) -> Result<(), Diagnostic> {
    func.remove_unreachable_blocks();
    let affected =
        |&op: &Op| func.results(op).iter().chain(func.operands(op)).any(|&v| lowering.applies_to(func.ty(v)));
    let order = Dominators::new(func);
    let ops: Vec<Op> = order.reverse_postorder().iter().flat_map(|&block| func.ops(block)).filter(affected).collect();
    let signature = func.signature().clone();
    lower_parameters(func, lowering);
    let mut phis = Vec::new();
    for &op in &ops {
        let (operands, results) = (func.operands(op).to_vec(), func.results(op).to_vec());
        let b = &mut Builder::before(func, op);
        match b.func.opcode(op) {
            Opcode::Phi => {
                let layout = lowering.merged_layout(b.func, results[0], &operands);
                let parts = lowering.part_types(layout).into_iter().map(|ty| {
                    let unknown = vec![b.func.poison(ty); operands.len()];
                    b.value(Opcode::Phi, hopt_ir::Attr::None, &unknown, ty)
                });
                let parts: Parts = parts.collect();
                phis.push((op, layout, parts.clone()));
                lowering.set(results[0], layout, parts);
            }
            Opcode::Freeze => {
                let layout = lowering.merged_layout(b.func, results[0], &operands);
                let parts = lowering.get(b, operands[0], layout);
                lowering.set(results[0], layout, parts);
            }
            Opcode::Select if b.func.ty(operands[0]) == Type::I1 => {
                let layout = lowering.merged_layout(b.func, results[0], &operands[1..]);
                let [if_true, if_false] = [1, 2].map(|index| lowering.get(b, operands[index], layout));
                let parts = if_true.into_iter().zip(if_false).map(|(x, y)| b.choose(operands[0], x, y)).collect();
                lowering.set(results[0], layout, parts);
            }
            Opcode::Call => {
                let mut site = b.func.call_site(op).expect("it is a call").clone();
                let arguments = send_all(b, lowering, &operands[1..], &site.signature.params);
                let named = site.signature.params.iter().take(site.named_params as usize);
                site.named_params = named.flat_map(|param| split_param(lowering, param)).count() as u32;
                site.signature = split_signature(lowering, &site.signature);
                let call = b.call(operands[0], site, &arguments);
                receive_all(b, lowering, &results, b.func.results(call).to_vec());
            }
            Opcode::Return => {
                let values = send_all(b, lowering, &operands, &signature.results);
                b.ret(&values);
            }
            _ if lowering.lower(b, op) => {}
            _ => return Err(super::unsupported(func, op)),
        }
    }
    for (phi, layout, parts) in phis {
        for edge in func.predecessors(func.block_of(phi)).to_vec() {
            let incoming = func.incoming(phi, edge);
            for (&part, value) in parts.iter().zip(lowering.get(&mut Builder::before(func, edge.op), incoming, layout))
            {
                func.set_incoming(func.def_op(part).expect("it is a phi"), edge, value);
            }
        }
    }
    for op in ops.into_iter().rev() {
        func.erase_op(op);
    }
    Ok(())
}

fn lower_parameters(func: &mut Function, lowering: &mut impl Lowering) {
    let (entry, signature) = (func.entry(), split_signature(lowering, func.signature()));
    let old = func.take_block_args(entry);
    let new = signature.params.iter().map(|param| func.add_block_arg(entry, param.ty)).collect();
    func.set_signature(signature);
    let start = func.after_phis(entry);
    receive_all(&mut Builder::at(func, start), lowering, &old, new);
}

fn split_param(lowering: &impl Lowering, param: &Param) -> SmallVec<[Param; 2]> {
    if !lowering.applies_to(param.ty) {
        return smallvec![*param];
    }
    let types = lowering.part_types(lowering.layout(param.ty));
    let mut parts: SmallVec<[Param; 2]> = types.into_iter().map(Param::new).collect();
    if param.ty.is_int() && param.ty.bits() < 32 {
        parts[0].passing = param.passing;
    }
    parts
}

fn split_signature(lowering: &impl Lowering, signature: &Signature) -> Signature {
    let split = |param| split_param(lowering, param);
    let mut lowered = signature.clone();
    lowered.params = signature.params.iter().flat_map(split).collect();
    lowered.results = signature.results.iter().flat_map(split).collect();
    lowered
}

fn send_all(b: &mut Builder, lowering: &mut impl Lowering, values: &[Value], params: &[Param]) -> Vec<Value> {
    let parts = values.iter().zip(params).flat_map(|(&value, param)| match lowering.applies_to(param.ty) {
        true => lowering.send(b, value, param.passing),
        false => smallvec![value],
    });
    parts.collect()
}

fn receive_all(b: &mut Builder, lowering: &mut impl Lowering, old: &[Value], new: Vec<Value>) {
    let mut new = new.into_iter();
    for &old in old {
        let ty = b.func.ty(old);
        if lowering.applies_to(ty) {
            let count = lowering.part_types(lowering.layout(ty)).len();
            lowering.receive(b, old, new.by_ref().take(count).collect());
        } else {
            b.func.replace_uses(old, new.next().expect("the signature was split the same way"));
        }
    }
}

/// Loads or stores a piece of what the access `op` touches, `offset` bytes into it.
fn access_piece(b: &mut Builder, op: Op, offset: u64, ty: Type, stored: Option<Value>) -> Op {
    let mut access = b.func.access(op).expect("it accesses memory").clone();
    access.align = 1 << (u64::from(access.align) | offset).trailing_zeros();
    let address = b.offset(b.func.operand(op, stored.is_some().into()), offset as i64);
    let attr = hopt_ir::Attr::Access(access);
    let piece = match stored {
        Some(value) => b.op(Opcode::Store, attr, &[value, address], &[]),
        None => b.op(Opcode::Load, attr, &[address], &[ty]),
    };
    b.func.set_flags(piece, b.func.flags(op));
    piece
}

pub(super) fn load_piece(b: &mut Builder, op: Op, offset: u64, ty: Type) -> Value {
    let piece = access_piece(b, op, offset, ty, None);
    b.func.result(piece)
}

pub(super) fn store_piece(b: &mut Builder, op: Op, offset: u64, value: Value) {
    access_piece(b, op, offset, b.func.ty(value), Some(value));
}
