//! What code to generate, and how it reaches symbols.

use crate::code::RelocationKind;
use hopt_ir::{Level, SymbolTable, Target};

/// How to compile. The default is optimized baseline code for an executable. All code is position-independent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The machine that will run the code.
    pub target: Target,
    /// Whether the object may go into a shared library, as with `-fPIC`.
    pub shared: bool,
    /// Whether to record source lines, as with `-g`.
    pub debug_lines: bool,
    /// The directory that the files of those lines are relative to, if not the current one.
    pub source_directory: Option<String>,
    /// Whether to spend time on better code.
    pub optimize: bool,
    /// Whether a frame that grows by a page or more touches each page, so that it cannot skip the stack's guard.
    pub probe_stack: bool,
    /// Whether to verify the module first. Without that, one that is invalid may panic or become wrong code.
    pub verify: bool,
    /// Whether to prove each register allocation correct, which is slow.
    pub check_allocation: bool,
    /// Set by [`Jit`](crate::Jit), whose code no linker sees.
    pub(crate) jit: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self::new(Target::default())
    }
}

impl Options {
    /// The default options for `target`.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            shared: false,
            debug_lines: false,
            source_directory: None,
            optimize: true,
            probe_stack: true,
            verify: true,
            check_allocation: false,
            jit: false,
        }
    }

    /// The default options for the machine that this process runs on.
    pub fn host() -> Self {
        Self::new(Target::new(host_level()))
    }

    /// The sequence that finds this thread's copy of `variable`.
    pub(crate) fn tls_model(&self, symbols: &SymbolTable, variable: &str) -> RelocationKind {
        if self.shared || self.jit {
            RelocationKind::TlsGeneralDynamic
        } else if is_local(symbols, variable) {
            RelocationKind::TlsLocalExec
        } else {
            RelocationKind::TlsInitialExec
        }
    }
}

/// Whether code may address `name` relative to `rip`, rather than through the global offset table.
pub(crate) fn is_local(symbols: &SymbolTable, name: &str) -> bool {
    symbols.get(name).is_some_and(|symbol| symbol.dso_local)
}

/// The highest level that this machine runs.
pub fn host_level() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2")
            && has!("fma")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt")
            && has!("movbe")
        {
            return Level::V3;
        }
    }
    Level::Baseline
}
