//! A caller's own variants. The interpreter's clock counts steps, so which one wins is certain.

use hopt_interp::Interpreter;
use hopt_ir::Module;
use hopt_passes::{Pipeline, PipelineError, Settings, Variant};

/// Two ways to count bits: one takes a step for each bit that is set, the other one for each that is clear.
const PROGRAM: &str = "
global @calls size(16) = zero

func @by_ones(%x: i16) -> i64 {
  call @count(@calls)
  %n = call @ones(%x)
  return %n
}

func @by_zeros(%x: i16) -> i64 {
  call @count(@calls+8)
  %inverse = xor %x, -1
  %zeros = call @ones(%inverse)
  %n = sub 16, %zeros
  return %n
}

func @count(%counter: ptr) {
  %old = load i64, %counter
  %new = add %old, 1
  store %new, %counter
  return
}

func @ones(%x: i16) -> i64 {
  %rest, %n = while carry(%v = %x, %k = 0 : i64) {
    %more = icmp ne %v, 0
    condition %more, %v, %k
  } do(%v, %k) {
    %less = sub %v, 1
    %cleared = and %v, %less
    %next = add %k, 1
    yield %cleared, %next
  }
  return %n
}

func @main(%argc: i32, %argv: ptr) -> i32 {
  %is_dense = icmp eq %argc, 2
  %word = select %is_dense, -2 : i16, 1
  %total = for %i = 0 to 5001 carry(%sum = 0 : i64) {
    %bits = call @by_ones(%word)
    %next = add %sum, %bits
    yield %next
  } {tune_chunks = 200}
  %status = trunc %total to i32
  return %status
}
";

fn tuned(variant: Variant) -> Result<Module, PipelineError> {
    let (mut module, mut settings) = (hopt_ir::text::parse("bits.hir", PROGRAM).unwrap(), Settings::default());
    (settings.loop_tuning.variants, settings.loop_tuning.only_own_variants) = (vec![variant], true);
    settings.verify_each = true;
    Pipeline::parse("tune-loops{only-marked,tune-trial-ns=500}").unwrap().run(&mut module, &settings).map(|_| module)
}

#[test]
fn the_implementation_that_suits_the_input_wins() {
    let module = tuned(Variant::new("by-zeros").calling("by_ones", "by_zeros")).unwrap();
    for (args, bits, winner) in [(&["sparse"][..], 1, 0), (&["dense", "input"], 15, 1)] {
        let mut interpreter = Interpreter::new(&module);
        assert_eq!(interpreter.run_main(args).unwrap(), 5001 * bits);
        let (counters, _) = interpreter.variable("calls").unwrap().as_chunks();
        let calls = [0, 1].map(|index| u64::from_le_bytes(counters[index]));
        assert_eq!(calls[0] + calls[1], 5001);
        // The loser is so far behind that it gets one round of the five, in chunks of 28.
        assert!((1..100).contains(&calls[1 - winner]), "{args:?} made these calls: {calls:?}");
    }
}

#[test]
fn unfit_variants_are_refused() {
    for (variant, problem) in [
        (Variant::new("two words"), "needs a name"),
        (Variant::new("default"), "offered twice"),
        (Variant::new("other").calling("by_ones", "count"), "no function with the signature of @by_ones"),
    ] {
        let error = tuned(variant).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}
