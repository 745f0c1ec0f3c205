//! The operations that are not pure, on the types that need legalizing.

use crate::harness::{Random, levels};
use hopt_codegen_x86::Jit;
use hopt_ir::{Type, text};

/// Runs `@f(%p, %q)` at every level on copies of `first` and `second`, and checks what it leaves in the first.
fn check(source: &str, first: &[u8], second: &[u8], expected: &[u8]) {
    #[repr(align(64))]
    struct Aligned([u8; 512]);
    let module = text::parse("case", source).unwrap_or_else(|error| panic!("{error}\n{source}"));
    for options in levels() {
        let jit = Jit::new(&module, &options).unwrap();
        let mut copy = Aligned([0; 512]);
        copy.0[..first.len()].copy_from_slice(first);
        // SAFETY: every function here has this signature, and stays within the buffers.
        unsafe {
            let function: extern "C" fn(*mut u8, *const u8) = std::mem::transmute(jit.address("f").unwrap());
            function(copy.0.as_mut_ptr(), second.as_ptr());
        }
        assert_eq!(&copy.0[..expected.len()], expected, "at {}:\n{source}", options.target.level);
    }
}

#[test]
fn masked_accesses_touch_only_their_lanes() {
    let random = &mut Random(5);
    for (bits, count) in [8, 16, 32, 64].into_iter().flat_map(|bits| [2, 3, 8, 20].map(|count| (bits, count))) {
        let ty = Type::int(bits).vector(count);
        let (old, new): (Vec<u8>, Vec<u8>) = (0..256).map(|_| (random.next() as u8, random.next() as u8)).unzip();
        let is_on = |at: usize| (at as u64) < ty.bytes() && new[at * 8 / bits as usize] & 1 == 1;
        let mask = format!("%bytes = load <{count} x i8>, %q {{align = 1}}\n%m = trunc %bytes to <{count} x i1>");
        let function = |body: String| format!("func @f(%p: ptr, %q: ptr) {{\n{mask}\n{body}\nreturn\n}}");

        let store = function(format!("%v = load {ty}, %q {{align = 1}}\nmasked.store %v, %p, %m {{align = 1}}"));
        check(&store, &old, &new, &(0..256).map(|at| if is_on(at) { new[at] } else { old[at] }).collect::<Vec<_>>());
        let load = function(format!("%v = masked.load {ty}, %q, %m {{align = 1}}\nstore %v, %p {{align = 1}}"));
        let loaded = (0..ty.bytes() as usize).map(|at| if is_on(at) { new[at] } else { 0 });
        check(&load, &old, &new, &loaded.collect::<Vec<_>>());
        let nowhere = format!("%v = masked.load {ty}, null, splat(0)\nmasked.store %v, null, splat(0)");
        check(&function(nowhere), &old, &new, &old);
    }
}

#[test]
fn atomic_updates_give_the_old_value() {
    let (old, operand) =
        (0x8123_4567_89ab_cdef_8fed_cba9_f654_b291_u128, 0x7777_0000_1111_2222_3333_4444_5555_6666_u128);
    let updates = [
        ("xchg", operand),
        ("add", old.wrapping_add(operand)),
        ("sub", old.wrapping_sub(operand)),
        ("and", old & operand),
        ("nand", !(old & operand)),
        ("or", old | operand),
        ("xor", old ^ operand),
        ("max", operand),
        ("min", old),
        ("umax", old),
        ("umin", operand),
    ];
    for (bytes, (name, new)) in [1, 2, 4, 8, 16].into_iter().flat_map(|bytes| updates.map(|update| (bytes, update))) {
        let source = format!(
            "func @f(%p: ptr, %q: ptr) {{\n%x = load i{}, %q {{align = 1}}\n%old = atomicrmw {name} seq_cst %p, %x\n\
             %next = ptradd %p, {bytes}\nstore release %old, %next\nreturn\n}}",
            8 * bytes
        );
        let [old, operand, new] = [old, operand, new].map(u128::to_le_bytes);
        check(&source, &old, &operand, &[&new[..bytes], &old[..bytes]].concat());
    }
    let source = "func @f(%p: ptr, %q: ptr) {\n%old = atomicrmw fadd seq_cst %p, 2.5 : f64\nreturn\n}";
    check(source, &1f64.to_le_bytes(), &[], &3.5f64.to_le_bytes());
}

#[test]
fn wide_values_cross_loops_switches_and_calls() {
    let source = "
        func @many(%a: i64, %b: i128, %c: i128, %d: i128, %e: i33, %v: <16 x i32>) -> (i128, i128, i33, <16 x i32>) {
          %sum = add %b, %c
          return %sum, %d, %e, %v
        }
        func @f(%p: ptr, %q: ptr) {
          jump ^head
        ^head:
          %x = phi i128 [^entry: 1], [^head: %doubled]
          %v = phi <16 x i32> [^entry: splat(0)], [^head: %next]
          %m = phi <16 x i1> [^entry: splat(1)], [^head: %below]
          %ones = zext %m to <16 x i32>
          %counted = add %v, %ones
          %doubled, %limit, %odd, %next = call @many(0, %x, %x, 40, -1, %counted)
          %below = icmp slt %next, splat(70)
          switch %doubled, ^head [0x10000000000000000000000000: ^done, 3: ^never]
        ^done:
          %extended = sext %odd to i128
          %total = add %limit, %extended
          %low = trunc %total to i32
          %lanes = reduce add %next
          %r = add %low, %lanes
          store %r, %p
          return
        ^never:
          trap
        }";
    check(source, &[], &[], &(39 + 16 * 70u32).to_le_bytes());
}
