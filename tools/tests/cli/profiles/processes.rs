//! Profiles that native programs write.

use super::{HCC, Shown, nonzero, programs};
use crate::sandbox::Sandbox;
use serde_json::json;
use std::fs;
use std::os::unix::process::ExitStatusExt;

fn built(options: &str) -> Sandbox {
    let sandbox = programs();
    sandbox.tool(HCC, &format!("-O2 -fprofile-generate=counts -o program {options}")).success();
    sandbox
}

/// Runs the program, checks its exit status, and returns its messages.
#[track_caller]
fn run(sandbox: &Sandbox, arguments: &str, status: i32) -> String {
    sandbox.tool("./program", arguments).messages(status)
}

#[track_caller]
fn trained(options: &str, arguments: &str, status: i32) -> Shown {
    let sandbox = built(options);
    assert_eq!(run(&sandbox, arguments, status), "");
    Shown::of(&sandbox, "counts")
}

fn only_profile(sandbox: &Sandbox) -> std::path::PathBuf {
    let files: Vec<_> = fs::read_dir(sandbox.path("counts")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 1, "{files:?}");
    files[0].clone()
}

#[test]
fn exit_abandons_one_entry_and_loses_no_edge() {
    let shown = trained("exit.c", "", 3);
    assert_eq!(shown.counts("scan"), [(2, 1), (5, 1)]);
    let scan = &shown.function("scan")["loops"][0];
    assert_eq!([&scan["entries"], &scan["iterations"], &shown.function("check")["entries"]], [3, 14, 15]);
    assert_eq!(shown.counts("work"), [(1, 1), (2, 1), (3, 1)], "exit handlers, constructors and destructors count");
}

#[test]
fn longjmp_abandons_entries_and_loses_no_edge() {
    let shown = trained("longjmp.c", "", 0);
    assert_eq!(shown.counts("scan"), [(2, 3)]);
    let scan = &shown.function("scan")["loops"][0];
    assert_eq!([&scan["entries"], &scan["iterations"]], [6, 18]);
    let edges = shown.function("main")["blocks"][0]["edges"].as_array().unwrap();
    let mut taken: Vec<_> = edges.iter().map(|edge| edge["count"].as_u64().unwrap()).collect();
    taken.sort_unstable();
    assert_eq!(taken, [1, 3], "setjmp returns four times");
}

#[test]
fn each_activation_has_its_own_count() {
    assert_eq!(trained("recursion.c", "", 0).counts("visit"), [(0, 24), (1, 24), (2, 12), (3, 4), (4, 1)]);
}

#[test]
fn work_before_a_fork_counts_once() {
    let shown = trained("fork.c", "1", 0);
    assert_eq!(shown.counts("work"), [(1, 1), (2, 1), (3, 1)]);
    assert_eq!(shown.function("main")["entries"], 1);
}

#[test]
fn twenty_processes_that_end_at_once_add_up() {
    assert_eq!(trained("fork.c", "20", 0).counts("work"), [(1, 1), (2, 20), (3, 1)]);
}

#[test]
fn atomic_counters_are_exact_under_threads() {
    let shown = trained("-pthread -fprofile-update=atomic threads.c", "", 0);
    assert_eq!(shown.counts("fill"), [(3, 800_000)]);
    let fill = shown.function("fill");
    assert_eq!(
        [&fill["entries"], &fill["loops"][0]["iterations"], &fill["values"][0]["total"]],
        [800_000, 2_400_000, 800_000]
    );
    assert_eq!(fill["values"][0]["common"], json!([{"value": 1, "count": 400_000}, {"value": 2, "count": 400_000}]));
}

#[test]
fn runs_add_up_wherever_the_program_is_loaded() {
    for placement in ["-fPIE -pie", "-no-pie", "-static"] {
        let sandbox = built(&format!("{placement} by-hand.c"));
        (0..3).for_each(|_| drop(run(&sandbox, "", 0)));
        let shown = Shown::of(&sandbox, "counts");
        assert_eq!(shown.counts("work"), [(0, 3), (1, 6), (6, 3), (15, 3)]);
        assert_eq!(
            shown.function("strided")["values"][1]["common"],
            json!([{"value": 8, "count": 9}, {"value": 20, "count": 3}])
        );
    }
}

#[test]
fn the_profile_does_not_follow_the_working_directory() {
    let sandbox = built("hazards.c");
    fs::create_dir_all(sandbox.path("elsewhere/elsewhere")).unwrap();
    run(&sandbox, "chdir", 0);
    assert!(
        sandbox.command("../program", &["chdir"]).current_dir(sandbox.path("elsewhere")).status().unwrap().success()
    );
    assert_eq!(Shown::of(&sandbox, "counts").counts("work"), [(4, 2)]);
}

#[test]
fn a_shared_library_saves_its_own_counts() {
    let sandbox = programs();
    sandbox.tool(HCC, "-O2 -fprofile-generate=counts -fPIC -shared -o libwork.so library.c").success();
    sandbox.tool(HCC, "-O2 -fprofile-generate=counts -o program linked.c ./libwork.so").success();
    run(&sandbox, "", 7);
    let shown = Shown::of(&sandbox, "counts");
    let statics = shown.0.iter().filter(|function| function["name"] == "work");
    assert_eq!(
        statics.map(|function| nonzero(&function["loops"][0]["linear"])).collect::<Vec<_>>(),
        [[(5, 1)], [(2, 1)]]
    );
}

#[test]
fn a_library_saves_its_counts_when_it_is_closed() {
    let sandbox = programs();
    sandbox.tool(HCC, "-O2 -fprofile-generate=counts -fPIC -shared -o libwork.so library.c").success();
    sandbox.tool(HCC, "-o program dlclose.c -ldl").success();
    run(&sandbox, "./libwork.so", 0);
    assert_eq!(Shown::of(&sandbox, "counts").counts("work"), [(1, 1), (2, 1)]);
}

#[test]
fn a_kill_or_a_full_disk_during_the_write_leaves_the_earlier_profile() {
    let sandbox = built("hazards.c");
    run(&sandbox, "", 0);
    let file = only_profile(&sandbox);
    let earlier = fs::read(&file).unwrap();

    let status = sandbox.command("./program", &["killed"]).status().unwrap();
    assert_eq!(status.signal(), Some(libc::SIGXFSZ));
    assert_eq!(Shown::of(&sandbox, "counts").counts("work"), [(4, 1)]);
    assert!(run(&sandbox, "full", 0).contains("File too large"));
    assert_eq!(fs::read(&file).unwrap(), earlier);

    run(&sandbox, "", 0);
    assert_eq!(only_profile(&sandbox), file);
    assert_eq!(Shown::of(&sandbox, "counts").counts("work"), [(4, 2)]);
}

/// Permissions do not stop root, but a file in the place of a directory does.
#[test]
fn an_unwritable_directory_gets_one_warning() {
    let sandbox = programs();
    sandbox.tool(HCC, "-O2 -fprofile-generate=work.h/counts -o program linked.c library.c").success();
    let warning = run(&sandbox, "", 7);
    assert_eq!(warning.lines().count(), 1, "{warning}");
    assert!(
        warning.contains("cannot write the profile")
            && warning.contains("work.h/counts")
            && warning.contains("Not a directory"),
        "{warning}"
    );
}

#[test]
fn missing_directories_are_created() {
    let sandbox = programs();
    sandbox.tool(HCC, "-fprofile-generate=a/b%s/../c -o program hazards.c").success();
    run(&sandbox, "", 0);
    assert_eq!(Shown::of(&sandbox, "a/c").counts("work"), [(4, 1)]);
}

#[test]
fn a_corrupt_file_or_one_of_an_earlier_build_is_replaced() {
    let sandbox = built("hazards.c");
    run(&sandbox, "", 0);
    let file = only_profile(&sandbox);
    let mut bytes = fs::read(&file).unwrap();
    *bytes.iter_mut().nth_back(20).unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();
    assert!(run(&sandbox, "", 0).contains("replacing the corrupt profile"));
    assert_eq!(Shown::of(&sandbox, "counts").counts("work"), [(4, 1)]);

    sandbox.tool(HCC, "-fprofile-generate=counts --param profile-histogram-size-lin=8 -o program hazards.c").success();
    assert_eq!(run(&sandbox, "", 0), "");
    assert_eq!(Shown::of(&sandbox, "counts").function("work")["loops"][0]["linear"], json!([0, 0, 0, 0, 1, 0, 0, 0]));
}
