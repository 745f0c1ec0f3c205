//! Turns one `asm` operation into one whose operands and results are all in fixed registers.

use super::constraint::{self, Constraints};
use super::pin::{Operand, Pinned, Place, pin};
use super::register::Register;
use super::template::{self, SCRATCH_SLOT};
use hopt_ir::{Access, Attr, Builder, EncodedAsm, Function, InlineAsm, Op, Opcode, Target, Type, Value};
use std::sync::Arc;

/// Replaces `op`, and returns the new operation with the text whose bytes it still lacks.
pub(super) fn rewrite(
    func: &mut Function,
    op: Op,
    asm: &InlineAsm,
    target: &Target,
    id: usize,
) -> Result<(Op, String), String> {
    let constraints = constraint::parse(&asm.constraints)?;
    let mut operands = match_operands(func, op, &constraints).ok_or("the constraints do not match the operands")?;
    let pinned = pin(func, &mut operands, &constraints, target)?;
    let typed: Vec<_> = pinned.places.iter().zip(&operands).map(|(place, operand)| (place, operand.ty)).collect();
    let mut text = template::fill(asm, &typed, id)?;
    if asm.intel_syntax {
        text = format!(".intel_syntax noprefix\n{text}\n.att_syntax");
    }
    let mut b = Builder::before(func, op);
    let scratch = pinned.scratch.map(|_| b.alloca(operands.len() as u64 * SCRATCH_SLOT as u64, 16));
    let statement = Statement { operands: &operands, pinned: &pinned, constraints: &constraints, scratch };
    let new = statement.build(&mut b, asm);
    func.erase_op(op);
    Ok((new, statement.surround(&text)))
}

fn match_operands<'c>(func: &Function, op: Op, constraints: &'c Constraints) -> Option<Vec<Operand<'c>>> {
    let (mut results, mut inputs) = (func.results(op).iter(), func.operands(op).iter());
    let operands = constraints.operands.iter().map(|constraint| {
        let value = *if constraint.output && !constraint.indirect { results.next() } else { inputs.next() }?;
        (!constraint.indirect || func.ty(value).is_ptr()).then(|| Operand { constraint, value, ty: func.ty(value) })
    });
    let operands = operands.collect::<Option<_>>()?;
    (results.len() + inputs.len() == 0).then_some(operands)
}

struct Statement<'s> {
    operands: &'s [Operand<'s>],
    pinned: &'s Pinned,
    constraints: &'s Constraints,
    /// The address of the area for copies and x87 operands.
    scratch: Option<Value>,
}

impl Statement<'_> {
    /// The outputs or the inputs, with their numbers and places.
    fn side(&self, output: bool) -> impl Iterator<Item = (usize, &Operand<'_>, &Place)> {
        let all = self.operands.iter().zip(&self.pinned.places).enumerate();
        all.map(|(index, (operand, place))| (index, operand, place))
            .filter(move |entry| entry.1.constraint.output == output)
    }

    /// The register that the back end sees for `register`.
    fn outside(&self, register: Register) -> Register {
        self.pinned.stand_ins.iter().find(|pair| pair.0 == register).map_or(register, |pair| pair.1)
    }

    fn slot(&self, b: &mut Builder, index: usize) -> Value {
        b.offset(self.scratch.expect("such operands have a scratch area"), index as i64 * SCRATCH_SLOT)
    }

    fn build(&self, b: &mut Builder, asm: &InlineAsm) -> Op {
        let (input_registers, inputs): (Vec<_>, Vec<_>) = self.inputs(b).into_iter().unzip();
        let outputs = self.side(true).flat_map(|(_, operand, place)| match *place {
            Place::Register(register) => vec![(self.outside(register), carrier(operand.ty, register))],
            Place::Pair => vec![(Register::RAX, Type::I64), (Register::RDX, Type::I64)],
            Place::Flag(_, register) => vec![(register, Type::I8)],
            _ => Vec::new(),
        });
        let (output_registers, results): (Vec<_>, Vec<_>) = outputs.unzip();
        let changed = self.pinned.stand_ins.iter().fold(self.constraints.clobbers, |set, pair| set | pair.1.bit());
        let known = output_registers.iter().fold(Register::RSP.bit() | Register::RBP.bit(), |set, r| set | r.bit());
        let mut encoded = EncodedAsm::default();
        encoded.inputs = input_registers.into_iter().map(|register| Some(register.into())).collect();
        encoded.outputs = output_registers.into_iter().map(Into::into).collect();
        encoded.clobbers = Register::among(changed & !known).map(Into::into).collect();
        let mut asm = asm.clone();
        asm.encoded = Some(encoded);
        let op = b.op(Opcode::Asm, Attr::Asm(Arc::new(asm)), &inputs, &results);
        self.deliver_outputs(b, op);
        op
    }

    fn inputs(&self, b: &mut Builder) -> Vec<(Register, Value)> {
        let mut inputs: Vec<_> = self.pinned.scratch.zip(self.scratch).into_iter().collect();
        for place in &self.pinned.places {
            if let Place::Memory { register, base, .. } = *place {
                inputs.push((register, base));
            }
        }
        for (index, &Operand { value, ty, .. }, place) in self.side(false) {
            match *place {
                Place::Register(register) => {
                    inputs.push((self.outside(register), convert(b, value, carrier(ty, register))))
                }
                Place::Pair => {
                    let whole = convert(b, value, Type::I128);
                    let high = b.binary_int(Opcode::LShr, whole, 64);
                    let halves = [whole, high].map(|half| b.cast(Opcode::Trunc, half, Type::I64));
                    inputs.extend([Register::RAX, Register::RDX].into_iter().zip(halves));
                }
                Place::Copy(_) | Place::X87(_) => {
                    let slot = self.slot(b, index);
                    b.store(value, slot, Access::aligned(16));
                }
                _ => {}
            }
        }
        inputs.sort_by_key(|input| input.0.bit());
        inputs.dedup_by_key(|input| input.0);
        inputs
    }

    fn deliver_outputs(&self, b: &mut Builder, op: Op) {
        let mut results = b.func.results(op).to_vec().into_iter();
        let mut next = || results.next().expect("each register output has a result");
        for (index, operand, place) in self.side(true) {
            let value = match place {
                Place::Register(_) | Place::Flag(..) => convert(b, next(), operand.ty),
                Place::Pair => {
                    let [low, high] = [next(), next()].map(|half| b.cast(Opcode::ZExt, half, Type::I128));
                    let high = b.binary_int(Opcode::Shl, high, 64);
                    b.binary(Opcode::Or, low, high)
                }
                Place::X87(_) => {
                    let slot = self.slot(b, index);
                    b.load(operand.ty, slot, Access::aligned(16))
                }
                _ => continue,
            };
            if operand.constraint.indirect {
                b.store(value, operand.value, Access::aligned(1));
            } else {
                b.func.replace_uses(operand.value, value);
            }
        }
    }

    /// `text` with the instructions that move operands to and from places that the back end does not know.
    fn surround(&self, text: &str) -> String {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (_, _, place) in self.side(true) {
            if let Place::Flag(condition, register) = place {
                after.push(format!("set{condition} %{}", register.name(1)));
            }
        }
        let (inputs, outputs) = (self.x87_operands(false), self.x87_operands(true));
        before.extend(inputs.iter().rev().map(|(_, slot)| format!("fld{slot}")));
        after.extend(outputs.iter().map(|(_, slot)| format!("fstp{slot}")));
        // The text pops the inputs that it clobbers or replaces, and leaves the others under its outputs.
        let popped = outputs.iter().fold(self.constraints.x87_clobbers, |set, output| set | 1 << output.0);
        after.extend(inputs.iter().filter(|input| popped & 1 << input.0 == 0).map(|_| "fstp %st(0)".into()));
        for &(special, stand_in) in &self.pinned.stand_ins {
            let exchange = format!("xchg %rbp, %{}", stand_in.name(8));
            before.extend((special == Register::RBP).then(|| exchange.clone()));
            after.push(if special == Register::RBP { exchange } else { format!("mov %rsp, %{}", stand_in.name(8)) });
        }
        [before, vec![text.into()], after].concat().join("\n")
    }

    /// The depth of each x87 operand, from the top, with the size suffix and address of its slot.
    fn x87_operands(&self, output: bool) -> Vec<(u8, String)> {
        let on_stack = self.side(output).filter_map(|(index, operand, place)| {
            let Place::X87(depth) = *place else { return None };
            let suffix = match operand.ty {
                Type::F32 => 's',
                Type::F64 => 'l',
                _ => 't',
            };
            Some((depth, format!("{suffix} {}(%{})", index as i64 * SCRATCH_SLOT, self.pinned.scratch?.name(8))))
        });
        let mut on_stack: Vec<_> = on_stack.collect();
        on_stack.sort();
        on_stack
    }
}

/// The type in which the back end can hold a `ty` in `register`.
fn carrier(ty: Type, register: Register) -> Type {
    match (register.is_vector(), ty.bytes()) {
        (false, _) if ty.is_ptr() => ty,
        (false, bytes) => Type::int(8 * bytes.next_power_of_two() as u32),
        (true, ..=4) => Type::F32,
        (true, ..=8) => Type::F64,
        (true, bytes) => Type::I64.vector(bytes as u32 / 8),
    }
}

/// The bits of `value` as a `ty`, cut or padded with zeros.
fn convert(b: &mut Builder, value: Value, ty: Type) -> Value {
    let from = b.func.ty(value);
    if from == ty {
        value
    } else if from.element().is_ptr() {
        let number = b.cast(Opcode::PtrToInt, value, from.with_element(Type::I64));
        convert(b, number, ty)
    } else if ty.element().is_ptr() {
        let number = convert(b, value, ty.with_element(Type::I64));
        b.cast(Opcode::IntToPtr, number, ty)
    } else if from.bits() == ty.bits() {
        b.cast(Opcode::Bitcast, value, ty)
    } else {
        let number = convert(b, value, Type::int(from.bits()));
        let resized = b.resize(number, Type::int(ty.bits()), false);
        convert(b, resized, ty)
    }
}
