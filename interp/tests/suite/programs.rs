//! Control flow, calls and the life of a program.

use crate::parse;
use hopt_interp::{Interpreter, Limits, Outcome};
use hopt_ir::dialect::{Dialects, OpDefinition};
use hopt_ir::{Builder, Function, Op, Opcode, Value};
use std::sync::Arc;

fn result(text: &str, args: &[u128]) -> u128 {
    Interpreter::new(&parse(text)).call("f", args).unwrap().scalar().unwrap()
}

#[test]
fn a_for_ends_where_its_index_would_overflow() {
    let text = "func @f(%from: i8, %to: i8, %step: i8) -> i32 {
      %count = for %i = %from to %to step %step carry(%n = 0 : i32) {
        %next = add %n, 1
        yield %next
      }
      return %count
    }";
    assert_eq!(result(text, &[100, 127, 20]), 2);
    assert_eq!(result(text, &[128, 127, 1]), 255);
    assert_eq!(result(text, &[5, 5, 1]), 0);
}

#[test]
fn phis_and_carried_values_change_at_once() {
    let regions = "func @f(%n: i32) -> i32 {
      %x, %y = for %i = 0 to %n carry(%a = 1 : i32, %b = 2 : i32) {
        yield %b, %a
      }
      return %x
    }";
    let blocks = "func @f(%n: i32) -> i32 {
      jump ^head
    ^head:
      %a = phi i32 [^entry: 1], [^head: %b]
      %b = phi i32 [^entry: 2], [^head: %a]
      %i = phi i32 [^entry: 0], [^head: %next]
      %next = add %i, 1
      %more = icmp slt %i, %n
      br %more, ^head, ^done
    ^done:
      return %a
    }";
    for text in [regions, blocks] {
        assert_eq!([0, 1, 2, 3].map(|count| result(text, &[count])), [1, 2, 1, 2]);
    }
}

#[test]
fn each_lane_is_poison_by_itself() {
    let module = parse(
        "func @f() -> <3 x i8> {
          %slot = alloca 4
          %sum = add nuw <1, 255, 3> : <3 x i8>, splat(1)
          store %sum, %slot
          %back = load <3 x i8>, %slot
          return %back
        }",
    );
    let lanes = [Some(2), None, Some(4)][..].into();
    assert_eq!(Interpreter::new(&module).call("f", &[]).unwrap(), Outcome::Returned(vec![lanes]));
}

#[test]
fn guards_and_promises_can_be_overruled() {
    let module = parse(
        "func @f(%x: i8) -> i1 {
          %next = add nsw %x, 1
          %negative = icmp slt %next, 0
          %passes = guard %negative
          return %passes
        }",
    );
    let run = |mut interpreter: Interpreter<'_>, x| interpreter.call("f", &[x]).unwrap().scalar();
    assert_eq!(run(Interpreter::new(&module), 200), Some(1));
    assert_eq!(run(Interpreter::new(&module).failing_guards(true), 200), Some(0));
    assert_eq!(run(Interpreter::new(&module), 127), Some(0));
    assert_eq!(run(Interpreter::new(&module).lenient(true), 127), Some(1));
}

#[test]
fn a_program_starts_and_ends_in_order() {
    let module = parse(
        "func @putchar(i32) -> i32
        func @getchar() -> i32
        func @atexit(ptr) -> i32
        func @exit(i32)
        constructor @second priority(200)
        constructor @first priority(101)
        destructor @last
        func @first() {
          %r = call @putchar(97)
          return
        }
        func @second() {
          %r = call @putchar(98)
          return
        }
        func @handler() {
          %r = call @putchar(100)
          return
        }
        func @last() {
          %r = call @putchar(101)
          return
        }
        func @main(%count: i32, %args: ptr) -> i32 {
          %a = call @atexit(@handler)
          %c = call @getchar()
          %r = call @putchar(%c)
          call @exit(%count)
          unreachable
        }",
    );
    let mut output = Vec::new();
    let status = Interpreter::new(&module).stdin(&b"c"[..]).stdout(&mut output).run_main(&["test", "x", "y"]);
    assert_eq!((status, &output[..]), (Ok(3), &b"abcde"[..]));
}

#[test]
fn counters_outlive_a_run_that_fails() {
    let module = parse(
        "global @counters size(40) align(8) = zero
        func @main() -> i32 {
          for %i = 0 : i64 to 5 {
            prof.count @counters, 2
            prof.trips @counters+8, %i {sections = [1, 1, 2]}
          }
          trap
        }",
    );
    let mut interpreter = Interpreter::new(&module);
    assert!(interpreter.run_main(&["test"]).is_err());
    let (words, _) = interpreter.variable("counters").unwrap().as_chunks();
    assert_eq!(words, [10u64, 1, 4, 3, 2].map(u64::to_le_bytes));
}

#[test]
fn malloc_gives_null_past_the_limit() {
    let module = parse(
        "func @malloc(i64) -> ptr
        func @f(%size: i64) -> i1 {
          %block = call @malloc(%size)
          %failed = icmp eq %block, null
          return %failed
        }",
    );
    let mut interpreter = Interpreter::new(&module).limits(Limits::default().with_memory(1 << 20));
    let fails = [600_000, 600_000, u64::MAX.into()].map(|size| interpreter.call("f", &[size]).unwrap().scalar());
    assert_eq!(fails, [Some(0), Some(1), Some(1)]);
}

struct Square;

impl OpDefinition for Square {
    fn name(&self) -> &str {
        "test.square"
    }

    fn verify(&self, _: &Function, _: Op) -> Result<(), String> {
        Ok(())
    }

    fn lower(&self, builder: &mut Builder<'_>, op: Op) -> Vec<Value> {
        let operand = builder.func.operand(op, 0);
        vec![builder.binary(Opcode::Mul, operand, operand)]
    }
}

#[test]
fn an_operation_of_a_dialect_means_what_it_lowers_to() {
    let mut dialects = Dialects::default();
    dialects.register(Arc::new(Square));
    let text = "func @f(%x: i32) -> i32 {\n%y = test.square %x -> i32\nreturn %y\n}";
    let module = hopt_ir::text::parse_with("test.hir", text, &dialects).unwrap();
    assert_eq!(Interpreter::new(&module).call("f", &[7]).unwrap().scalar(), Some(49));
}
