//! The programs of `tests/language` must print the same from hcc as from another compiler.

use super::{HCC, HOPT, Project, succeeds};
use std::path::Path;

struct Case {
    project: Project,
    /// The source, and the options that it asks for.
    arguments: String,
    expected: String,
}

impl Case {
    fn new(name: &str) -> Self {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/language");
        let file = format!("{}.c", name.replace('_', "-"));
        let [source, header] = [&file, "show.h"].map(|name| std::fs::read_to_string(directory.join(name)).unwrap());
        let directive = |key| source.lines().find_map(|line| line.strip_prefix(key));
        let arguments = format!("-w {file} {} -lm", directive("// flags: ").unwrap_or(""));
        let reference = if directive("// reference: ") == Some("clang") { "clang-22" } else { "gcc" };
        let project = Project::new(&[(&file, &source), ("show.h", &header)]);
        succeeds(&mut project.command(reference, &arguments));
        Self { expected: project.run("a.out"), project, arguments }
    }

    #[track_caller]
    fn check(&self, printed: &str, build: &str) {
        for (printed, expected) in printed.lines().zip(self.expected.lines()) {
            assert_eq!(printed, expected, "built with {build}");
        }
        assert_eq!(printed, self.expected, "built with {build}");
    }

    fn check_native(&self) {
        for (clang, options) in [("clang-19", "-O0"), ("clang-22", "-O2 -g"), ("clang-19", "-O3 -march=native -fPIC")] {
            let mut hcc = self.project.command(HCC, &format!("{options} --verify-each {}", self.arguments));
            succeeds(hcc.env("HCC_CLANG", clang));
            self.check(&self.project.run("a.out"), &format!("{options} and {clang}"));
        }
    }

    /// What LLVM has optimized goes through the importer and the exporter alone, and back to LLVM.
    fn check_round_trip(&self) {
        let run = |program, arguments: &str| succeeds(&mut self.project.command(program, arguments));
        run("clang-22", &format!("-O1 -g -S -emit-llvm -o in.ll {}", self.arguments));
        run(HOPT, "in.ll --emit=llvm -o out.ll");
        run("opt-22", "-passes=verify -disable-output out.ll");
        run("clang-22", "-w out.ll -lm -latomic");
        self.check(&self.project.run("a.out"), "LLVM, after a round trip");
    }
}

macro_rules! programs {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            let case = Case::new(stringify!($name));
            case.check_native();
            case.check_round_trip();
        }
    )*};
}

programs!(assembly bit_fields bit_precise calls control environment extensions floats integers intrinsics old_style symbols threads vectors vector_loops retyped_memory);

#[test]
fn lli_runs_what_hcc_has_optimized() {
    for name in ["bit_fields", "calls", "control"] {
        let case = Case::new(name);
        case.project.hcc(&format!("-O3 -g --emit=llvm -o out.ll {}", case.arguments));
        succeeds(&mut case.project.command("opt-22", "-passes=verify -disable-output out.ll"));
        case.check(&succeeds(&mut case.project.command("lli-22", "-O0 out.ll")), "lli");
    }
}
