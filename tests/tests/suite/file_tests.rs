//! Runs every `tests/passes/<pass>/<case>.hir`, and compares the result with the `<case>.snap` beside it.
//!
//! `hopt::testing` describes a case.
//! `CASES=licm` or `CASES=licm/hoist` runs those whose names start so, and `INSTA_UPDATE=always` accepts their results.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

fn entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn file_tests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("passes");
    let wanted = std::env::var("CASES").unwrap_or_default();
    let name = |path: &Path| path.strip_prefix(&root).unwrap().display().to_string();
    let files: Vec<_> =
        entries(&root).iter().flat_map(|pass| entries(pass)).filter(|path| name(path).starts_with(&wanted)).collect();
    let (cases, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|path| path.extension().is_some_and(|found| found == "hir"));
    assert!(!cases.is_empty(), "no case starts with `{wanted}`");

    let failed: Vec<_> =
        cases.into_iter().filter(|path| catch_unwind(|| check(path)).is_err()).map(|path| name(path)).collect();
    assert!(failed.is_empty(), "these cases failed: {}", failed.join(", "));
    for snapshot in others.iter().filter(|path| path.extension().is_some_and(|found| found == "snap")) {
        assert!(snapshot.with_extension("hir").exists(), "{} has no case", name(snapshot));
    }
}

fn check(path: &Path) {
    let result = hopt::testing::snapshot(path, &hopt::Registry::new());
    insta::with_settings!({ snapshot_path => path.parent().unwrap(), prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), result);
    });
}
