//! C programs print the same in the interpreter as they do natively.

use super::{HOPT, Project, succeeds};
use std::fs;
use std::path::{Path, PathBuf};

const HRUN: &str = env!("CARGO_BIN_EXE_hrun");

fn tests(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(name)
}

/// Clang, with the source and the options that it asks for.
fn clang(project: &Project, source: &Path, options: &str) {
    let text = fs::read_to_string(source).unwrap();
    let flags = text.lines().find_map(|line| line.strip_prefix("// flags: ")).unwrap_or("");
    succeeds(project.command("clang-22", &format!("-w {flags} {options}")).arg(source));
}

/// Checks what clang has parsed, and what hopt has optimized.
fn check(source: &Path, expected: &str) {
    let project = Project::new(&[]);
    clang(&project, source, "-O2 -Xclang -disable-llvm-passes -gline-tables-only -S -emit-llvm -o parsed.ll");
    succeeds(&mut project.command(HOPT, "-O3 --march=x86-64-v3 -o optimized.hir parsed.ll"));
    for module in ["parsed.ll", "optimized.hir"] {
        let printed = succeeds(&mut project.command(HRUN, &format!("--engine=interp {module} -- ref")));
        printed
            .lines()
            .zip(expected.lines())
            .for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{source:?}: {module}"));
        assert_eq!(printed, expected, "{source:?}: {module}");
    }
}

#[test]
fn hazards() {
    let mut sources: Vec<PathBuf> =
        fs::read_dir(tests("hazards")).unwrap().map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    let all = sources.len();
    sources.retain(|path| !fs::read_to_string(path).unwrap().contains("mmap("));
    assert_eq!(all - sources.len(), 3, "only the three that map memory run natively alone");
    for source in sources {
        check(&source, &fs::read_to_string(source.with_extension("expected")).unwrap());
    }
}

#[test]
fn the_language_and_the_library() {
    for name in ["library", "bit-fields", "calls", "old-style"] {
        let (project, source) = (Project::new(&[]), tests(&format!("language/{name}.c")));
        clang(&project, &source, "-lm");
        check(&source, &project.run("a.out"));
    }
}
