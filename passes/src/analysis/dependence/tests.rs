//! The analysis against an enumeration of all iterations of small random nests.

use super::*;
use crate::analysis::scev::{Atom, Comparison};
use hopt_ir::{Access as Alignment, Builder, Flags, IntPredicate, Opcode, Signature, Type, Value};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

/// The symbols `n` and `m`, then the indexes from the outermost loop inward.
const SYMBOLS: usize = 2;

/// A sum of constants, each times some of the symbols and indexes.
type Polynomial = Vec<(i64, Vec<usize>)>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Region,
    TestedAtTop,
    Rotated,
}

#[derive(Clone, Debug)]
struct LoopSpec {
    lower: Polynomial,
    upper: Polynomial,
    step: i64,
}

#[derive(Clone, Debug)]
struct AccessSpec {
    /// Which of the two pointers it goes through.
    base: usize,
    index: Polynomial,
    scale: i64,
    ty: Type,
    /// How many of the innermost loops it is outside of.
    outside: usize,
}

/// A nest with a store, before the loops inside its own, and a load after them.
#[derive(Clone, Debug)]
struct Case {
    form: Form,
    index_type: Type,
    flags: Flags,
    loops: Vec<LoopSpec>,
    accesses: [AccessSpec; 2],
}

/// Indexes that are not in scope count as one.
fn evaluate(polynomial: &Polynomial, values: &[i64]) -> i64 {
    let product = |factors: &[usize]| factors.iter().filter_map(|&factor| values.get(factor)).product::<i64>();
    polynomial.iter().map(|(coefficient, factors)| coefficient * product(factors)).sum()
}

impl Case {
    fn depth_of(&self, access: usize) -> usize {
        self.loops.len().saturating_sub(self.accesses[access].outside).max(1)
    }

    fn function(&self) -> Function {
        let signature = Signature::new(&[Type::PTR, Type::PTR, self.index_type, self.index_type], &[]);
        let mut func = Function::new("nest".into(), signature);
        let (entry, symbols) = (func.entry(), func.params()[2..].to_vec());
        let mut build = Builder::at_end(&mut func, entry);
        self.build_level(&mut build, &symbols);
        build.ret(&[]);
        func
    }

    fn build_polynomial(&self, build: &mut Builder<'_>, polynomial: &Polynomial, values: &[Value]) -> Value {
        let terms = polynomial.iter().map(|(coefficient, factors)| {
            let (coefficient, factors) =
                (build.int(self.index_type, *coefficient), factors.iter().filter_map(|&factor| values.get(factor)));
            factors.fold(coefficient, |product, &factor| build.binary_with(Opcode::Mul, self.flags, factor, product))
        });
        let terms: Vec<Value> = terms.collect();
        terms.into_iter().reduce(|sum, term| build.binary_with(Opcode::Add, self.flags, sum, term)).unwrap()
    }

    fn build_level(&self, build: &mut Builder<'_>, values: &[Value]) {
        let depth = values.len() - SYMBOLS;
        let address = |build: &mut Builder<'_>, access: &AccessSpec| {
            let index = self.build_polynomial(build, &access.index, values);
            let index = build.resize(index, Type::I64, true);
            let address = build.ptradd(build.func.params()[access.base], index, access.scale);
            build.flagged(address, if self.flags == Flags::NSW { Flags::INBOUNDS } else { Flags::NONE })
        };
        if self.depth_of(0) == depth {
            let (address, zero) = (address(build, &self.accesses[0]), build.int(self.accesses[0].ty, 0));
            build.store(zero, address, Alignment::aligned(1));
        }
        if let Some(lp) = self.loops.get(depth) {
            let [lower, upper] = [&lp.lower, &lp.upper].map(|bound| self.build_polynomial(build, bound, values));
            let range = [lower, upper, build.int(self.index_type, lp.step)];
            self.build_loop(build, range, |build, index| self.build_level(build, &[values, &[index]].concat()));
        }
        if self.depth_of(1) == depth {
            let address = address(build, &self.accesses[1]);
            build.load(self.accesses[1].ty, address, Alignment::aligned(1));
        }
    }

    fn build_loop(&self, build: &mut Builder<'_>, range: [Value; 3], body: impl FnOnce(&mut Builder<'_>, Value)) {
        if self.form == Form::Region {
            build.for_loop(range, &[], |build, index, _| {
                body(build, index);
                Vec::new()
            });
            return;
        }
        let [lower, upper, step] = range;
        let exit = build.new_block();
        let leave_unless_below = |build: &mut Builder<'_>, index| {
            let (below, next) = (build.icmp(IntPredicate::Slt, index, upper), build.new_block());
            build.branch(below, next, exit);
            build.switch_to(next);
        };
        if self.form == Form::Rotated {
            leave_unless_below(build, lower);
        }
        let header = build.new_block();
        let phi = build.func.add_phi(header, self.index_type);
        let index = build.func.result(phi);
        build.jump(header, &[lower]);
        build.switch_to(header);
        if self.form == Form::TestedAtTop {
            leave_unless_below(build, index);
        }
        body(build, index);
        let next = build.binary_with(Opcode::Add, self.flags, index, step);
        if self.form == Form::Rotated {
            leave_unless_below(build, next);
        }
        build.jump(header, &[next]);
        build.switch_to(exit);
    }

    /// The iteration numbers and the address of every execution of one access.
    fn executions(&self, access: usize, arguments: [i64; 4]) -> Vec<(Vec<i64>, i64)> {
        let mut points = vec![(Vec::new(), arguments[2..].to_vec())];
        for lp in &self.loops[..self.depth_of(access)] {
            let iterate = |(iterations, values): (Vec<i64>, Vec<i64>)| {
                let indexes = (evaluate(&lp.lower, &values)..evaluate(&lp.upper, &values)).step_by(lp.step as usize);
                (0..).zip(indexes).map(move |(number, index)| {
                    ([&iterations[..], &[number]].concat(), [&values[..], &[index]].concat())
                })
            };
            points = points.into_iter().flat_map(iterate).collect();
        }
        let AccessSpec { base, index, scale, .. } = &self.accesses[access];
        points
            .into_iter()
            .map(|(iterations, values)| (iterations, arguments[*base] + scale * evaluate(index, &values)))
            .collect()
    }

    /// The distance vectors of all conflicts between two accesses.
    fn conflicts(&self, pair: [usize; 2], arguments: [i64; 4]) -> Vec<Vec<i64>> {
        let [first, second] = pair.map(|access| self.executions(access, arguments));
        let [first_bytes, second_bytes] = pair.map(|access| self.accesses[access].ty.bytes() as i64);
        let mut conflicts = Vec::new();
        for (ours, start) in &first {
            let meeting =
                second.iter().filter(|(_, other)| *start < other + second_bytes && *other < start + first_bytes);
            let meeting = meeting.filter(|(theirs, _)| pair[0] != pair[1] || theirs != ours);
            conflicts.extend(
                meeting.map(|(theirs, _)| theirs.iter().zip(ours).map(|(theirs, ours)| theirs - ours).collect()),
            );
        }
        conflicts
    }
}

fn admits(relation: &Relation, distances: &[i64]) -> bool {
    let direction =
        |distance: i64| [Directions::GREATER, Directions::EQUAL, Directions::LESS][(distance.signum() + 1) as usize];
    let fits = |vector: &Vec<Directions>| {
        vector.iter().zip(distances).all(|(set, &distance)| set.contains(direction(distance)))
    };
    relation.vectors.iter().any(fits)
        && relation.distances.iter().zip(distances).all(|(&(low, high), distance)| (low..=high).contains(distance))
}

fn all_hold(func: &Function, predicates: &[Predicate], arguments: [i64; 4]) -> bool {
    let argument = |atom: &Atom| {
        let &Atom::Value(value, sign) = atom else { return None };
        Some(
            sign.extend(arguments[func.params().iter().position(|&param| param == value)?], func.ty(value).bits())
                .into(),
        )
    };
    let number = |expr: &Expr| {
        u128::from(expr.substitute(&argument).as_constant().expect("it depends on the arguments alone") as u64)
    };
    let holds =
        |comparison: &Comparison| comparison.predicate.holds(number(&comparison.left), number(&comparison.right), 64);
    predicates.iter().all(|predicate| predicate.alternatives().iter().any(holds))
}

/// How much the analysis claimed, so that a test cannot pass on "unknown" alone.
#[derive(Debug, Default)]
struct Tally {
    without_conflict: u32,
    proved_independent: u32,
    narrowed_at_run_time: u32,
    independent_at_run_time: u32,
}

fn check(case: &Case, runs: &[[i64; 4]], tally: &mut Tally) {
    let func = case.function();
    let (dominators, symbols) = (Dominators::new(&func), SymbolTable::default());
    let loops = Loops::new(&func, &dominators);
    let scev = Scev::new(&func, &loops, &dominators, loops.iter().next().unwrap());
    let nest = Nest::new(&scev, &symbols).unwrap();
    let store = nest.accesses().iter().position(|access| access.writes).unwrap();
    assert_eq!(store, 0, "{case:?}");
    for pair in [[0, 0], [0, 1]] {
        let dependence = nest.dependence(pair);
        let mut is_independent = true;
        for &arguments in runs {
            let conflicts = case.conflicts(pair, arguments);
            is_independent &= conflicts.is_empty();
            let context = || format!("accesses {pair:?} with arguments {arguments:?} in {case:?}");
            let Some(dependence) = &dependence else {
                assert!(conflicts.is_empty(), "missed {:?}: {}", conflicts[0], context());
                continue;
            };
            let narrowed =
                dependence.narrowed_if.as_ref().filter(|(predicates, _)| all_hold(&func, predicates, arguments));
            let is_separate =
                dependence.independent_if.as_ref().is_some_and(|predicates| all_hold(&func, predicates, arguments));
            tally.narrowed_at_run_time += u32::from(narrowed.is_some());
            tally.independent_at_run_time += u32::from(is_separate);
            assert!(
                !is_separate || conflicts.is_empty(),
                "the predicates hold in spite of {:?}: {}",
                conflicts[0],
                context()
            );
            for relation in narrowed.map(|narrowed| &narrowed.1).into_iter().chain([&dependence.relation]) {
                let arcs = dependence.arcs(relation);
                for conflict in &conflicts {
                    let is_backward =
                        conflict.iter().find(|&&distance| distance != 0).is_some_and(|&distance| distance < 0);
                    let in_time: Vec<i64> =
                        conflict.iter().map(|&distance| if is_backward { -distance } else { distance }).collect();
                    let has_arc = arcs
                        .iter()
                        .any(|arc| arc.source == pair[usize::from(is_backward)] && admits(&arc.relation, &in_time));
                    assert!(admits(relation, conflict) && has_arc, "{relation:?} lacks {conflict:?}: {}", context());
                }
            }
        }
        tally.without_conflict += u32::from(is_independent);
        tally.proved_independent += u32::from(dependence.is_none());
    }
}

fn cases(
    bound: BoxedStrategy<Polynomial>,
    index: BoxedStrategy<Polynomial>,
    bases: usize,
) -> impl Strategy<Value = Case> {
    let lower =
        prop_oneof![3 => Just(vec![(0, vec![])]), 1 => Just(vec![(1, vec![])]), 1 => Just(vec![(1, vec![SYMBOLS])])];
    let lp = (lower, bound, prop_oneof![3 => Just(1), 1 => 2..4i64]).prop_map(|(lower, upper, step)| LoopSpec {
        lower,
        upper,
        step,
    });
    let shape = prop_oneof![3 => Just((4, Type::I32)), 1 => (prop::sample::select(&[1, 2, 4, 8][..]), prop::sample::select(&[Type::I8, Type::I32, Type::I64][..]))];
    let access = (0..bases, index, shape, prop_oneof![4 => Just(0), 1 => 1..3usize])
        .prop_map(|(base, index, (scale, ty), outside)| AccessSpec { base, index, scale, ty, outside });
    let form = prop::sample::select(&[Form::Region, Form::TestedAtTop, Form::Rotated][..]);
    let arithmetic =
        prop::sample::select(&[(Type::I32, Flags::NSW), (Type::I64, Flags::NSW), (Type::I64, Flags::NONE)][..]);
    (form, arithmetic, prop::collection::vec(lp, 1..4), prop::array::uniform2(access))
        .prop_map(|(form, (index_type, flags), loops, accesses)| Case { form, index_type, flags, loops, accesses })
}

fn run(cases: impl Strategy<Value = Case>, runs: &[[i64; 4]]) -> Tally {
    let (mut runner, mut tally) = (TestRunner::deterministic(), Tally::default());
    (0..1500).for_each(|_| check(&cases.new_tree(&mut runner).unwrap().current(), runs, &mut tally));
    tally
}

#[test]
fn constant_nests_are_analysed_soundly_and_almost_exactly() {
    let bound = (1..7i64, 0..2i64).prop_map(|(constant, slope)| vec![(constant, vec![]), (slope, vec![SYMBOLS])]);
    let index = (-8..9i64, prop::array::uniform3(prop_oneof![-3..4i64, Just(6), Just(36)]));
    let index = index.prop_map(|(offset, slopes)| {
        (SYMBOLS..).zip(slopes).map(|(index, slope)| (slope, vec![index])).chain([(offset, vec![])]).collect()
    });
    let tally = run(cases(bound.boxed(), index.boxed(), 1), &[[1 << 20, 0, 0, 0]]);
    assert!(
        tally.without_conflict > 1000 && tally.proved_independent * 100 >= tally.without_conflict * 95,
        "{tally:?}"
    );
}

#[test]
fn symbolic_nests_and_their_predicates_are_sound() {
    let bound = (0..SYMBOLS + 1, -1..2i64).prop_map(|(symbol, offset)| vec![(1, vec![symbol]), (offset, vec![])]);
    let sizes = prop::sample::select(vec![vec![], vec![], vec![0], vec![1], vec![0, 1], vec![SYMBOLS]]);
    let term = (prop_oneof![4 => Just(1), 1 => -2..3i64], sizes, SYMBOLS..SYMBOLS + 4);
    let term = term.prop_map(|(coefficient, sizes, index)| (coefficient, [sizes, vec![index]].concat()));
    let rows = (-1..2i64, 0..SYMBOLS, -1..2i64, 0..3i64).prop_map(|(row, size, column, padding)| {
        vec![
            (1, vec![size, SYMBOLS]),
            (padding / 2, vec![SYMBOLS]),
            (row, vec![size]),
            (1, vec![SYMBOLS + 1]),
            (column, vec![]),
        ]
    });
    let index = prop_oneof![prop::collection::vec(term, 1..4), rows];
    let sizes = [[-1, 3], [0, 2], [1, 1], [2, 4], [3, 3], [4, 2], [3, -2], [4, 0], [4, 5]];
    let runs: Vec<[i64; 4]> =
        sizes.iter().flat_map(|&[n, m]| [-40, 3, 16, 4096].map(|gap| [1 << 20, (1 << 20) + gap, n, m])).collect();
    let tally = run(cases(bound.boxed(), index.boxed(), 2), &runs);
    assert!(
        tally.proved_independent > 200 && tally.narrowed_at_run_time > 200 && tally.independent_at_run_time > 2000,
        "{tally:?}"
    );
}

#[test]
fn a_stride_that_wraps_around_the_address_space_proves_nothing() {
    let access = AccessSpec { base: 0, index: vec![(1 << 61, vec![SYMBOLS])], scale: 4, ty: Type::I32, outside: 0 };
    let loops = vec![LoopSpec { lower: vec![(0, vec![])], upper: vec![(4, vec![])], step: 1 }];
    let case = Case {
        form: Form::Region,
        index_type: Type::I64,
        flags: Flags::NONE,
        loops,
        accesses: [access.clone(), access],
    };
    let func = case.function();
    let (dominators, symbols) = (Dominators::new(&func), SymbolTable::default());
    let loops = Loops::new(&func, &dominators);
    let scev = Scev::new(&func, &loops, &dominators, loops.iter().next().unwrap());
    assert!(admits(&Nest::new(&scev, &symbols).unwrap().dependence([0, 0]).unwrap().relation, &[2]));
}
