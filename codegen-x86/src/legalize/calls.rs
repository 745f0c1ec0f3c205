//! Moves to memory what the System V ABI does not pass in registers: an integer of two halves when fewer than
//! two argument registers are left, and results for which there are too few.

use hopt_ir::{Access, Attr, Builder, Function, Op, Opcode, Param, Passing, Signature, Type, Value};
use std::sync::Arc;

const ARGUMENT_REGISTERS: u32 = 6;
/// The alignment of everything here that goes to memory, and so the distance between two results.
const SLOT: u32 = 16;

pub(super) fn move_to_memory(func: &mut Function) {
    let sites = func.blocks().flat_map(|block| func.ops(block));
    let calls: Vec<Op> =
        sites.filter(|&op| func.call_site(op).is_some_and(|site| is_affected(&site.signature))).collect();
    for call in calls {
        rewrite_call(func, call);
    }
    if is_affected(func.signature()) {
        rewrite_definition(func);
    }
}

fn is_affected(signature: &Signature) -> bool {
    returns_in_memory(signature) || signature.params.iter().any(|param| general_registers(param) == 2)
}

fn general_registers(param: &Param) -> u32 {
    let in_register = (param.ty.is_int() || param.ty.is_ptr()) && !matches!(param.passing, Passing::ByValue { .. });
    if in_register { param.ty.bits().div_ceil(64) } else { 0 }
}

fn returns_in_memory(signature: &Signature) -> bool {
    let count = |weight: fn(&Param) -> u32| signature.results.iter().map(weight).sum::<u32>();
    count(general_registers) > 3
        || count(|result| (result.ty == Type::F80).into()) > 2
        || count(|result| (result.ty.is_vector() || matches!(result.ty, Type::F32 | Type::F64)).into()) > 4
}

/// The signature as the machine sees it. It starts with one more parameter if the results are in memory.
fn lowered(signature: &Signature) -> Signature {
    let pointer = |passing| {
        let mut param = Param::new(Type::PTR);
        param.passing = passing;
        param
    };
    let mut lowered = signature.clone();
    if returns_in_memory(signature) {
        lowered.results.clear();
        lowered.params.insert(0, pointer(Passing::Direct));
    }
    let mut free = ARGUMENT_REGISTERS;
    for param in &mut lowered.params {
        match free.checked_sub(general_registers(param)) {
            Some(left) => free = left,
            None if general_registers(param) == 2 => *param = pointer(Passing::ByValue { size: 16, align: SLOT }),
            None => {}
        }
    }
    lowered
}

/// The offset of each result in memory, then their size.
fn result_offsets(signature: &Signature) -> Vec<i64> {
    let mut offsets = vec![0];
    for result in &signature.results {
        offsets.push(offsets[offsets.len() - 1] + result.ty.bytes().next_multiple_of(SLOT.into()) as i64);
    }
    offsets
}

fn rewrite_call(func: &mut Function, call: Op) {
    let mut site = func.call_site(call).expect("it is a call").clone();
    let (offsets, in_memory) = (result_offsets(&site.signature), returns_in_memory(&site.signature));
    site.signature = lowered(&site.signature);
    site.named_params += u32::from(in_memory);
    let mut operands = func.operands(call).to_vec();
    let b = &mut Builder::before(func, call);
    if in_memory {
        operands.insert(1, b.alloca(offsets[offsets.len() - 1] as u64, SLOT));
    }
    for (argument, param) in operands[1..].iter_mut().zip(&site.signature.params) {
        if b.func.ty(*argument) != param.ty {
            let slot = b.alloca(16, SLOT);
            b.store(*argument, slot, Access::aligned(SLOT));
            *argument = slot;
        }
    }
    if !in_memory {
        return func.rewrite_op(call, Opcode::Call, Attr::Call(Arc::new(site)), &operands);
    }
    b.call(operands[0], site, &operands[1..]);
    for (result, offset) in b.func.results(call).to_vec().into_iter().zip(offsets) {
        let address = b.offset(operands[1], offset);
        let loaded = b.load(b.func.ty(result), address, Access::aligned(SLOT));
        b.func.replace_uses(result, loaded);
    }
    func.erase_op(call);
}

fn rewrite_definition(func: &mut Function) {
    let (entry, signature, offsets) = (func.entry(), lowered(func.signature()), result_offsets(func.signature()));
    let old = func.take_block_args(entry);
    let new: Vec<Value> = signature.params.iter().map(|param| func.add_block_arg(entry, param.ty)).collect();
    let start = func.after_phis(entry);
    for (&old, &new) in old.iter().zip(&new[new.len() - old.len()..]) {
        let ty = func.ty(old);
        let value =
            if ty == func.ty(new) { new } else { Builder::at(func, start).load(ty, new, Access::aligned(SLOT)) };
        func.replace_uses(old, value);
    }
    if new.len() > old.len() {
        for op in func.all_ops() {
            if func.opcode(op) == Opcode::Return {
                let b = &mut Builder::before(func, op);
                for (value, &offset) in b.func.operands(op).to_vec().into_iter().zip(&offsets) {
                    let address = b.offset(new[0], offset);
                    b.store(value, address, Access::aligned(SLOT));
                }
                func.set_operands(op, &[]);
            }
        }
    }
    func.set_signature(signature);
}
