//! How to compile, and what the host provides.

use super::function::check_signature;
use super::{Error, FunctionPointer};
use hopt_codegen_x86::host_level;
use hopt_ir::{FunctionAttrs, Module, Name, Signature, SymbolKind, Target};
use hopt_passes::{OptLevel, PipelineOptions, Settings};
use std::collections::BTreeMap;

/// What a [`Compiler`](super::Compiler) does. The default is `O3` for this machine.
///
/// A symbol that the module only declares comes from those given here, or else from this process and the C library.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The passes of a build without counters.
    pub pipeline: PipelineOptions,
    /// How hard to optimize a build with counters. By default `O1`, since such a build is soon replaced.
    pub counting_level: OptLevel,
    /// Whether counters are updated atomically. That is slower, but threads then lose no counts.
    pub atomic_counters: bool,
    /// The target, the parameters of the passes, and whether to keep remarks.
    pub settings: Settings,
    host: BTreeMap<Name, HostSymbol>,
}

#[derive(Clone, Debug)]
struct HostSymbol {
    address: usize,
    signature: Option<Signature>,
}

impl Default for Options {
    fn default() -> Self {
        let mut settings = Settings::default();
        settings.target = Target::new(host_level());
        Self {
            pipeline: PipelineOptions::new(OptLevel::O3),
            counting_level: OptLevel::O1,
            atomic_counters: false,
            settings,
            host: BTreeMap::new(),
        }
    }
}

impl Options {
    /// Provides the function `name`. If the module declares it, the signatures must agree.
    ///
    /// `function` must not unwind. It is called even if the C library has a function of that name.
    pub fn with_function<F: FunctionPointer>(mut self, name: &str, function: F) -> Self {
        self.host.insert(name.into(), HostSymbol { address: function.address(), signature: Some(F::signature()) });
        self
    }

    /// Provides a variable, or a function whose type is no [`FunctionPointer`]. Nothing is checked.
    pub fn with_address<T>(mut self, name: &str, address: *const T) -> Self {
        self.host.insert(name.into(), HostSymbol { address: address.expose_provenance(), signature: None });
        self
    }

    pub(super) fn address_of(&self, name: &str) -> Option<*const u8> {
        self.host.get(name).map(|symbol| std::ptr::with_exposed_provenance(symbol.address))
    }

    /// Checks the declarations of the host's functions, and keeps the passes from going by their names.
    pub(super) fn bind_host(&self, module: &mut Module) -> Result<(), Error> {
        for (name, provided) in &self.host {
            if !module.defines(name)
                && let Some(symbol) = module.symbols.get_mut(name)
                && let SymbolKind::Function { signature, attrs } = &mut symbol.kind
            {
                provided.signature.clone().map_or(Ok(()), |host| check_signature(name, signature, host))?;
                *attrs |= FunctionAttrs::NO_BUILTIN;
            }
        }
        Ok(())
    }
}
