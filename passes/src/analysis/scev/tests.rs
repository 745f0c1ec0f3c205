//! Trip counts against running the loop, exhaustively at 8 bits.

use super::{Atom, Comparison, Expr, Scev};
use hopt_ir::analysis::{Dominators, Loops};
use hopt_ir::{Function, IntPredicate, Value};

const PREDICATES: [&str; 9] = ["ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];

/// `i = start; do { next = i + step; } while (tested PREDICATE bound)`.
#[derive(Clone, Copy, Debug)]
struct Shape {
    predicate: &'static str,
    flags: &'static str,
    /// None if it is a parameter.
    step: Option<i8>,
    tests_next: bool,
}

impl Shape {
    fn function(self) -> Function {
        let Self { predicate, flags, .. } = self;
        let step = self.step.map_or("%step".to_owned(), |step| step.to_string());
        let tested = if self.tests_next { "%next" } else { "%i" };
        let text = format!(
            "func @f(%start: i8, %bound: i8, %step: i8) {{\njump ^head\n^head:\n\
             %i = phi i8 [^entry: %start], [^head: %next]\n%next = add {flags} %i, {step}\n\
             %more = icmp {predicate} {tested}, %bound\nbr %more, ^head, ^done\n^done:\nreturn\n}}\n"
        );
        hopt_ir::text::parse("loop.hir", &text).unwrap().functions.swap_remove_index(0).unwrap().1
    }

    /// The back edges taken, or none if the loop never ends. An error if it branches on poison.
    fn run(self, predicate: IntPredicate, [start, bound, step]: [u8; 3]) -> Result<Option<u64>, ()> {
        let mut current = Some(start);
        for count in 0..=256 {
            let next = current.and_then(|value| match self.flags {
                "nsw" => (value as i8).checked_add(step as i8).map(|sum| sum as u8),
                "nuw" => value.checked_add(step),
                _ => Some(value.wrapping_add(step)),
            });
            let tested = if self.tests_next { next } else { current }.ok_or(())?;
            if !predicate.holds(tested.into(), bound.into(), 8) {
                return Ok(Some(count));
            }
            current = next;
        }
        Ok(None)
    }

    /// Checks the count for all `inputs`, and returns the share of the loops that end for which it is known.
    fn check(self, inputs: impl Iterator<Item = [u8; 3]>) -> f64 {
        let func = self.function();
        let dominators = Dominators::new(&func);
        let loops = Loops::new(&func, &dominators);
        let lp = loops.iter().next().unwrap();
        let Some(trips) = Scev::new(&func, &loops, &dominators, lp).trip_count(lp) else { return 0.0 };
        let predicate = IntPredicate::from_name(self.predicate).unwrap();
        let (mut ending, mut counted) = (0, 0);
        for input in inputs {
            let Ok(actual) = self.run(predicate, input) else { continue };
            let value = |expr: &Expr| evaluate(expr, func.params(), input) as u64;
            let holds =
                |test: &Comparison| test.predicate.holds(value(&test.left).into(), value(&test.right).into(), 64);
            ending += u32::from(actual.is_some());
            if trips.preconditions.iter().all(holds) {
                assert_eq!(Some(value(&trips.count)), actual, "{self:?} with start, bound and step {input:?}");
                counted += 1;
            }
        }
        f64::from(counted) / f64::from(ending.max(1))
    }
}

fn evaluate(expr: &Expr, params: &[Value], input: [u8; 3]) -> i64 {
    let atom = |atom: &Atom| {
        let part = |index: usize| evaluate(&atom.parts()[index], params, input);
        let is_ordered = |sign: super::Sign| sign.at_most().holds((part(0) as u64).into(), (part(1) as u64).into(), 64);
        match *atom {
            Atom::Value(value, sign) => {
                sign.extend(input[params.iter().position(|&param| param == value).unwrap()].into(), 8)
            }
            Atom::Extend(sign, bits, _) => sign.extend(part(0), bits),
            Atom::Max(sign, _) => part(usize::from(is_ordered(sign))),
            Atom::Min(sign, _) => part(usize::from(!is_ordered(sign))),
            Atom::Quotient(_) => (part(0) as u64 / (part(1) as u64).max(1)) as i64,
            Atom::Iteration(_) => panic!("a count is invariant"),
        }
    };
    let terms = expr.terms().iter().map(|term| term.atoms.iter().map(atom).fold(term.coefficient, i64::wrapping_mul));
    terms.fold(expr.offset(), i64::wrapping_add)
}

fn shapes(step: Option<i8>) -> impl Iterator<Item = Shape> {
    let variants = ["", "nsw", "nuw"].into_iter().flat_map(|flags| [(flags, false), (flags, true)]);
    variants
        .flat_map(move |(flags, tests_next)| PREDICATES.map(|predicate| Shape { predicate, flags, step, tests_next }))
}

#[test]
fn constant_steps_with_every_start_and_bound() {
    for step in [1, -1, 2, -3, 6, -128] {
        for shape in shapes(Some(step)) {
            let known = shape.check((0..=u16::MAX).map(|pair| [pair as u8, (pair >> 8) as u8, step as u8]));
            let is_plain =
                matches!((shape.predicate, step), ("ne", 1 | -1 | -3) | ("slt" | "ult", 1) | ("sgt" | "ugt", -1));
            assert!(
                known == 1.0 || !is_plain || !shape.flags.is_empty(),
                "{shape:?} is counted for only {known} of its inputs"
            );
        }
    }
}

#[test]
fn every_variable_step_with_starts_and_bounds_near_the_limits() {
    let edges = [0, 1, 2, 5, 100, 125, 126, 127, 128, 129, 130, 200, 253, 254, 255];
    for shape in shapes(None) {
        let pairs = edges.into_iter().flat_map(|start| edges.map(|bound| (start, bound)));
        let known = shape.check(pairs.flat_map(|(start, bound)| (0..=255).map(move |step| [start, bound, step])));
        assert!(known > 0.0 || shape.predicate == "ne" || !shape.flags.is_empty(), "{shape:?} is never counted");
    }
}
