//! Turns a bug in a pass or in the back end into a report with a small reproducer.

use crate::Error;
use hopt_ir::{Linkage, Module, Name};
use hopt_passes::{Pipeline, PipelineError, Settings};
use std::any::Any;
use std::collections::HashSet;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic without a message")
}

/// Runs `pipeline` on `input` again, a pass at a time and verifying each, to find the one that is to blame.
pub(crate) fn in_pipeline(pipeline: &Pipeline, input: Module, settings: &Settings, symptom: String) -> Error {
    if let Err(flaw) = hopt_ir::verify(&input) {
        return flaw.into();
    }
    let mut checked = settings.clone();
    checked.verify_each = true;
    let (message, passes, module) = match first_failure(pipeline.clone(), input.clone(), checked) {
        Some((error, pass, module)) => (error.to_string(), pass, module),
        None => (symptom, pipeline.clone(), input),
    };
    let mut options = format!("--verify-each --passes='{passes}' --march={}", settings.target.level);
    options.extend(settings.params.iter().map(|(name, value)| format!(" --param {name}={value}")));
    with_reproducer(Error::internal(message), &module, &options)
}

/// The first pass that fails, and its input.
fn first_failure(
    mut rest: Pipeline,
    mut module: Module,
    mut settings: Settings,
) -> Option<(PipelineError, Pipeline, Module)> {
    while rest.passes().len() > 0 {
        let later = rest.split_off(1);
        let (pass, before) = (std::mem::replace(&mut rest, later), module.clone());
        match pass.run(&mut module, &settings) {
            Ok(report) => {
                settings.bisect_limit = settings.bisect_limit.map(|limit| limit.saturating_sub(report.optimizations))
            }
            Err(error) => return Some((error, pass, before)),
        }
    }
    None
}

/// Runs `compile` on `module`. If it panics, this halves the module until it knows in which function.
pub(crate) fn in_back_end<T>(
    module: &mut Module,
    options: &str,
    compile: impl Fn(&mut Module) -> Result<T, Error>,
) -> Result<T, Error> {
    let attempt = |module: &mut Module| catch_unwind(AssertUnwindSafe(|| compile(module)));
    let panic = match attempt(module) {
        Ok(outcome) => return outcome,
        Err(panic) => panic,
    };
    let all: Vec<Name> = module.functions.keys().cloned().collect();
    let mut suspects = &all[..];
    while suspects.len() > 1 {
        let halves = <[_; 2]>::from(suspects.split_at(suspects.len() / 2));
        match halves.into_iter().find(|half| attempt(&mut with_only(module, half)).is_err()) {
            Some(half) => suspects = half,
            None => break,
        }
    }
    let place = if let [only] = suspects { format!(" on @{only}") } else { String::new() };
    let error = Error::internal(format_args!("the back end crashed{place}: {}", panic_message(&*panic)));
    let reduced = Some(with_only(module, suspects)).filter(|reduced| hopt_ir::verify(reduced).is_ok());
    Err(with_reproducer(error, reduced.as_ref().unwrap_or(module), options))
}

/// A copy of `module` in which every function but those in `kept` is only declared.
fn with_only(module: &Module, kept: &[Name]) -> Module {
    let kept: HashSet<&Name> = kept.iter().collect();
    let others: Vec<Name> = module.functions.keys().filter(|name| !kept.contains(name)).cloned().collect();
    let mut copy = module.clone();
    declare_only(&mut copy, &others);
    copy
}

/// Takes the bodies of these functions away, and leaves external declarations.
pub(crate) fn declare_only(module: &mut Module, names: &[Name]) {
    for name in names {
        module.symbols.get_mut(name).into_iter().for_each(|symbol| symbol.linkage = Linkage::External);
    }
    let names: HashSet<&Name> = names.iter().collect();
    module.functions.retain(|name, _| !names.contains(name));
}

fn with_reproducer(error: Error, module: &Module, options: &str) -> Error {
    match save(module, options) {
        Ok(path) => error.with_note(format_args!("to reproduce it: hopt {options} {}", path.display())),
        Err(failure) => error.with_note(format_args!("cannot write a reproducer: {failure}")),
    }
}

fn save(module: &Module, options: &str) -> io::Result<PathBuf> {
    let mut file = tempfile::Builder::new().prefix("hopt-crash-").suffix(".hir").tempfile()?;
    file.write_all(format!("// hopt {options}\n{module}").as_bytes())?;
    Ok(file.keep()?.1)
}

#[cfg(all(test, feature = "tools"))]
mod tests {
    use super::*;

    #[test]
    fn a_reproducer_is_for_the_tool_that_has_the_pass() {
        let error = in_pipeline(&Pipeline::default(), Module::default(), &Settings::default(), "a bug".into());
        let text = error.for_tool("my-opt").to_string();
        std::fs::remove_file(text.rsplit(' ').next().unwrap()).unwrap();
        assert!(text.contains("to reproduce it: my-opt --verify-each"), "{text}");
    }
}
