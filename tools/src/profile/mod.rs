//! Profiles for the tools: their files, training, and listings.

pub(crate) mod calls;
mod diff;
mod feedback;
mod files;
mod show;
mod subpaths;
pub(crate) mod text;
mod trace;
mod training;
pub(crate) mod views;

pub(crate) use diff::to_diff;
pub(crate) use feedback::FeedbackOptions;
pub use files::load;
pub use show::{to_json, to_text};
pub(crate) use subpaths::SubpathOptions;
pub(crate) use trace::trace;
pub use training::{Training, TrainingRun, train};
pub(crate) use views::{to_flat, to_graph, to_paths};

use hopt_ir::{Diagnostic, Module};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// File names are cut to this, which leaves room for the rest of a name.
const MAX_STEM_CHARS: usize = 48;

/// Names the module after its source file, in the same way however the path was spelled.
pub fn name_unit(module: &mut Module, source: &Path) {
    module.source_file = Some(files::normalized(source).to_string_lossy().as_ref().into());
}

/// Makes an instrumented module add its counts to a file in `directory` whenever its program ends.
///
/// The file is named after the source and the `output` that is being built. So a rebuild takes the
/// place of the earlier build, while a source that is compiled for two outputs has two files.
pub fn link_runtime(module: &mut Module, directory: &Path, output: &Path) -> Result<(), Diagnostic> {
    let unit = module.source_file.clone().unwrap_or_default();
    let stem = Path::new(unit.as_str()).file_stem().and_then(|stem| stem.to_str()).unwrap_or("unit");
    let stem: String = stem.trim_start_matches('.').chars().take(MAX_STEM_CHARS).collect();
    let identity = [unit.as_bytes(), files::normalized(output).as_os_str().as_bytes()].join(&0);
    let file_name = format!("{stem}-{:016x}.hprof", fnv(&identity));
    hopt_passes::profile::link_runtime(
        module,
        files::normalized(directory).as_os_str().as_bytes(),
        file_name.as_bytes(),
    )
}

/// FNV-1a, which unlike the standard library's hash stays the same between releases.
fn fnv(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
