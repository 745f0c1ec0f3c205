//! Expands atomic operations into compare-and-exchange.

use super::expand::{halves, join};
use super::fold::Fold;
use hopt_ir::AsmRegister::General;
use hopt_ir::{Access, AtomicOrdering, Attr, Builder, EncodedAsm, Function, InlineAsm, IntPredicate};
use hopt_ir::{Op, Opcode, RmwOperator, Type, Value};
use std::sync::Arc;

pub(super) fn expand(func: &mut Function, op: Op) {
    let operands = func.operands(op).to_vec();
    let b = &mut Builder::before(func, op);
    let results = match (b.func.opcode(op), b.func.attr(op)) {
        (Opcode::Load, _) => {
            let zero = b.int(Type::I128, 0);
            vec![exchange_pair(b, operands[0], zero, zero)[0]]
        }
        (Opcode::CmpXchg, _) => exchange_pair(b, operands[0], operands[1], operands[2]).to_vec(),
        (_, &Attr::Rmw(operator, _)) => vec![retry_loop(b, op, operator, operands[0], operands[1])],
        _ => vec![retry_loop(b, op, RmwOperator::Exchange, operands[1], operands[0])],
    };
    for (old, new) in func.results(op).to_vec().into_iter().zip(results) {
        func.replace_uses(old, new);
    }
    func.erase_op(op);
}

/// `cmpxchg` on 16 bytes: the old value, and whether it was replaced.
fn exchange_pair(b: &mut Builder, address: Value, expected: Value, new: Value) -> [Value; 2] {
    let [rax, rcx, rdx, rbx, rsi] = [0, 1, 2, 3, 6].map(General);
    let mut encoded = EncodedAsm::default();
    // lock cmpxchg16b [rsi]; sete cl
    encoded.bytes = vec![0xf0, 0x48, 0x0f, 0xc7, 0x0e, 0x0f, 0x94, 0xc1];
    encoded.inputs = [rax, rdx, rbx, rcx, rsi].map(Some).to_vec();
    encoded.outputs = vec![rax, rdx, rcx];
    let mut asm = InlineAsm::default();
    (asm.side_effects, asm.encoded) = (true, Some(encoded));
    let inputs = [&halves(b, expected)[..], &halves(b, new), &[address]].concat();
    let op = b.op(Opcode::Asm, Attr::Asm(Arc::new(asm)), &inputs, &[Type::I64, Type::I64, Type::I8]);
    let [low, high, replaced] = [0, 1, 2].map(|index| b.func.results(op)[index]);
    [join(b, low, high), b.test_bits(IntPredicate::Ne, replaced, 0)]
}

/// Builds a loop in front of `op` that updates memory, and returns the old value.
fn retry_loop(b: &mut Builder, op: Op, operator: RmwOperator, address: Value, operand: Value) -> Value {
    let (ty, start) = (b.func.ty(operand), b.block());
    let bits = Type::int(ty.bits());
    let done = b.func.split_block_before(op);
    let again = b.func.insert_block_after(start);
    let phi = b.func.add_phi(again, bits);
    let expected = b.func.result(phi);
    b.switch_to(start);
    // A torn value only fails the first exchange.
    let guess = b.load(bits, address, Access::aligned(1));
    b.jump(again, &[guess]);

    b.switch_to(again);
    let old = if ty == bits { expected } else { b.cast(Opcode::Bitcast, expected, ty) };
    let new = combine(b, operator, old, operand);
    let new = if ty == bits { new } else { b.cast(Opcode::Bitcast, new, bits) };
    let ordering = Attr::Ordering(AtomicOrdering::Sequential);
    let exchange = b.op(Opcode::CmpXchg, ordering, &[address, expected, new], &[bits, Type::I1]);
    let [found, replaced] = [0, 1].map(|index| b.func.results(exchange)[index]);
    let [leave, retry] = b.branch(replaced, done, again);
    b.func.set_edge_args(retry, &[found]);
    b.func.set_weight(leave, Some(15));
    b.func.set_weight(retry, Some(1));
    old
}

fn combine(b: &mut Builder, operator: RmwOperator, old: Value, operand: Value) -> Value {
    let Some(opcode) = operator.opcode() else { return operand };
    let result = b.binary(opcode, old, operand);
    if operator == RmwOperator::Nand { b.calc_bits(Opcode::Xor, result, !0) } else { result }
}
