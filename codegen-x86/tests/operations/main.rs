//! Every pure operation, on every kind of type, in native code against the definition.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod chains;
mod harness;
mod memory;

use harness::{Case, Random, check};
use hopt_ir::{FloatPredicate, IntPredicate, Opcode, Shape, Type, sign_extend};

const I1: Type = Type::I1;
const WIDTHS: [u32; 14] = [1, 2, 7, 8, 13, 16, 24, 32, 33, 48, 64, 65, 112, 128];
const LANES: [Type; 6] = [Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64];

fn scalars() -> Vec<Type> {
    WIDTHS.map(Type::int).into_iter().chain([Type::F32, Type::F64, Type::F80]).collect()
}

/// Vectors of less than a register, of exactly one, of more, of odd length and of odd lanes.
fn vectors() -> Vec<Type> {
    let sized = LANES.into_iter().flat_map(|lane| [8, 16, 32].map(|bytes| lane.vector(bytes / lane.bytes() as u32)));
    let odd =
        [(Type::I8, 3), (Type::I32, 12), (Type::F64, 5), (I1, 4), (Type::int(7), 3), (Type::I128, 2), (Type::F80, 2)];
    sized.chain(odd.map(|(lane, count)| lane.vector(count))).collect()
}

fn literal(random: &mut Random, ty: Type, uniform: bool) -> String {
    let mut number = || sign_extend(random.integer(ty.element_bits()), ty.element_bits()).to_string();
    match (ty.is_vector(), uniform) {
        (false, _) => number(),
        (true, true) => format!("splat({})", number()),
        (true, false) => format!("<{}>", (0..ty.lanes()).map(|_| number()).collect::<Vec<_>>().join(", ")),
    }
}

/// The spellings of the operations on `ty` that act on each lane, with their numbers of operands and results.
fn operations(ty: Type) -> Vec<(String, usize, Type)> {
    let (is_float, mask) = (ty.element().is_float(), ty.with_element(I1));
    let plain = Opcode::ALL.iter().filter_map(|&opcode| match (opcode.shape(), is_float) {
        _ if opcode == Opcode::Guard || opcode == Opcode::Bswap && !ty.element_bits().is_multiple_of(16) => None,
        (Shape::IntUnary, false) | (Shape::FloatUnary, true) => Some((opcode.to_string(), 1, ty)),
        (Shape::IntBinary, false) | (Shape::FloatBinary, true) => Some((opcode.to_string(), 2, ty)),
        (Shape::IntTernary, false) | (Shape::FloatTernary, true) => Some((opcode.to_string(), 3, ty)),
        (Shape::Overflow, false) => Some((opcode.to_string(), 2, mask)),
        _ => None,
    });
    let comparisons: Vec<String> = match is_float {
        true => FloatPredicate::ALL.iter().map(|predicate| format!("fcmp {predicate}")).collect(),
        false => IntPredicate::ALL.iter().map(|predicate| format!("icmp {predicate}")).collect(),
    };
    plain.chain(comparisons.into_iter().map(|spelling| (spelling, 2, mask))).collect()
}

fn arithmetic(types: &[Type]) -> Vec<Case> {
    let (random, mut cases) = (&mut Random(2), Vec::new());
    for &ty in types {
        for (name, arity, result) in operations(ty) {
            let (params, leading) = (vec![ty; arity], ["", "%a, ", "%a, %b, "][arity - 1]);
            let mut last = vec![["%a", "%b", "%c"][arity - 1].to_string()];
            if arity > 1 && ty.element().is_int() {
                let divides_or_shifts = ["div", "rem", "sh"].iter().any(|part| name.contains(part));
                let kinds = if divides_or_shifts { &[true, true, true, true, false][..] } else { &[true] };
                last.extend(kinds.iter().map(|&uniform| literal(random, ty, uniform)));
            }
            cases.extend(last.iter().map(|last| Case::new(&params, format!("%r = {name} {leading}{last}"), result)));
        }
    }
    cases
}

#[test]
fn scalar_arithmetic() {
    check(&arithmetic(&scalars()));
}

#[test]
fn vector_arithmetic() {
    check(&arithmetic(&vectors()));
}

fn casts(from: Type, to: Type) -> impl Iterator<Item = Case> {
    let wider = to.element_bits() > from.element_bits();
    let names: &[&str] = match (from.element().is_float(), to.element().is_float()) {
        _ if from == to => &[],
        (false, false) if wider => &["zext", "sext"],
        (false, false) => &["trunc"],
        (false, true) => &["uitofp", "sitofp"],
        (true, false) => &["fptoui", "fptosi"],
        (true, true) if wider => &["fpext"],
        (true, true) => &["fptrunc"],
    };
    names.iter().map(move |name| Case::new(&[from], format!("%r = {name} %a to {to}"), to))
}

fn pairs(types: &[Type]) -> impl Iterator<Item = (Type, Type)> {
    types.iter().flat_map(move |&from| types.iter().map(move |&to| (from, to)))
}

#[test]
fn conversions() {
    let mut cases: Vec<_> = pairs(&scalars()).flat_map(|(from, to)| casts(from, to)).collect();
    for count in [2, 3, 4, 8, 16, 20] {
        let types: Vec<_> = LANES.into_iter().chain([I1]).map(|lane| lane.vector(count)).collect();
        cases.extend(pairs(&types).flat_map(|(from, to)| casts(from, to)));
    }
    check(&cases);
}

#[test]
fn bitcasts() {
    let lanes: Vec<_> = LANES.into_iter().chain([I1, Type::int(4), Type::I128, Type::F80]).collect();
    let cases = [4, 8, 16, 24, 32, 64, 80, 128, 256].into_iter().flat_map(|bits| {
        let fitting = lanes.iter().filter(|lane| bits % lane.bits() == 0 && bits / lane.bits() <= 80);
        let mut types: Vec<_> = fitting.map(|lane| lane.vector(bits / lane.bits())).collect();
        types.extend((bits <= 128).then(|| Type::int(bits)));
        types.extend(lanes.iter().filter(|lane| lane.is_float() && lane.bits() == bits));
        pairs(&types).map(|(from, to)| Case::new(&[from], format!("%r = bitcast %a to {to}"), to)).collect::<Vec<_>>()
    });
    check(&cases.collect::<Vec<_>>());
}

#[test]
fn masks_of_every_width_combine() {
    let mut cases = Vec::new();
    for count in [2, 4, 7, 8, 16, 32] {
        let types: Vec<_> = LANES[..4].iter().map(|lane| lane.vector(count)).collect();
        for (first, second) in pairs(&types) {
            let masks = "%m = icmp sgt %a, splat(1)\n%n = icmp ne %b, %c\n";
            let endings = [
                ("%r = select %m, %b, %c".to_string(), second),
                (format!("%both = and %m, %n\n%r = zext %both to {second}"), second),
                (format!("%one = select %m, %n, %m\n%r = bitcast %one to i{count}"), Type::int(count)),
                ("%either = xor %n, %m\n%r = reduce or %either".into(), I1),
            ];
            cases.extend(
                endings.map(|(ending, result)| Case::new(&[first, second, second], format!("{masks}{ending}"), result)),
            );
        }
    }
    check(&cases);
}

#[test]
fn lanes_move_between_vectors_and_scalars() {
    let (random, mut cases) = (&mut Random(3), Vec::new());
    for ty in vectors().into_iter().chain([Type::PTR.vector(4)]) {
        let (lane, count) = (ty.element(), ty.lanes());
        cases.push(Case::new(&[lane], format!("%r = splat %a to {ty}"), ty));
        cases.push(Case::new(&[I1, ty, ty], "%r = select %a, %b, %c", ty));
        for index in (0..4).map(|_| random.below(count).to_string()).chain(["%i".into()]) {
            let start = format!("%i = urem %c, {count}\n%r = ");
            cases.push(Case::new(&[ty, lane, Type::I64], format!("{start}extractelement %a, {index}"), lane));
            cases.push(Case::new(&[ty, lane, Type::I64], format!("{start}insertelement %a, %b, {index}"), ty));
        }
        for base in ["%a".to_string(), format!("poison : {ty}")] {
            let mut body = format!("%v0 = insertelement {base}, %b, 0\n");
            for step in 0..count {
                body += &format!(
                    "%v{} = insertelement %v{step}, {}, {}\n",
                    step + 1,
                    random.pick(&["%b", "%c"]),
                    random.below(count)
                );
            }
            cases.push(Case::new(&[ty, lane, lane], format!("{body}%r = insertelement %v{count}, %c, 0"), ty));
        }
        let reductions =
            if lane.is_float() { "fadd fmul minnum maxnum" } else { "add mul and or xor smin smax umin umax" };
        let reductions = reductions.split(' ').filter(|_| !lane.is_ptr());
        cases.extend(reductions.map(|name| Case::new(&[ty], format!("%r = reduce {name} %a"), lane)));
    }
    check(&cases);
}

#[test]
fn shuffles() {
    let (random, mut cases) = (&mut Random(4), Vec::new());
    for ty in vectors().into_iter().filter(|ty| !ty.element().is_float()) {
        let n = ty.lanes();
        let patterns: [&dyn Fn(u32) -> u32; 12] = [
            &|at| at,
            &|at| at + 1,
            &|at| at + n / 2,
            &|at| at + n - 1,
            &|at| 2 * n - 1 - at,
            &|at| at ^ 1,
            &|at| at / 2 + at % 2 * n,
            &|at| at + at % 2 * n,
            &|at| 2 * at,
            &|at| 2 * at + 1,
            &|at| 3 * at + 2,
            &|_| 0,
        ];
        for length in [n.div_ceil(2), n, 2 * n] {
            let mut all: Vec<Vec<u32>> = patterns.iter().map(|pattern| (0..length).map(pattern).collect()).collect();
            for (range, group) in [(n, 1), (2 * n, 1), (n, 2), (2 * n, 4), (2 * n, n.div_ceil(2))] {
                let starts: Vec<u32> = (0..length).map(|_| random.below(range) / group * group).collect();
                all.push((0..length).map(|at| starts[(at / group) as usize] + at % group).collect());
            }
            cases.extend(all.into_iter().map(|picks| {
                let picks: Vec<_> = picks.into_iter().map(|pick| pick % (2 * n)).collect();
                Case::new(&[ty, ty], format!("%r = shufflevector %a, %b {{lanes = {picks:?}}}"), ty.vector(length))
            }));
        }
    }
    check(&cases);
}

/// The sequences that have instructions of their own.
#[test]
fn idioms() {
    let mut cases = Vec::new();
    for count in [8, 16, 32] {
        let [bytes, words, longs, quads, singles, _] = LANES.map(|lane| lane.vector(count));
        let mut add = |params: &[Type], body: String, result| cases.push(Case::new(params, body, result));
        let (pairs, octets) = (Type::I32.vector(count / 2), Type::I64.vector(count / 8));
        add(&[words, words], format!("%r = madd.pairs %a, %b to {pairs}"), pairs);
        add(&[bytes, bytes], format!("%r = sad %a, %b to {octets}"), octets);
        add(&[bytes], format!("%x = zext %a to {longs}\n%r = reduce add %x"), Type::I32);
        for (narrow, wide) in [(bytes, words), (bytes, longs), (words, longs), (longs, quads)] {
            let (bits, narrowed) = (narrow.element_bits(), format!("%r = trunc %t to {narrow}"));
            for [first, second] in [["zext", "zext"], ["zext", "sext"], ["sext", "sext"]] {
                let both = format!("%x = {first} %a to {wide}\n%y = {second} %b to {wide}\n");
                add(&[narrow, narrow], format!("{both}%r = mul %x, %y"), wide);
                let average = "%s = add %x, %y\n%u = add %s, splat(1)\n%t = lshr %u, splat(1)\n";
                add(&[narrow, narrow], format!("{both}{average}{narrowed}"), narrow);
            }
            for least in [0, -1i64 << (bits - 1)] {
                let greatest = least + (1 << bits) - 1;
                add(
                    &[wide],
                    format!("%s = smax %a, splat({least})\n%t = smin %s, splat({greatest})\n{narrowed}"),
                    narrow,
                );
            }
            add(&[wide], format!("%t = lshr %a, splat({})\n{narrowed}", wide.element_bits() - bits), narrow);
        }
        for ty in [bytes, words, longs, quads] {
            for shift in ["shl", "lshr", "ashr"] {
                add(&[ty, ty.element()], format!("%s = splat %b to {ty}\n%r = {shift} %a, %s"), ty);
            }
        }
        for (predicate, arms) in ["olt", "ogt"].into_iter().flat_map(|name| [(name, "%a, %b"), (name, "%b, %a")]) {
            add(&[singles, singles], format!("%m = fcmp {predicate} %a, %b\n%r = select %m, {arms}"), singles);
        }
        for ending in ["fadd contract %p, %z", "fsub contract %p, %z", "fsub contract %z, %p"] {
            // Products of bytes are exact, so it makes no difference whether they are fused.
            let exact = ["x", "y", "z"]
                .iter()
                .zip(["a", "b", "c"])
                .map(|(to, from)| format!("%{to} = sitofp %{from} to {singles}\n"));
            add(&[bytes; 3], format!("{}%p = fmul contract %x, %y\n%r = {ending}", exact.collect::<String>()), singles);
        }
    }
    let pair = Type::F32.vector(2);
    let exchange = format!(
        "%w = bitcast %a to i64\n%s = lshr %w, 32\n%i = trunc %w to i32\n%j = trunc %s to i32\n\
         %x = bitcast %i to f32\n%y = bitcast %j to f32\n%k = bitcast %x to i32\n%l = bitcast %y to i32\n\
         %high = zext %k to i64\n%low = zext %l to i64\n%t = shl %high, 32\n%u = or %t, %low\n%r = bitcast %u to {pair}"
    );
    cases.push(Case::new(&[pair], exchange, pair));
    for extend in ["zext", "sext"] {
        let body = format!("%x = {extend} %a to i128\n%y = {extend} %b to i128\n%r = mul %x, %y");
        cases.push(Case::new(&[Type::I64; 2], body, Type::I128));
    }
    check(&cases);
}
