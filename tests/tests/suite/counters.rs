//! What the counters of generated programs say, against the blocks that the interpreter runs.

use hopt_interp::Interpreter;
use hopt_ir::analysis::Dominators;
use hopt_ir::profile::{FunctionProfile, PathNumbering, Profile, Trips};
use hopt_ir::{Attr, Builder, InsertPoint, Module, Opcode, Type};
use hopt_passes::paths::Sequitur;
use hopt_passes::{OptLevel, Pipeline, PipelineOptions, Settings, profile};
use hopt_tests::differential::Search;
use std::collections::BTreeMap;

const SEEDS: std::ops::Range<u64> = 0..30;

fn after(module: &Module, passes: &str) -> Module {
    let mut module = module.clone();
    Pipeline::parse(passes).unwrap().run(&mut module, &Settings::default()).unwrap();
    hopt_ir::verify(&module).unwrap();
    module
}

/// The words that a run traces, and its profile if it has counters.
fn run(module: &Module) -> (Vec<u64>, Profile) {
    let mut words = Vec::new();
    let mut interpreter = Interpreter::new(module).trace(|word| words.push(word));
    interpreter.run_main(&["case"]).unwrap();
    let counts = profile::recorded(module, |name| interpreter.variable(name).map(<[u8]>::to_vec)).unwrap_or_default();
    drop(interpreter);
    (words, counts)
}

fn for_each_program(check: impl Fn(u64, &Module) + Sync) {
    Search::for_each_seed(SEEDS, |seed| {
        let module = Search::default().case_of(seed).unwrap().module;
        check(seed, &if seed % 2 == 0 { after(&module, &Pipeline::preparation().to_string()) } else { module });
    });
}

/// Each block that a run enters, by the numbers of its function and itself. No counter plays a part in this.
fn blocks_run(module: &Module) -> Vec<(usize, u32)> {
    let mut module = after(module, "lower-regions");
    // Attaching gives a function the shape that profiles describe.
    profile::attach(&mut module, &Profile::default());
    for (function, func) in (0..).zip(module.functions.values_mut()) {
        for (number, block) in (0..).zip(Dominators::new(func).reverse_postorder().to_vec()) {
            let word = func.int(Type::I64, function << 32 | number);
            let start: InsertPoint = func.after_phis(block);
            Builder::at(func, start).op(Opcode::ProfTrace, Attr::None, &[word], &[]);
        }
    }
    run(&module).0.into_iter().map(|word| ((word >> 32) as usize, word as u32)).collect()
}

/// The blocks of each path that ran, with its count. Two edges to one block make two paths with the same blocks.
type PathCounts = BTreeMap<(usize, Vec<u32>), u64>;

/// Cuts a run into paths, by their definition and without their numbers. They must end at all calls.
fn cut(blocks: &[(usize, u32)], functions: &[FunctionProfile]) -> Vec<(usize, Vec<u32>)> {
    let mut paths: Vec<(usize, Vec<u32>)> = Vec::new();
    for &(function, block) in blocks {
        let goes_on = |last: u32| last < block && !functions[function].blocks[last as usize].is_last_of_path();
        match paths.last_mut() {
            Some((current, path)) if *current == function && goes_on(path[path.len() - 1]) => path.push(block),
            _ => paths.push((function, vec![block])),
        }
    }
    paths
}

fn path_counts(profile: &Profile) -> PathCounts {
    let mut counts = PathCounts::new();
    for (number, function) in profile.functions.iter().enumerate() {
        assert_eq!(function.paths.as_ref().unwrap().lost, 0);
        function
            .executed_paths()
            .for_each(|(_, path, count)| *counts.entry((number, path.blocks)).or_default() += count);
    }
    counts
}

fn edge_counts(profile: &Profile) -> Vec<(u64, Vec<u64>)> {
    let edges = |function: &FunctionProfile| {
        function.blocks.iter().flat_map(|block| &block.edges).map(|edge| edge.count).collect()
    };
    profile.functions.iter().map(|function| (function.entries, edges(function))).collect()
}

#[test]
fn paths_and_their_grammar_are_the_trace_of_the_interpreter() {
    for_each_program(|seed, module| {
        let limits = ["", ",profile-paths-array=0", ",profile-paths-max=3"][seed as usize % 3];
        let (words, counted) = run(&after(module, &format!("instr{{profile-trace{limits}}}")));
        let expected = cut(&blocks_run(module), &counted.functions);
        let mut counts = PathCounts::new();
        expected.iter().for_each(|path| *counts.entry(path.clone()).or_default() += 1);
        assert_eq!(path_counts(&counted), counts, "seed {seed}");

        let mut sequitur = Sequitur::default();
        words.into_iter().for_each(|word| sequitur.push(word));
        let numberings: Vec<_> = counted
            .functions
            .iter()
            .map(|function| (function.trace_base(), PathNumbering::new(function).unwrap()))
            .collect();
        let decode = |word: u64| {
            let mut numberings = numberings.iter().enumerate();
            numberings
                .find_map(|(number, (base, paths))| Some((number, paths.decode(word.wrapping_sub(*base))?.blocks)))
        };
        assert!(sequitur.grammar().expand().map(decode).eq(expected.into_iter().map(Some)), "seed {seed}");
    });
}

#[test]
fn edges_that_follow_from_paths_are_the_edge_profile() {
    for_each_program(|seed, module| {
        let expected = edge_counts(&run(&after(module, "instr")).1);
        for passes in ["instr-paths", "instr-paths{profile-paths-array=0}"] {
            let mut counted = run(&after(module, passes)).1;
            assert_eq!(edge_counts(&counted), expected, "seed {seed}, {passes}");
            counted.functions.iter_mut().for_each(FunctionProfile::derive_edges_from_paths);
            assert_eq!(edge_counts(&counted), expected, "seed {seed}, {passes}");
        }
    });
}

#[test]
fn counters_in_registers_count_the_same() {
    let optimization = Pipeline::optimization(&PipelineOptions::new(OptLevel::O1));
    for_each_program(|seed, module| {
        let instrumented =
            after(module, ["instr", "instr-paths", "instr-paths{profile-paths-cross-calls}"][seed as usize % 3]);
        // Where a function was inlined, its first call goes unnoticed. A value that is poison may be any.
        let counts = |module: &Module| {
            let mut functions = run(module).1.functions;
            functions.iter_mut().for_each(|function| (function.first_run, function.sites) = (0, Vec::new()));
            functions
        };
        let expected = counts(&instrumented);
        for passes in ["promote-counters{max-counter-registers=16}", &optimization.to_string()] {
            assert!(counts(&after(&instrumented, passes)) == expected, "seed {seed}, {passes}");
        }
    });
}

#[test]
fn histograms_add_up_to_the_back_edges() {
    for_each_program(|seed, module| {
        let counted = run(&after(module, "instr{profile-known-loops,profile-histogram-size-lin=1024}")).1;
        for function in &counted.functions {
            for (lp, counts) in function.loops.iter().zip(function.loop_counts()) {
                let Trips::Counted(_, counters) = &lp.trips else { continue };
                if counters[..1024].iter().sum::<u64>() == counts.entries {
                    let iterations: u64 = (0..1024).zip(counters).map(|(count, entries)| count * entries).sum();
                    assert_eq!(iterations, counts.iterations, "seed {seed}, @{}", function.name);
                }
            }
        }
    });
}
