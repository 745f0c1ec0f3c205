//! The verdicts on random schedules of small random nests, against an enumeration of all their iterations.

use super::recipe::{Recipe, Tile, jam_source};
use super::{Kind, Node, legality};
use crate::analysis::dependence::system::{Linear, Solver};
use crate::loops::site::Site;
use crate::nests::model::Model;
use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{Access, Builder, Function, Opcode, Signature, SymbolTable, Type, Value};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustc_hash::FxHashMap;

const DEPTH: usize = 3;
/// The elements in a row. No subscript reaches into the next.
const PITCH: i64 = 64;

/// A constant, and the coefficients of the size `n` and of the counters.
type Form = (i64, [i64; DEPTH + 1]);

/// A load and then a store, each with a row and a column.
type Statement = [[Form; 2]; 2];

#[derive(Clone, Debug)]
struct LoopSpec {
    lower: Form,
    upper: Form,
    /// The statements before and after the next loop. The innermost loop has just the first.
    around: [Option<Statement>; 2],
}

/// One run of a statement: its number, and the iteration of each loop around it.
type Run = (usize, Vec<i64>);

fn evaluate((constant, coefficients): &Form, values: &[i64]) -> i64 {
    constant + coefficients.iter().zip(values).map(|(coefficient, value)| coefficient * value).sum::<i64>()
}

fn build_form(build: &mut Builder<'_>, (constant, coefficients): &Form, values: &[Value]) -> Value {
    let constant = build.int(Type::I64, *constant);
    coefficients.iter().zip(values).fold(constant, |sum, (&coefficient, &value)| {
        let term = build.binary_int(Opcode::Mul, value, coefficient);
        build.binary(Opcode::Add, sum, term)
    })
}

fn build_loops(build: &mut Builder<'_>, loops: &[LoopSpec], array: Value, values: &[Value]) {
    let Some((spec, inner)) = loops.split_first() else { return };
    let [lower, upper] = [&spec.lower, &spec.upper].map(|bound| build_form(build, bound, values));
    let range = [build.int(Type::I64, 0), build.binary(Opcode::Sub, upper, lower), build.int(Type::I64, 1)];
    build.for_loop(range, &[], |build, index, _| {
        let scaled = build.binary_int(Opcode::Mul, index, 1);
        let values = [values, &[build.binary(Opcode::Add, lower, scaled)]].concat();
        for (position, statement) in spec.around.iter().enumerate() {
            build_loops(build, if position == 1 { inner } else { &[] }, array, &values);
            let Some(statement) = statement else { continue };
            let [from, to] = statement.each_ref().map(|subscripts| {
                let [row, column] = subscripts.each_ref().map(|form| build_form(build, form, &values));
                let row = build.ptradd(array, row, 4 * PITCH);
                build.ptradd(row, column, 4)
            });
            let value = build.load(Type::I32, from, Access::aligned(4));
            build.store(value, to, Access::aligned(4));
        }
        Vec::new()
    });
}

/// The runs in the source's order, each with the element that it reads and the one that it writes.
fn enumerate(loops: &[LoopSpec], first: usize, values: &[i64], iterations: &[i64], runs: &mut Vec<(Run, [i64; 2])>) {
    let Some((spec, inner)) = loops.split_first() else { return };
    let before = usize::from(spec.around[0].is_some());
    let inside = inner.iter().flat_map(|spec| spec.around.iter().flatten()).count();
    for (iteration, counter) in (0..).zip(evaluate(&spec.lower, values)..evaluate(&spec.upper, values)) {
        let (values, iterations) = ([values, &[counter]].concat(), [iterations, &[iteration]].concat());
        let run = |statement: &Statement, number: usize| {
            let element = |[row, column]: &[Form; 2]| evaluate(row, &values) * PITCH + evaluate(column, &values);
            ((number, iterations.clone()), statement.each_ref().map(element))
        };
        runs.extend(spec.around[0].as_ref().map(|statement| run(statement, first)));
        enumerate(inner, first + before, &values, &iterations, runs);
        runs.extend(spec.around[1].as_ref().map(|statement| run(statement, first + before + inside)));
    }
}

fn execute(model: &Model, nodes: &[Node], point: &mut Vec<i64>, runs: &mut Vec<Run>) {
    for node in nodes {
        match node {
            Node::Run(instance) => {
                let mut counters = point.clone();
                instance.counters.iter().enumerate().for_each(|(depth, counter)| counters[depth] = counter.at(point));
                let loops = model.statements[instance.statement].loops.iter();
                runs.push((
                    instance.statement,
                    loops.map(|&lp| model.space.loops[lp].bounds[0].at(&counters)).collect(),
                ));
            }
            Node::Loop(level) => {
                let mut parts = vec![(level, level.range(point))];
                if let Kind::Strips(strips) = &level.kind {
                    let first = strips.origin.at(point) + strips.factor * parts[0].1.1.max(0);
                    parts.push((&strips.rest, (first, strips.rest.range(point).1)));
                }
                for (level, (first, end)) in parts {
                    for value in first..end {
                        point[level.variable] = value;
                        execute(model, &level.body, point, runs);
                    }
                }
            }
        }
    }
}

/// Whether `scheduled`, which must have the same runs, keeps the order of every two that conflict.
fn keeps_order(source: &[(Run, [i64; 2])], scheduled: &[Run]) -> bool {
    let times: FxHashMap<&Run, usize> = scheduled.iter().zip(0..).collect();
    assert_eq!((scheduled.len(), times.len()), (source.len(), source.len()), "a run is lost or repeated");
    let timed: Vec<(usize, [i64; 2])> = source.iter().map(|(run, elements)| (times[run], *elements)).collect();
    timed.iter().enumerate().all(|(position, &(earlier, [read, written]))| {
        let conflicts = |other: &[i64; 2]| other.contains(&written) || other[1] == read;
        timed[position + 1..].iter().all(|(later, elements)| *later > earlier || !conflicts(elements))
    })
}

fn nests(is_symbolic: bool) -> impl Strategy<Value = Vec<LoopSpec>> {
    let counter = |depth: usize| {
        let mut coefficients = [0; DEPTH + 1];
        coefficients[depth + 1] = 1;
        coefficients
    };
    let slopes = prop_oneof![
        8 => (0..DEPTH).prop_map(counter),
        1 => prop::array::uniform3(-1..3i64).prop_map(|[i, j, k]| [0, i, j, k]),
    ];
    let subscript = (prop_oneof![3 => Just(16), 2 => 15..18i64], slopes);
    let statement = prop::array::uniform2(prop::array::uniform2(subscript));
    let statement = (statement, any::<bool>()).prop_map(|([mut read, written], is_near)| {
        read.iter_mut().zip(&written).filter(|_| is_near).for_each(|(read, written)| read.1 = written.1);
        [read, written]
    });
    let size = move |extent: i64| if is_symbolic { (extent % 2, [1, 0, 0, 0]) } else { (extent, [0; DEPTH + 1]) };
    let lower = prop_oneof![3 => (0..2i64).prop_map(|first| (first, [0; DEPTH + 1])), 1 => (0..2i64, (0..2usize).prop_map(counter))];
    let upper = prop_oneof![3 => (3..7i64).prop_map(size), 1 => (0..2i64, (0..2usize).prop_map(counter))];
    let optional = || prop::option::weighted(0.2, statement.clone());
    let spec = (lower, upper, optional(), optional()).prop_map(|(lower, upper, before, after)| LoopSpec {
        lower,
        upper,
        around: [before, after],
    });
    (prop::collection::vec(spec, 2..=DEPTH), statement.clone(), 3..7i64).prop_map(
        move |(mut loops, innermost, extent)| {
            loops[0].upper = size(extent);
            loops.last_mut().unwrap().around = [Some(innermost), None];
            loops
        },
    )
}

fn recipes() -> impl Strategy<Value = Recipe> {
    fn few<T: Strategy>(moves: T, most: usize) -> impl Strategy<Value = Vec<T::Value>> {
        (prop::collection::vec(moves, 1..=most), 0..5)
            .prop_map(|(moves, roll)| if roll < 2 { moves } else { Vec::new() })
    }
    let by_outer = || (1..DEPTH, 1..3i64).prop_map(|(source, slope)| (source, &Linear::variable(source - 1) * slope));
    let tile =
        (0..DEPTH, 2..4i64, 0..DEPTH).prop_map(|(source, size, top)| Tile { source, size, top: top.min(source) });
    (few(by_outer(), 1), few(by_outer(), 2), few(tile, 3), few(0..DEPTH, 2), few((0..DEPTH - 1, 2..4i64), 2))
        .prop_map(|(splits, skews, tiles, sinks, jams)| Recipe { splits, skews, tiles, sinks, jams })
}

/// How many schedules were accepted, how many refused, and how many of those had kept the order at every size.
fn check(is_symbolic: bool, sizes: &[i64]) -> [u32; 3] {
    let (mut runner, mut tally) = (TestRunner::deterministic(), [0; 3]);
    let (nests, recipes, solver) = (nests(is_symbolic), recipes(), Solver::new(u64::MAX));
    for _ in 0..100 {
        let specs = nests.new_tree(&mut runner).unwrap().current();
        let mut func = Function::new("nest".into(), Signature::new(&[Type::PTR, Type::I64], &[]));
        let (entry, params) = (func.entry(), func.params().to_vec());
        let mut build = Builder::at_end(&mut func, entry);
        build_loops(&mut build, &specs, params[0], &params[1..]);
        build.ret(&[]);
        let dominators = Dominators::new(&func);
        let loops = Loops::new(&func, &dominators);
        let frequencies = Frequencies::new(&func, &dominators, &loops);
        let site = Site::new(loops.iter().next().unwrap(), &loops, &dominators, &frequencies, &[]);
        let model = Model::new(&func, site, &SymbolTable::default(), &solver).unwrap();
        // At any other size the guard fails, and the source's order runs.
        let passes = |&size: &i64| model.space.context.iter().all(|row| row.at(&vec![size; model.space.width()]) >= 0);
        let sizes: Vec<i64> = sizes.iter().copied().filter(passes).collect();
        for _ in (0..6).filter(|_| !sizes.is_empty()) {
            let recipe = recipes.new_tree(&mut runner).unwrap().current();
            let mut stage = recipe.order(&model, &solver);
            let mut jams = recipe.jams.iter();
            while let Some(nodes) = stage.take() {
                let is_right = sizes.iter().fold(true, |is_right, &size| {
                    let (mut source, mut scheduled) = (Vec::new(), Vec::new());
                    let mut point = vec![size; model.space.variables()];
                    enumerate(&specs, 0, &[size], &[], &mut source);
                    execute(&model, &nodes, &mut point, &mut scheduled);
                    keeps_order(&source, &scheduled) && is_right
                });
                if legality::keeps_dependences(&model, &nodes, &solver) {
                    assert!(is_right, "{recipe:?} reverses a dependence of {specs:?}");
                    tally[0] += 1;
                    stage = jams.next().and_then(|&jam| jam_source(&model, nodes, jam, &solver));
                } else {
                    tally[1] += 1;
                    tally[2] += u32::from(is_right);
                }
            }
        }
    }
    tally
}

#[test]
fn with_constant_bounds_a_schedule_is_accepted_exactly_if_it_keeps_every_dependence() {
    let [accepted, refused, needlessly] = check(false, &[0]);
    assert!(accepted > 300 && refused > 50 && needlessly == 0, "{accepted} {refused} {needlessly}");
}

#[test]
fn with_symbolic_bounds_an_accepted_schedule_keeps_every_dependence_at_each_size() {
    let [accepted, refused, needlessly] = check(true, &[1, 2, 3, 6]);
    assert!(accepted > 300 && refused > 50 && needlessly * 5 < refused, "{accepted} {refused} {needlessly}");
}
