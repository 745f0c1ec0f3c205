//! Branches, frames and memory, run natively.

use crate::{call, load, parse};
use hopt_ir::{Type, sign_extend};
use std::fmt::Write;

/// Checks what `@f` returns for each of `cases`, which it gets the address of.
fn check(text: &str, cases: impl IntoIterator<Item = (i64, i64)> + Clone) {
    for (level, jit) in load(&parse(text)) {
        for (mut input, expected) in cases.clone() {
            let shown = input;
            assert_eq!(call(&jit, "f", &mut input), expected, "on {shown} at {level:?}\n{text}");
        }
    }
}

#[test]
fn switches_of_every_shape() {
    let shapes: [(Vec<i64>, i64); 7] = [
        (vec![5], 1),
        ((0..20).collect(), 20),
        ((-9..9).filter(|case| case % 4 != 0).collect(), 7),
        (vec![1, 9, 17, 30, 31, 32, 60], 2),
        (vec![-128, -100, -3, 2, 3, 5, 7, 11, 64, 100, 126, 127], 12),
        ((0..40).map(|n| n * n * n * 1001 - 5000).collect(), 40),
        (vec![i64::MIN, i64::MIN + 1, -1, 0, 1, 2, 1 << 32, i64::MAX - 1, i64::MAX], 9),
    ];
    for ((cases, targets), ty) in shapes.iter().flat_map(|shape| [Type::I8, Type::I32, Type::I64].map(|ty| (shape, ty)))
    {
        let wrap = |value: i64| sign_extend(value as u128, ty.bits()) as i64;
        let cases: Vec<i64> = cases.iter().copied().filter(|&case| wrap(case) == case).collect();
        let arms: Vec<_> = cases.iter().zip(0..).map(|(case, n)| format!("{case}: ^to{}", n % targets)).collect();
        let weights: Vec<_> = (0..=cases.len()).map(|n| if n == 1 { "1000" } else { "3" }).collect();
        for profile in [String::new(), format!("{{weights = [{}]}}", weights.join(", "))] {
            let mut text = format!(
                "func @f(%p: ptr) -> i64 {{\n%v = load {ty}, %p\nswitch %v, ^end [{}] {profile}\n",
                arms.join(", ")
            );
            let mut phi = String::from("%r = phi i64 [^entry: -1]");
            for target in 0..*targets.min(&(cases.len() as i64)) {
                writeln!(text, "^to{target}:\njump ^end").unwrap();
                write!(phi, ", [^to{target}: {target}]").unwrap();
            }
            let inputs = cases.iter().flat_map(|case| (-2..3).map(|step| case.wrapping_add(step))).chain(-130..130);
            let expected =
                |input| cases.iter().position(|&case| case == wrap(input)).map_or(-1, |n| n as i64 % targets);
            check(&format!("{text}^end:\n{phi}\nreturn %r\n}}"), inputs.map(|input| (input, expected(input))));
        }
    }
}

#[test]
fn branches_near_the_reach_of_one_byte() {
    for stores in 14..22 {
        let filler = "store volatile 1234567, %p\n".repeat(stores).replace("1234567", "1234567 : i64");
        let text = format!(
            "func @f(%p: ptr) -> i64 {{\n%n = load i64, %p\njump ^head\n^head:\n%i = phi i64 [^entry: 0], [^body: %next]
             %more = icmp slt %i, %n\nbr %more, ^body, ^end\n^body:\n{filler}%next = add %i, 2\njump ^head\n^end:\nreturn %i\n}}"
        );
        check(&text, [(0, 0), (7, 8)]);
    }
}

#[test]
fn more_live_values_than_registers() {
    let mut text = String::from("func @labs(i64) -> i64\nfunc @f(%p: ptr) -> i64 {\n%x = load i64, %p\n");
    for n in 0..24 {
        writeln!(text, "%i{n} = mul %x, {}\n%d{n} = sitofp %i{n} to f64", n + 1).unwrap();
    }
    text += "%s0 = call @labs(%x)\n";
    for n in 0..24 {
        writeln!(text, "%b{n} = fptosi %d{n} to i64\n%t{n} = add %s{n}, %i{n}\n%s{} = add %t{n}, %b{n}", n + 1)
            .unwrap();
    }
    check(&(text + "return %s24\n}"), [(1, 601), (-3, -1797)]);
}

#[test]
fn small_block_moves_touch_only_their_bytes() {
    for (operation, size) in
        ["memcpy", "memmove", "memset"].iter().flat_map(|name| (0..=128).step_by(3).map(move |size| (*name, size)))
    {
        let (from, source) = match operation {
            "memcpy" => (150, "%from"),
            "memmove" => (0, "%from"),
            _ if size % 2 == 0 => (9, "%byte"),
            _ => (9, "9"),
        };
        let text = format!(
            "func @f(%p: ptr) -> i64 {{\n%to = ptradd %p, 5\n%from = ptradd %p, {from}\n%byte = load i8, %from
             {operation} %to, {source}, {size}\nreturn 0\n}}"
        );
        for (_, jit) in load(&parse(&text)) {
            let mut bytes: [u8; 300] = std::array::from_fn(|n| n as u8);
            let mut expected = bytes;
            if operation == "memset" {
                expected[5..5 + size].fill(9)
            } else {
                expected.copy_within(from..from + size, 5)
            }
            call(&jit, "f", &mut bytes);
            assert_eq!(bytes, expected, "{text}");
        }
    }
}

#[test]
fn aligned_and_dynamic_slots() {
    let text = "
        func @last(%a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %f: i64, %g: i64, %h: i64) -> i64 {
          return %h
        }
        func @f(%p: ptr) -> i64 {
          %fixed = alloca 8 {align = 256}
          %n = load i64, %p
          %mark = stacksave
          %grown = alloca.dynamic %n {align = 64}
          store %n, %grown
          %passed = call @last(1, 2, 3, 4, 5, 6, 7, 1000)
          %kept = load i64, %grown
          stackrestore %mark
          %a = ptrtoint %fixed to i64
          %b = ptrtoint %grown to i64
          %a.off = and %a, 255
          %b.off = and %b, 63
          %off = or %a.off, %b.off
          %sum = add %passed, %kept
          %r = add %sum, %off
          return %r
        }";
    check(text, [(8, 1008), (100, 1100)]);
}

#[test]
fn atomic_operations() {
    let text = "
        func @f(%p: ptr) -> i64 {
          %a = atomicrmw add seq_cst %p, 5 : i64
          %b = atomicrmw sub seq_cst %p, 2 : i64
          %unused = atomicrmw xor seq_cst %p, 64 : i64
          %seen, %swapped = cmpxchg seq_cst %p, 68 : i64, 1000
          fence seq_cst
          %last = atomicrmw xchg seq_cst %p, 0 : i64
          store seq_cst %b, %p
          %again = load acquire i64, %p
          %picked = select %swapped, %last, %seen
          %sum = add %picked, %a
          %r = add %sum, %again
          return %r
        }";
    check(text, [(1, 1007), (2, 78)]);
}

#[test]
fn values_survive_a_long_jump() {
    let mut text = String::from(
        "func @_setjmp(ptr) -> i32 returns_twice\nfunc @_longjmp(ptr, i32) noreturn\nfunc @labs(i64) -> i64
         func @f(%p: ptr) -> i64 {\n%buffer = alloca 256 {align = 16}\n%s0 = load i64, %p\n",
    );
    (0..12).for_each(|n| writeln!(text, "%v{n} = add %s0, {n}").unwrap());
    text += "%code = call @_setjmp(%buffer)\n%first = icmp eq %code, 0\nbr %first, ^try, ^catch\n^try:\n";
    (0..12).for_each(|n| writeln!(text, "%w{n} = call @labs(-{n}0)").unwrap());
    (0..12).for_each(|n| writeln!(text, "store volatile %w{n}, %p").unwrap());
    text += "call @_longjmp(%buffer, 1)\nunreachable\n^catch:\n";
    (0..12).for_each(|n| writeln!(text, "%s{} = add %s{n}, %v{n}", n + 1).unwrap());
    check(&(text + "return %s12\n}"), [(1, 79)]);
}

#[test]
fn a_tail_call_takes_no_stack() {
    let text = "
        func @count(%n: i64, %total: i64) -> i64 {
          %done = icmp eq %n, 0
          br %done, ^end, ^more
        ^more:
          %fewer = sub %n, 1
          %sum = add %total, 2
          %rest = call @count(%fewer, %sum)
          jump ^end
        ^end:
          %r = phi i64 [^entry: %total], [^more: %rest]
          return %r
        }
        func @f(%p: ptr) -> i64 {
          %n = load i64, %p
          %r = call @count(%n, 0)
          return %r
        }";
    check(text, [(10_000_000, 20_000_000)]);
}
