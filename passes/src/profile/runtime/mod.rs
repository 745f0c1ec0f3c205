//! The run time that is linked into each instrumented module, so that a program needs no library.

use super::instrument::{constant, define};
use super::{COUNTERS, DESCRIPTION, SIZES, TARGETS, description};
use hopt_ir::profile::{Profile, SiteProfile};
use hopt_ir::{Diagnostic, Linkage, Loc, Module, Name, StartupCall, text};
use rustc_hash::FxHashSet;

const SOURCE: &str = concat!(
    include_str!("files.hir"),
    include_str!("values.hir"),
    include_str!("targets.hir"),
    include_str!("tables.hir"),
    include_str!("trace.hir")
);

pub(super) const RECORD_VALUE: &str = "__hopt_record_value";
pub(super) const RECORD_VALUE_ATOMICALLY: &str = "__hopt_record_value_atomically";
pub(super) const PATH_COUNTER: &str = "__hopt_path_counter";
pub(super) const TRACE: &str = "__hopt_trace";
const START_TRACE: &str = "__hopt_start_trace";
const FINISH_TRACE: &str = "__hopt_finish_trace";
const START: &str = "__hopt_start";
const SAVE: &str = "__hopt_save";
/// Below all that programs may use, so that their own constructors and destructors are counted.
const PRIORITY: u32 = 100;

/// Makes an instrumented module add its counts to `directory/file_name` when its program ends or unloads it.
///
/// The directory should be absolute, so that it does not move with the program's working directory.
/// It is created if it is missing. The code is for x86-64 Linux, and calls the C library.
#[doc(hidden)]
pub fn link_runtime(module: &mut Module, directory: &[u8], file_name: &[u8]) -> Result<(), Diagnostic> {
    if module.symbols.get(SAVE).is_some() {
        return Err(Diagnostic::new("the module saves its profile already", None));
    }
    let description = description(module)?;
    let counters =
        module.symbols.get(COUNTERS).and_then(|symbol| symbol.variable()).map_or(0, |variable| variable.size);
    let is_whole =
        Profile::stated_length(&description) == Some((description.len() as u64).wrapping_add(counters).wrapping_add(8));
    let has_tables = module.defines(SIZES) && module.defines(TARGETS);
    let profile =
        (is_whole && has_tables).then(|| Profile::from_run(&description, &vec![0; counters as usize]).ok()).flatten();
    let profile =
        profile.ok_or_else(|| Diagnostic::new(format!("@{DESCRIPTION} does not describe @{COUNTERS}"), None))?;

    let sites = profile.functions.iter().flat_map(|function| &function.sites);
    let holds_targets = sites.map(|site| u8::from(site.kind.as_str() == SiteProfile::TARGET));
    define(&mut module.symbols, "__hopt_holds_targets", constant(holds_targets.collect()));
    define(&mut module.symbols, "__hopt_file", constant([file_name, b"\0"].concat()));
    define(&mut module.symbols, "__hopt_temporary", constant([b".", file_name, b".new\0"].concat()));
    let mut path = constant([directory, b"/\0"].concat());
    path.constant = false;
    define(&mut module.symbols, "__hopt_directory", path);
    let tracing = module.defines(TRACE).then_some([START_TRACE, FINISH_TRACE]);
    for [start, finish] in [[START, SAVE]].into_iter().chain(tracing) {
        link(module, &[start, finish])?;
        module.constructors.push(StartupCall { function: start.into(), priority: PRIORITY });
        module.destructors.push(StartupCall { function: finish.into(), priority: PRIORITY });
    }
    Ok(())
}

/// Copies the named functions of the run time into `module`, with all that they refer to.
pub(super) fn link(module: &mut Module, roots: &[&str]) -> Result<(), Diagnostic> {
    link_from(module, SOURCE, roots)
}

/// [`link`] for any run time, given as `.hir` text.
pub(crate) fn link_from(module: &mut Module, source: &str, roots: &[&str]) -> Result<(), Diagnostic> {
    let mut runtime = text::parse("runtime.hir", source).expect("the run time is valid");
    let mut pending: Vec<Name> = roots.iter().map(|&root| root.into()).collect();
    let mut seen = FxHashSet::default();
    while let Some(name) = pending.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        match module.symbols.get(&name) {
            Some(own) if own.linkage == Linkage::Internal && !name.starts_with("__hopt_") => {
                return Err(Diagnostic::new(
                    format!("the static @{name} hides the library function that saves profiles"),
                    None,
                ));
            }
            Some(_) => {}
            None => {
                module.symbols.insert(runtime.symbols.get(&name).expect("the run time declares what it uses").clone());
                if let Some(mut func) = runtime.functions.swap_remove(&name) {
                    hopt_ir::lower::lower_regions(&mut func);
                    func.all_ops().into_iter().for_each(|op| func.set_loc(op, Loc::UNKNOWN));
                    pending.extend(func.referenced_symbols().cloned());
                    module.define(func);
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Pipeline, Settings};

    #[test]
    fn a_module_verifies_with_the_whole_run_time() {
        let mut module = text::parse("empty.hir", "func @main() {\n  return\n}\n").unwrap();
        Pipeline::parse("instr,lower-prof").unwrap().run(&mut module, &Settings::default()).unwrap();
        link(&mut module, &[RECORD_VALUE, RECORD_VALUE_ATOMICALLY, TRACE]).unwrap();
        link_runtime(&mut module, b"/counts", b"empty.hprof").unwrap();
        hopt_ir::verify(&module).unwrap();
        assert!(link_runtime(&mut module, b"/counts", b"empty.hprof").is_err());
    }
}
