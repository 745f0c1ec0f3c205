//! Decides where each operand of a statement is.

use super::constraint::{Allowed, Constraint, Constraints};
use super::register::{GENERAL, Register, Registers, VECTOR};
use hopt_ir::{Function, Target, Type, Value, sign_extend};

/// An operand as the operation has it: a result, an input, or the address of either.
pub(super) struct Operand<'c> {
    pub(super) constraint: &'c Constraint,
    pub(super) value: Value,
    /// That of the value, or of the input that is tied to an indirect output.
    pub(super) ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    Register(Register),
    /// The low half in `rax`, the high in `rdx`.
    Pair,
    /// At an offset from the address `base`, which is in a register.
    Memory {
        register: Register,
        base: Value,
        offset: i64,
    },
    /// A copy of the input in the scratch area, whose address is in this register.
    Copy(Register),
    Immediate(i128),
    Symbol(String, i64),
    /// A condition, which is set in this register after the text.
    Flag(String, Register),
    X87(u8),
}

/// The places of all operands, and the registers that the code around the text needs.
pub(super) struct Pinned {
    pub(super) places: Vec<Place>,
    /// Holds the address of the area for copies and x87 operands.
    pub(super) scratch: Option<Register>,
    /// What the back end sees in place of `rbp`, which may hold its frame, and in place of `rsp`.
    pub(super) stand_ins: Vec<(Register, Register)>,
}

/// A place whose register is still open.
enum Wish {
    Done(Place),
    Register(Registers),
    Memory,
    Copy,
    Flag(String),
    AnyX87,
    Tied(usize),
}

/// Pins the operands by the first alternative that suits them all.
pub(super) fn pin(
    func: &Function,
    operands: &mut [Operand],
    constraints: &Constraints,
    target: &Target,
) -> Result<Pinned, String> {
    let count = operands.iter().map(|operand| operand.constraint.alternatives.len()).max().unwrap_or(1);
    let mut attempt = |alternative| {
        let wishes = wishes(func, operands, alternative, target)?;
        assign(func, operands, &wishes, constraints.clobbers)
            .ok_or("the operands need more registers than there are".into())
    };
    (1..count).fold(attempt(0), |best: Result<_, String>, next| best.or_else(|error| attempt(next).or(Err(error))))
}

fn wishes(func: &Function, operands: &mut [Operand], alternative: usize, target: &Target) -> Result<Vec<Wish>, String> {
    let allowed: Vec<&Allowed> = (operands.iter().map(|operand| &operand.constraint.alternatives))
        .map(|alternatives| alternatives.get(alternative).unwrap_or(&alternatives[0]))
        .collect();
    let mut wishes = Vec::new();
    for index in 0..operands.len() {
        let tied_input = allowed.iter().position(|input| input.tied == Some(index));
        let Operand { constraint, value, .. } = operands[index];
        let ty = func.ty(operands[tied_input.filter(|_| constraint.indirect).unwrap_or(index)].value);
        operands[index].ty = ty;
        let wish = match allowed[index].tied {
            Some(output) => {
                let in_register =
                    matches!(wishes.get(output), Some(Wish::Register(_) | Wish::Done(Place::Pair | Place::X87(_))));
                (in_register && !constraint.output && operands[output].constraint.output).then_some(Wish::Tied(output))
            }
            None if constraint.indirect => {
                let in_register = tied_input.and_then(|_| register_wish(allowed[index], ty, true, target));
                in_register.or(allowed[index].memory.then_some(Wish::Memory))
            }
            None if constraint.output => {
                allowed[index].flag.clone().map(Wish::Flag).or(register_wish(allowed[index], ty, true, target))
            }
            None => input_wish(func, allowed[index], value, target),
        };
        let unfit = || match allowed[index].immediates.is_empty() {
            true => format!("operand {index}, of type {ty}, does not fit the constraint `{}`", constraint.text),
            false => format!("operand {index} is not a constant that fits the constraint `{}`", constraint.text),
        };
        wishes.push(wish.ok_or_else(unfit)?);
    }
    Ok(wishes)
}

fn input_wish(func: &Function, allowed: &Allowed, value: Value, target: &Target) -> Option<Wish> {
    let ty = func.ty(value);
    let in_register = register_wish(allowed, ty, false, target);
    if let Some(bits) = func.as_bits(value) {
        let signed = if ty == Type::I1 { bits as i128 } else { sign_extend(bits, ty.bits()) };
        let fits = |number: &i128| allowed.immediates.iter().any(|range| range.contains(number));
        // Only `mov` takes 64 bits, so a choice goes to the register.
        let wanted = in_register.is_none() || ty.is_int() && i32::try_from(signed).is_ok();
        if let Some(number) = [signed, bits as i128].into_iter().find(fits).filter(|_| wanted) {
            return Some(Wish::Done(Place::Immediate(number)));
        }
    }
    let symbol = func.as_address(value).filter(|_| allowed.symbol);
    (in_register.or(allowed.address.then_some(Wish::Memory)).or(allowed.memory.then_some(Wish::Copy)))
        .or(symbol.map(|(name, offset)| Wish::Done(Place::Symbol(name.to_string(), offset))))
}

fn register_wish(allowed: &Allowed, ty: Type, output: bool, target: &Target) -> Option<Wish> {
    let fits_vector = [4, 8, 16, target.vector_bytes().into()].contains(&ty.bytes());
    let (general, vector) = (allowed.registers & !VECTOR, allowed.registers & VECTOR);
    match allowed.x87 {
        Some(Some(depth)) if ty.is_float() => Some(Wish::Done(Place::X87(depth))),
        Some(None) if ty.is_float() && !output => Some(Wish::AnyX87),
        _ if vector != 0 && fits_vector && (general == 0 || ty.is_float() || ty.bytes() > 8) => {
            Some(Wish::Register(vector))
        }
        _ if general != 0 && ty.bytes() <= 8 => Some(Wish::Register(general)),
        _ if allowed.pair && ty.bytes() <= 8 => Some(Wish::Register(Register::RAX.bit())),
        _ if allowed.pair && ty == Type::I128 => Some(Wish::Done(Place::Pair)),
        _ => None,
    }
}

/// The registers that are taken when the text starts, and when it ends.
struct Taken {
    before: Registers,
    after: Registers,
}

impl Taken {
    /// Takes one of `set` for either moment or both. It shares none between two operands unless it must.
    fn take(&mut self, set: Registers, before: bool, after: bool) -> Option<Register> {
        let busy = if before { self.before } else { 0 } | if after { self.after } else { 0 };
        let free = [set & !(self.before | self.after), set & !busy, if set.is_power_of_two() { set } else { 0 }];
        let register = free.into_iter().find_map(|free| Register::among(free).next())?;
        self.before |= if before { register.bit() } else { 0 };
        self.after |= if after { register.bit() } else { 0 };
        Some(register)
    }
}

fn assign(func: &Function, operands: &[Operand], wishes: &[Wish], clobbers: Registers) -> Option<Pinned> {
    let has_pair = wishes.iter().any(|wish| matches!(wish, Wish::Done(Place::Pair)));
    let reserved = clobbers | if has_pair { Register::RAX.bit() | Register::RDX.bit() } else { 0 };
    let mut taken = Taken { before: reserved, after: reserved };
    let mut order: Vec<usize> = (0..wishes.len()).collect();
    order.sort_by_key(|&index| match wishes[index] {
        Wish::Register(set) => set.count_ones(),
        Wish::Tied(_) => u32::MAX,
        _ => u32::MAX - 1,
    });
    let is_tied = |output| wishes.iter().any(|wish| matches!(*wish, Wish::Tied(to) if to == output));
    let depth_of = |wish: &Wish| if let Wish::Done(Place::X87(depth)) = *wish { Some(depth + 1) } else { None };
    let x87_inputs =
        wishes.iter().enumerate().filter(|&(index, _)| !operands[index].constraint.output || is_tied(index));
    let mut x87_depth = x87_inputs.filter_map(|(_, wish)| depth_of(wish)).max().unwrap_or(0);

    let (mut places, mut scratch, mut bases) = (vec![Place::Pair; wishes.len()], None, Vec::new());
    for index in order {
        let Operand { constraint, value, .. } = operands[index];
        places[index] = match &wishes[index] {
            Wish::Done(place) => place.clone(),
            &Wish::Register(set) => {
                let before = !constraint.output || constraint.early || is_tied(index);
                Place::Register(taken.take(set, before, constraint.output)?)
            }
            Wish::Memory => {
                let (base, offset) = split_address(func, value);
                if !bases.iter().any(|&(known, _)| known == base) {
                    bases.push((base, taken.take(GENERAL, true, true)?));
                }
                Place::Memory { register: bases.iter().find(|known| known.0 == base)?.1, base, offset }
            }
            Wish::Copy => {
                scratch = scratch.or_else(|| taken.take(GENERAL, true, true));
                Place::Copy(scratch?)
            }
            Wish::Flag(condition) => Place::Flag(condition.clone(), taken.take(GENERAL, false, true)?),
            Wish::AnyX87 => {
                x87_depth += 1;
                Place::X87(Some(x87_depth - 1).filter(|&depth| depth < 8)?)
            }
            &Wish::Tied(output) => places[output].clone(),
        };
    }
    if scratch.is_none() && places.iter().any(|place| matches!(place, Place::X87(_))) {
        scratch = Some(taken.take(GENERAL, true, true)?);
    }
    let mut stand_ins = Vec::new();
    for special in [Register::RBP, Register::RSP] {
        if places.contains(&Place::Register(special)) || special == Register::RBP && clobbers & special.bit() != 0 {
            stand_ins.push((special, taken.take(GENERAL, true, true)?));
        }
    }
    Some(Pinned { places, scratch, stand_ins })
}

/// An address as a base and a displacement, so that the elements of one array share a register.
fn split_address(func: &Function, mut address: Value) -> (Value, i64) {
    let mut offset = 0i64;
    while let Some((base, index, scale)) = func.as_ptradd(address) {
        let sum = func.as_int(index).and_then(|index| index.checked_mul(scale)?.checked_add(offset));
        let Some(sum) = sum.filter(|sum| sum.unsigned_abs() < 1 << 30) else { break };
        (address, offset) = (base, sum);
    }
    (address, offset)
}
