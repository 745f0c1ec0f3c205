//! Each pattern against constant folding, with its inputs in registers, in memory and as constants.

use crate::{call, load, parse};
use hopt_ir::{Constant, Function, Opcode, Type, eval, sign_extend, truncate};
use std::collections::HashMap;
use std::fmt::Write;

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
const PREDICATES: [&str; 10] = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];

/// The inputs `%a`, `%b` and `%c`, then the result.
type Cells = [u128; 4];

/// Statements on `%a`, `%b` and `%c` of type `T`, separated by semicolons. The last is the result, and has no name.
struct Pattern {
    statements: String,
    input: Type,
    result: Type,
}

impl Pattern {
    fn new(text: &str, input: Type, result: Type) -> Self {
        let (steps, last) = text.rsplit_once(';').unwrap_or(("", text));
        let statements = format!("{}\n%r = {last}\n", steps.replace(';', "\n")).replace('T', &input.to_string());
        Self { statements, input, result }
    }

    fn reference(&self) -> Function {
        let Self { statements, input: ty, result } = self;
        let text = format!("func @f(%a: {ty}, %b: {ty}, %c: {ty}) -> {result} {{\n{statements}return %r\n}}");
        parse(&text).functions.swap_remove("f").unwrap()
    }

    /// A function on [`Cells`]. An input that does not come straight from memory has junk above it.
    fn native(&self, name: &str, from_memory: [bool; 3]) -> String {
        let Self { statements, input: ty, result } = self;
        let mut text = format!("func @{name}(%cells: ptr) -> i64 {{\n");
        for (position, input) in ["a", "b", "c"].into_iter().enumerate() {
            writeln!(text, "%{input}.at = ptradd %cells, {position}, 16").unwrap();
            let fetch = match from_memory[position] {
                true => format!("load {ty}, %{input}.at"),
                false if ty.is_float() || *ty == Type::I64 => format!("load volatile {ty}, %{input}.at"),
                false => {
                    writeln!(text, "%{input}.wide = load volatile i64, %{input}.at").unwrap();
                    format!("trunc %{input}.wide to {ty}")
                }
            };
            writeln!(text, "%{input} = {fetch}").unwrap();
        }
        let widen = if result.is_int() && result.bits() < 64 { "zext %r to i64" } else { "freeze %r" };
        text + &format!("{statements}%out = ptradd %cells, 48\n%all = {widen}\nstore %all, %out\nreturn 0\n}}\n")
    }
}

/// What `func` returns, unless that is undefined, poison or a NaN.
fn evaluate(func: &Function, inputs: [u128; 3]) -> Option<u128> {
    let mut known: HashMap<_, _> = func.params().iter().copied().zip(inputs.map(Constant::Bits)).collect();
    let exit = func.terminator(func.entry());
    for op in func.ops(func.entry()).filter(|&op| op != exit) {
        let value = eval::fold_with(func, op, |value| func.as_constant(value).or(known.get(&value)))?;
        known.insert(func.result(op), value);
    }
    let result = func.operand(exit, 0);
    let Constant::Bits(bits) = known[&result] else { return None };
    let is_nan = match func.ty(result) {
        Type::F32 => f32::from_bits(bits as u32).is_nan(),
        Type::F64 => f64::from_bits(bits as u64).is_nan(),
        Type::F80 => bits >> 64 & 0x7fff == 0x7fff && (bits as u64) << 1 != 0,
        _ => false,
    };
    (!is_nan).then_some(bits)
}

fn samples(ty: Type) -> Vec<u128> {
    if ty.is_float() {
        let mut func = Function::new("samples".into(), Default::default());
        let numbers = [0.0, -0.0, 1.0, -1.5, 0.1, 100.75, 3e9, -7e15, f64::INFINITY, f64::NAN];
        return numbers
            .map(|number| func.float(ty, number))
            .iter()
            .map(|&value| func.as_bits(value).unwrap())
            .collect();
    }
    let top = 1i128 << (ty.bits() - 1);
    let numbers = [0, 1, 2, 3, 7, 13, 31, 63, 100, -1, -2, -100, top, top - 1, top + 1, 0x1234_5678_9abc_def0, 1 << 40];
    numbers.map(|number| truncate(number as u128, ty.bits())).to_vec()
}

fn check(patterns: &[Pattern]) {
    let placements = [[false; 3], [true, false, true], [false, true, false]];
    let name = |pattern: usize, placement: usize| format!("f{pattern}.{placement}");
    let mut text = String::new();
    for (number, pattern) in patterns.iter().enumerate() {
        text.extend(placements.iter().enumerate().map(|(n, &placement)| pattern.native(&name(number, n), placement)));
    }
    let jits: Vec<_> = load(&parse(&text)).collect();
    for (number, pattern) in patterns.iter().enumerate() {
        let (reference, samples) = (pattern.reference(), samples(pattern.input));
        let seconds = if reference.is_used(reference.params()[1]) { samples.len() } else { 1 };
        let mut defined = 0;
        for (a, b) in (0..samples.len()).flat_map(|a| (0..seconds).map(move |b| (a, b))) {
            let inputs = [samples[a], samples[b], samples[(3 * a + 5 * b + 1) % samples.len()]];
            let Some(expected) = evaluate(&reference, inputs) else { continue };
            defined += 1;
            for ((level, jit), placement) in jits.iter().flat_map(|jit| (0..placements.len()).map(move |n| (jit, n))) {
                let junk = 0xa5a5_a5a5_a5a5_a5a5u128 << pattern.input.bits();
                let mut cells: Cells = [inputs[0] | junk, inputs[1] | junk, inputs[2] | junk, 0];
                call(jit, &name(number, placement), &mut cells);
                let statements = &pattern.statements;
                assert_eq!(
                    cells[3], expected,
                    "{statements}on {} {inputs:x?}, {level:?}, placement {placement}",
                    pattern.input
                );
            }
        }
        assert!(defined > 0, "{} is never defined", pattern.statements);
    }
}

fn on_each(types: &[Type], result: Option<Type>, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Pattern> {
    let patterns =
        |text: &str| types.iter().map(|&ty| Pattern::new(text, ty, result.unwrap_or(ty))).collect::<Vec<_>>();
    texts.into_iter().flat_map(|text| patterns(text.as_ref())).collect()
}

#[test]
fn integer_operations() {
    use Opcode::*;
    let binary = [Add, Sub, Mul, UDiv, SDiv, URem, SRem, And, Or, Xor, Shl, LShr, AShr, SMin, SMax, UMin, UMax];
    let operands = ["%a, %b", "%a, %a", "%a, 1", "%a, 3", "-100, %a", "0, %a"];
    check(&on_each(&INTEGERS, None, binary.iter().flat_map(|opcode| operands.map(|pair| format!("{opcode} {pair}")))));
    check(&on_each(&INTEGERS, None, ["abs %a", "ctlz %a", "cttz %a", "ctlz nonzero %a", "cttz nonzero %a"]));
    check(&on_each(&INTEGERS[1..], None, ["bswap %a", "and %a, 255", "and %a, 32767", "xor %a, 4660"]));
    check(&on_each(&INTEGERS[2..], None, ["umulh %a, %b", "smulh %a, %b", "and %a, 65535", "sub %a, -2147483648"]));
    let wide = ["add %a, 4294967296", "and %a, 4294967295", "and %a, 4294967280", "and %a, -16", "mul %a, 4294967296"];
    check(&on_each(&[Type::I64], None, wide));
    let funnels = ["%a, %b, %c", "%a, %a, %b", "%a, %b, 3", "%a, %a, 5", "%a, %a, 0", "%a, %b, 64"];
    check(&on_each(
        &INTEGERS,
        None,
        funnels.iter().flat_map(|operands| [Fshl, Fshr].map(|opcode| format!("{opcode} {operands}"))),
    ));
}

#[test]
fn multiplication_and_division_by_constants() {
    let mut patterns = Vec::new();
    for ty in INTEGERS {
        let large = [641, 1000, 6_700_417, 1_000_000_007, (1 << 31) + 1, 1 << 40, i64::MAX, 0x5555_5555_5555_5555];
        let top = 1i64 << (ty.bits() - 1);
        for constant in (2..20).chain([-1, -2, -3, -7, 24, 25, 28, 31, 33, 45, 127, top]).chain(large) {
            let constant = sign_extend(constant as u128, ty.bits());
            for opcode in
                ["mul", "udiv", "sdiv", "urem", "srem", "sdiv exact", "udiv exact"].iter().filter(|_| constant != 0)
            {
                patterns.push(Pattern::new(&format!("{opcode} %a, {constant}"), ty, ty));
            }
        }
    }
    check(&patterns);
}

#[test]
fn combined_integer_operations() {
    let texts = [
        "%s = shl %b, 2; add %a, %s",
        "%s = shl %b, 3; %t = add %s, %a; add %t, -9",
        "%s = add %a, 5; add %s, %b",
        "%s = shl %a, 1; add %s, 7",
        "%s = shl %a, 2; or disjoint %s, 3",
        "%s = shl %a, 2; xor %s, %a",
        "%s = lshr %a, 7; %f = and %s, 15; %t = shl %f, 4; add %t, %a",
        "%s = lshr %a, 5; %f = and %s, -1; %t = mul %f, 8; xor %t, %a",
        "%s = lshr %a, 3; %f = and %s, 127; sub %f, %a",
        "%n = xor %a, -1; and %n, %b",
        "%m = add %a, -1; and %a, %m",
        "%m = sub 0, %a; and %m, %a",
        "%s = shl 1, %b; %m = add %s, -1; and %a, %m",
        "%s = shl -1, %b; %m = xor %s, -1; and %m, %a",
        "%n = and %b, 63; lshr %a, %n",
        "%n = and %b, 7; ashr %a, %n",
        "%q = sdiv %a, %b; %m = srem %a, %b; xor %q, %m",
        "%m = urem %a, %b; %q = udiv %a, %b; sub %q, %m",
        "%s = add %a, %b; %o = uadd.overflow %a, %b; %z = zext %o to T; add %s, %z",
        "%s = add %a, %b; %o = icmp ult %s, %b; select %o, -1, %s",
        "%s = sub %a, %b; %o = icmp slt %a, %b; select %o, %c, %s",
        "%t = icmp ult %a, %b; %x = select %t, %a, %c; %u = add %x, 1; %y = select %t, 0, %u; xor %x, %y",
        "%t = trunc %a to i1; select %t, %b, %c",
        "%t = icmp sgt %a, %b; %n = xor %t, true; select %n, 5 : T, 0",
        "%t = icmp eq %a, %b; %u = icmp ult %b, %c; %v = or %t, %u; sext %v to T",
    ];
    check(&on_each(&INTEGERS, None, texts));
}

#[test]
fn integer_comparisons() {
    let uses = ["zext %t to T", "select %t, %b, %c", "%z = zext %t to T; add %c, %z", "%z = zext %t to T; sub %c, %z"];
    let mut texts = Vec::new();
    for predicate in PREDICATES {
        texts.extend(uses.map(|user| format!("%t = icmp {predicate} %a, %b; {user}")));
        let constants = ["%a, 0", "%a, 1", "%a, -1", "%a, 100", "%a, 127", "7, %a"];
        texts.extend(constants.map(|pair| format!("%t = icmp {predicate} {pair}; %z = zext %t to T; add %a, %z")));
        let results = ["add %a, %b", "add %a, -1", "sub %a, %b", "and %a, %b", "lshr %a, 2"];
        texts.extend(results.map(|result| format!("%v = {result}; %t = icmp {predicate} %v, 0; select %t, %c, %v")));
        let masks = ["and %a, %b", "and %a, 2", "and %a, -128"];
        texts.extend(masks.map(|mask| format!("%v = {mask}; %t = icmp {predicate} %v, 0; zext %t to T")));
    }
    texts.push("%s = lshr %a, %b; %v = and %s, 1; %t = icmp ne %v, 0; zext %t to T".into());
    texts.push("%s = shl 1, %b; %v = and %a, %s; %t = icmp eq %v, 0; zext %t to T".into());
    check(&on_each(&INTEGERS, None, texts));
    let masks =
        [1u64 << 12, 1 << 31, 1 << 40, 0xf0_0000_0001].map(|mask| format!("%v = and %a, {mask}; icmp eq %v, 0"));
    check(&on_each(&[Type::I64], Some(Type::I1), masks));
    let overflows = ["sadd", "uadd", "ssub", "usub", "smul", "umul"].map(|name| format!("{name}.overflow %a, %b"));
    check(&on_each(&INTEGERS[2..], Some(Type::I1), &overflows));
    check(&on_each(&INTEGERS[..2], Some(Type::I1), &overflows[..4]));
}

#[test]
fn casts() {
    let mut patterns = Vec::new();
    for (position, &narrow) in INTEGERS.iter().enumerate() {
        for &wide in &INTEGERS[position + 1..] {
            patterns.extend(["zext", "sext"].map(|cast| Pattern::new(&format!("{cast} %a to {wide}"), narrow, wide)));
            patterns.push(Pattern::new(&format!("trunc %a to {narrow}"), wide, narrow));
        }
        for float in [Type::F32, Type::F64, Type::F80] {
            for sign in if narrow == Type::I64 { &["si"][..] } else { &["si", "ui"] } {
                patterns.push(Pattern::new(&format!("{sign}tofp %a to {float}"), narrow, float));
                patterns.push(Pattern::new(&format!("fpto{sign} %a to {narrow}"), float, narrow));
            }
        }
    }
    for (narrow, wide) in [(Type::F32, Type::F64), (Type::F32, Type::F80), (Type::F64, Type::F80)] {
        patterns.push(Pattern::new(&format!("fpext %a to {wide}"), narrow, wide));
        patterns.push(Pattern::new(&format!("fptrunc %a to {narrow}"), wide, narrow));
    }
    for (float, int) in [(Type::F32, Type::I32), (Type::F64, Type::I64)] {
        patterns.push(Pattern::new(
            &format!("%x = fadd %a, %b; %y = fcmp ord %x, %x; %z = bitcast %x to {int}; select %y, %z, 0"),
            float,
            int,
        ));
        patterns.push(Pattern::new(&format!("bitcast %a to {float}"), int, float));
    }
    check(&patterns);
}

#[test]
fn float_operations() {
    let floats = [Type::F32, Type::F64, Type::F80];
    let operands = ["%a, %b", "%a, 2.5", "0.0, %a"];
    let binary =
        ["fadd", "fsub", "fmul", "fdiv"].iter().flat_map(|opcode| operands.map(|pair| format!("{opcode} {pair}")));
    check(&on_each(&floats, None, binary.chain(["fneg %a", "fabs %a", "sqrt %a"].map(String::from))));
    check(&on_each(
        &floats[..2],
        None,
        ["copysign %a, %b", "floor %a", "ceil %a", "ftrunc %a", "rint %a", "fma %a, %b, %c"],
    ));
    // These products are exact, so fusing them changes nothing.
    let fused = ["fadd contract %p, %b", "fsub contract %p, %b", "fsub contract %b, %p"];
    check(&on_each(&floats[..2], None, fused.map(|sum| format!("%p = fmul contract %a, 4.0; {sum}"))));
    for predicate in hopt_ir::FloatPredicate::ALL {
        let test = format!("%t = fcmp {} %a, %b", predicate.name());
        let selects = ["%a, %b", "%b, %a", "%c, 0.0", "%c, %a"].map(|pair| format!("{test}; select %t, {pair}"));
        check(&on_each(&floats, None, selects));
        check(&on_each(
            &floats,
            Some(Type::I32),
            ["zext %t to i32", "select %t, 7 : i32, 9"].map(|user| format!("{test}; {user}")),
        ));
    }
}
