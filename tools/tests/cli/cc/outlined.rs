//! Loops that run on several threads, and loops that tune themselves.

use super::{HCC, Project, messages, succeeds};
use crate::sandbox::HRUN;

#[test]
fn long_loops_use_the_threads_that_they_are_allowed() {
    let project = Project::new(&[("a.c", include_str!("programs/threaded.c"))]);
    project.hcc("-O0 a.c -o serial");
    project.hcc("-O2 -ftree-parallelize-loops=3 a.c -o threaded");
    for (size, allowed, used) in [("300000", "8", "3"), ("300000", "2", "2"), ("300000", "1", "1"), ("900", "8", "1")] {
        let run = |program| succeeds(project.command(project.path(program), size).env("OMP_NUM_THREADS", allowed));
        let (serial, threaded) = (run("serial"), run("threaded"));
        let expected: Vec<&str> = serial.lines().take(2).chain([used]).collect();
        assert_eq!(threaded.lines().collect::<Vec<_>>(), expected, "{size} elements, OMP_NUM_THREADS={allowed}");
    }
    assert!(messages(&mut project.command(HCC, "-ftree-parallelize-loops=many a.c"), 2).contains("number of threads"));
}

#[test]
fn both_engines_run_outlined_loops() {
    let source = "int a[5000]; int main(int n, char **v) { int s = 0;\n\
        for (int i = 0; i < 4000 + n; i++) a[i] = i * i, s += a[i] & 5;\n return s % 251; }";
    let project = Project::new(&[("a.c", source)]);
    let expected = (0..4001).map(|i| (i * i) & 5).sum::<i32>() % 251;
    project.hcc("-O2 -ftree-parallelize-loops=2 -floop-tune --param min-parallel-work=0 --param tune-trial-ns=100 --emit=hir a.c");
    assert!(["@GOMP_parallel", "@__hopt_tuned_run"].iter().all(|name| project.read("a.hir").contains(name)));
    for engine in ["interp", "jit"] {
        messages(&mut project.command(HRUN, &format!("--engine={engine} a.hir")), expected);
    }
}

#[test]
fn tuned_loops_agree_and_their_choices_feed_the_next_build() {
    let project =
        Project::new(&[("a.c", include_str!("programs/tuned.c")), ("tuned.h", include_str!("programs/tuned.h"))]);
    project.hcc("-O0 -w a.c -o plain -pthread");
    let expected = project.run("plain");
    let build = |options: &str| {
        messages(
            &mut project.command(HCC, &format!("-O2 -Wall -Werror -fopt-info --verify-each a.c -pthread {options}")),
            0,
        )
    };
    assert_eq!(build("--param tune-trial-ns=200 -o tuned").matches("tunes itself").count(), 5);
    let saving = |file: &str| {
        let mut command = project.command(project.path("tuned"), "");
        command.env("HOPT_TUNING_OUT", file);
        command
    };
    assert_eq!(succeeds(&mut saving("saved")), expected);
    assert!(project.read("saved").contains("hopt-tuning 1\nloop tuned.h:5:"), "{}", project.read("saved"));
    assert!(messages(&mut saving("missing/saved"), 0).contains("cannot write the tuning file missing/saved"));

    let more = "loop a.c:16:3 scalar\nloop a.c:23:3 default\nloop a.c:33:3 branches\nloop a.c:44:3 default\n";
    std::fs::write(project.path("saved"), project.read("saved") + more).unwrap();
    assert_eq!(build("-ftuning=saved -o final").matches("which an earlier run chose").count(), 5);
    assert_eq!(project.run("final"), expected);
    let holds_trials =
        |program| std::fs::read(project.path(program)).unwrap().windows(11).any(|bytes| bytes == b"HOPT_TUNING");
    assert!(holds_trials("tuned") && !holds_trials("final"));
}

#[test]
fn a_pragma_in_a_header_is_found_and_checked() {
    let project = Project::new(&[("a.c", "#include <a.h>\n"), ("include/a.h", "int x;\n#pragma SPLITLOOP none\n")]);
    let said = messages(&mut project.command(HCC, "-O2 -c -Iinclude a.c"), 1);
    assert!(said.contains("a.h:2") && said.contains("number of chunks"), "{said}");
}
