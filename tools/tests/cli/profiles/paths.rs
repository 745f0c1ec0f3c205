//! Path profiles and whole-program paths of native programs.

use super::{HCC, HPROF, programs};
use crate::sandbox::Sandbox;
use hopt_ir::profile::{FunctionProfile, Profile};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Builds with `options`, and runs once with each of `inputs`.
fn trained(sandbox: &Sandbox, options: &str, inputs: &[&str]) -> Profile {
    _ = std::fs::remove_dir_all(sandbox.path("counts"));
    sandbox.tool(HCC, &format!("-O2 -fprofile-generate=counts -o program {options}")).success();
    inputs.iter().for_each(|input| assert_eq!(sandbox.tool("./program", input).stderr, ""));
    hopt::profile::load(&sandbox.path("counts")).unwrap()
}

fn edges(profile: &Profile) -> Vec<(u64, Vec<u64>)> {
    let counts = |function: &FunctionProfile| {
        function.blocks.iter().flat_map(|block| &block.edges).map(|edge| edge.count).collect()
    };
    profile.functions.iter().map(|function| (function.entries, counts(function))).collect()
}

/// The paths of `route` in survey.c, spelled by the letters that their lines store.
fn routes(profile: &Profile) -> Vec<(String, u64)> {
    let route = profile.functions.iter().find(|function| function.name.as_str() == "route").unwrap();
    let letters = BTreeMap::from([(5, 'A'), (6, 'B'), (10, 'C'), (12, 'D'), (14, 'E'), (15, 'F')]);
    let spell = |lines: Vec<u32>| lines.iter().filter_map(|line| letters.get(line)).collect();
    let paths: BTreeMap<String, u64> =
        route.executed_paths().map(|(_, path, count)| (spell(path.lines(route)), count)).collect();
    paths.into_iter().collect()
}

#[test]
fn two_path_profiles_with_one_edge_profile_are_told_apart() {
    let sandbox = programs();
    let [first, second] = ["", "second"].map(|input| trained(&sandbox, "-fprofile-paths survey.c", &[input]));
    assert_eq!(edges(&first)[0], edges(&second)[0]);
    let owned = |paths: [(&str, u64); 4]| paths.map(|(path, count)| (path.to_owned(), count));
    assert_eq!(routes(&first), owned([("ABCDEF", 100), ("ABDF", 20), ("ACDEF", 60), ("ACDF", 90)]));
    assert_eq!(routes(&second), owned([("ABCDEF", 100), ("ABDEF", 20), ("ACDEF", 40), ("ACDF", 110)]));
}

#[test]
fn hash_tables_add_up_as_arrays_do() {
    let sandbox = programs();
    let [array, table] = ["", "--param profile-paths-array=0"]
        .map(|option| trained(&sandbox, &format!("-fprofile-paths {option} survey.c"), &["", "second"]));
    assert_eq!((routes(&array).len(), routes(&array), edges(&array)), (5, routes(&table), edges(&table)));
}

#[test]
fn edges_stay_exact_across_exit_longjmp_and_fork() {
    let sandbox = programs();
    for program in ["exit.c", "longjmp.c", "fork.c"] {
        let [plain, paths] =
            ["", "-fprofile-paths"].map(|option| trained(&sandbox, &format!("{option} {program}"), &[""]));
        assert_eq!(edges(&plain), edges(&paths), "{program}");
    }
}

#[test]
fn hot_subpaths_cross_calls_and_files() {
    let sandbox = programs();
    sandbox.tool(HCC, "-O2 -fprofile-trace -o program callbacks.c callees.c").success();
    sandbox.tool(HPROF, "trace -o run.hprof ./program").success();
    let listed: Value =
        serde_json::from_str(&sandbox.tool(HPROF, "subpaths --json --top 100 run.hprof").success()).unwrap();
    let count = |functions: [&str; 2]| {
        let names = |subpath: &Value| {
            subpath["paths"].as_array().unwrap().iter().map(|path| path["function"].clone()).collect::<Vec<_>>()
        };
        listed["subpaths"]
            .as_array()
            .unwrap()
            .iter()
            .find(|subpath| names(subpath) == functions)
            .map(|subpath| &subpath["count"])
    };
    assert_eq!([count(["apply", "twice"]), count(["apply", "elsewhere"])], [Some(&json!(600)), Some(&json!(300))]);

    let profile = hopt::profile::load(&sandbox.path("run.hprof")).unwrap();
    let counted: u64 = profile.functions.iter().flat_map(FunctionProfile::executed_paths).map(|path| path.2).sum();
    assert_eq!((listed["paths"].as_u64(), profile.traces[0].expand().count() as u64), (Some(counted), counted));
    assert!(listed["symbols"].as_u64() < Some(100), "{listed}");
}

#[test]
fn a_missing_trace_is_explained() {
    let sandbox = programs();
    trained(&sandbox, "survey.c", &[""]);
    sandbox.tool(HPROF, "trace -o run.hprof ./program").failure(1, &["no whole trace", "-fprofile-trace"]);
    sandbox.tool(HPROF, "trace -o run.hprof ./absent").failure(1, &["absent"]);
    sandbox.tool(HPROF, "subpaths counts").failure(1, &["hprof trace"]);
    assert!(!sandbox.path("run.hprof").exists());
}
