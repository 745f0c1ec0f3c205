//! Runs every `tests/passes/<pass>/<case>.hir`, and compares the result with the `<case>.snap` beside it.
//!
//! The first line of a case is `// passes: <pipeline>`. A second, `// march: x86-64-v3`, may choose the target.
//! `CASES=licm` or `CASES=licm/hoist` runs those whose names start so, and `INSTA_UPDATE=always` accepts their results.

use hopt_interp::{Interpreter, Limits};
use hopt_ir::{Level, Module, Target};
use hopt_passes::{Pipeline, Settings};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

const FUEL: u64 = 50_000_000;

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
    let text = std::fs::read_to_string(path).unwrap();
    let result = run(path.file_name().unwrap().to_str().unwrap(), &text);
    let result = result.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    insta::with_settings!({ snapshot_path => path.parent().unwrap(), prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), result);
    });
}

/// The remarks and listings, and then the module.
fn run(file: &str, text: &str) -> Result<String, Box<dyn std::error::Error>> {
    let directive = |key: &str| text.lines().take(2).find_map(|line| line.strip_prefix(key)).map(str::trim);
    let pipeline = Pipeline::parse(directive("// passes:").ok_or("the first line must be `// passes: <pipeline>`")?)?;
    let mut settings = Settings::default();
    settings.remarks = true;
    settings.verify_each = true;
    if let Some(level) = directive("// march:") {
        settings.target = Target::new(Level::from_name(level).ok_or("unknown level")?);
    }

    let mut module = hopt_ir::text::parse(file, text)?;
    let before = behaviour(&module).map_err(|error| format!("before the passes: {error}"))?;
    let report = pipeline.run(&mut module, &settings)?;
    let printed = module.to_string();
    let reread = hopt_ir::text::parse("<output>", &printed).map_err(|error| format!("{error}\n{printed}"))?;
    if reread.to_string() != printed {
        return Err(format!("printing is not a fixed point:\n{printed}\nbecomes\n{reread}").into());
    }
    let after = behaviour(&reread).map_err(|error| format!("after the passes: {error}\n{printed}"))?;
    if before != after {
        return Err(format!("@main gave {before:?} before the passes, and {after:?} after them:\n{printed}").into());
    }

    let remarks = report.remarks.iter().map(|remark| format!("{remark}\n")).collect::<String>();
    let body = printed.split_once('\n').map_or("", |(_version, body)| body.trim_start());
    Ok(format!("{remarks}\n{body}").trim_start().to_owned())
}

/// The exit status and output of `@main`, if there is one.
fn behaviour(module: &Module) -> Result<Option<(i32, String)>, hopt_interp::Error> {
    if !module.functions.contains_key("main") {
        return Ok(None);
    }
    let mut output = Vec::new();
    let status =
        Interpreter::new(module).stdout(&mut output).limits(Limits::default().with_fuel(FUEL)).run_main(&["case"])?;
    Ok(Some((status, String::from_utf8_lossy(&output).into_owned())))
}
