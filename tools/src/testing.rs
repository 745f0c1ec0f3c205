//! Snapshot tests of passes, as hopt has them for its own.
//!
//! A case is a `.hir` file whose first line is `// passes: PIPELINE`. A second, `// march: x86-64-v3`, may choose the
//! target. Its result is text, which [insta](https://insta.rs) or any other tool can compare with what is expected.
//!
//! ```
//! let case = "// passes: dce\nfunc @f(%x: i32) {\n  %unused = add %x, 1\n  return\n}\n";
//! let result = hopt::testing::run_case("unused.hir", case, &hopt::Registry::new())?;
//! assert!(result.ends_with("func @f(%x: i32) {\n  return\n}\n"));
//! # Ok::<(), hopt::Error>(())
//! ```

use crate::{Error, Registry, Source};
use hopt_interp::{Interpreter, Limits};
use hopt_ir::text::parse_with;
use hopt_ir::{Diagnostic, Level, Module, SourcePosition, Target};
use hopt_passes::{Failure, Pipeline, Settings};
use std::path::Path;

/// The steps that `@main` may take.
const FUEL: u64 = 50_000_000;

/// The result of the case in the file at `path`, by [`run_case`]. It names the file without its directory.
///
/// # Panics
/// If the file cannot be read or the case fails, with a message that is fit for the log of a test.
#[track_caller]
pub fn snapshot(path: &Path, registry: &Registry) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match Source::read(Some(path)).and_then(|source| run_case(&name, source.text(), registry)) {
        Ok(result) => result,
        Err(error) => panic!("the case {} failed:\n{error}", path.display()),
    }
}

/// Runs the case in `text`, and gives the remarks and listings of its passes, and then the module.
///
/// It fails unless the IR verifies after every pass, and the result reads back as it was printed. If there is a
/// `@main`, that must also give the same status and output in the interpreter before and after the passes.
pub fn run_case(name: &str, text: &str, registry: &Registry) -> Result<String, Error> {
    check(name, text, registry).map_err(|error| error.with_source(name, text))
}

fn check(name: &str, text: &str, registry: &Registry) -> Result<String, Error> {
    let (pipeline, settings) = read_header(name, text, registry)?;
    let mut module = parse_with(name, text, registry.dialects())?;
    let before = behaviour(&module).map_err(|fault| Error::from(fault).with_note("this is before the passes"))?;
    let report = pipeline.run(&mut module, &settings).map_err(|error| match error.failure {
        Failure::Refused(reason) => reason.into(),
        _ => Error::internal(error),
    })?;

    let printed = module.to_string();
    let bug = |symptom: String| Error::internal(symptom).with_note(format_args!("the passes left this:\n{printed}"));
    let reread = parse_with("<output>", &printed, registry.dialects())
        .map_err(|flaw| bug(format!("the result does not read back: {flaw}")))?;
    if reread.to_string() != printed {
        return Err(bug(format!("the result reads back as something else:\n{reread}")));
    }
    let after = behaviour(&reread).map_err(|fault| bug(format!("@main fails after the passes: {fault}")))?;
    if let Some((before, after)) = before.as_ref().zip(after.as_ref()).filter(|(before, after)| before != after) {
        return Err(bug(format!("the status and output of @main were {before:?}, and have become {after:?}")));
    }
    if before.is_some() != after.is_some() {
        return Err(bug("@main exists only on one side of the passes".into()));
    }

    let remarks: String = report.remarks.iter().map(|remark| format!("{remark}\n")).collect();
    let body = printed.split_once('\n').map_or("", |(_version, body)| body.trim_start());
    Ok(format!("{remarks}\n{body}").trim_start().to_owned())
}

fn read_header(name: &str, text: &str, registry: &Registry) -> Result<(Pipeline, Settings), Error> {
    let lines = || (1..=2).zip(text.trim_start_matches('\u{feff}').lines());
    let directive = |key: &str| lines().find_map(|(number, line)| Some((number, line.strip_prefix(key)?.trim())));
    let at = |line, message: String| {
        Error::unquoted(Diagnostic::new(message, Some(SourcePosition { file: name.into(), line, column: 1 })))
    };
    let (line, passes) =
        directive("// passes:").ok_or_else(|| at(1, "the first line must be `// passes: PIPELINE`".into()))?;
    let pipeline = registry.pipeline(passes).map_err(|error| at(line, error.to_string()))?;
    let mut settings = Settings::default();
    (settings.remarks, settings.verify_each) = (true, true);
    if let Some((line, level)) = directive("// march:") {
        let levels = Level::ALL.iter().map(|level| level.name()).collect::<Vec<_>>().join(", ");
        let unknown = || at(line, format!("unknown level `{level}`; the valid ones are: {levels}"));
        settings.target = Target::new(Level::from_name(level).ok_or_else(unknown)?);
    }
    Ok((pipeline, settings))
}

/// The exit status and output of `@main`, if there is one.
fn behaviour(module: &Module) -> Result<Option<(i32, String)>, Diagnostic> {
    if !module.functions.contains_key("main") {
        return Ok(None);
    }
    let mut output = Vec::new();
    let status =
        Interpreter::new(module).stdout(&mut output).limits(Limits::default().with_fuel(FUEL)).run_main(&["case"])?;
    Ok(Some((status, String::from_utf8_lossy(&output).into_owned())))
}
