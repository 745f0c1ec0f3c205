//! What the manager knows about a pass.

use super::{Context, ModuleContext, Parameter};
use hopt_ir::{Diagnostic, Function, Module};

#[derive(Clone, Copy, Debug)]
pub(super) enum Body {
    Function(fn(&mut Function, &mut Context<'_>)),
    Module(fn(&mut Module, &mut ModuleContext<'_>) -> Result<(), Diagnostic>),
}

/// One row of the pass table. A pass need not say what it changed: the function counts its changes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// The name in a pipeline.
    pub name: &'static str,
    /// What it does, in one line.
    pub summary: &'static str,
    /// What may be set in braces after its name, or for every pass by `--param`.
    pub parameters: &'static [&'static Parameter],
    /// Whether it does nothing without a profile.
    pub needs_profile: bool,
    /// Whether it is an optimization, as opposed to a listing, instrumentation or a lowering.
    pub optimizes: bool,
    /// The passes that give it the form that it needs. The standard pipelines see to that themselves.
    pub(super) prerequisites: &'static str,
    pub(super) takes_regions: bool,
    pub(super) on_loops: bool,
    pub(super) is_cleanup: bool,
    pub(super) undoes_loop_form: bool,
    pub(super) body: Body,
}

impl Pass {
    const fn new(name: &'static str, summary: &'static str, body: Body) -> Self {
        let parameters = &[];
        Self {
            name,
            summary,
            parameters,
            needs_profile: false,
            optimizes: true,
            prerequisites: "",
            takes_regions: false,
            on_loops: false,
            is_cleanup: false,
            undoes_loop_form: false,
            body,
        }
    }

    /// A pass over one function at a time. It gets a plain CFG in which every block is reachable.
    pub const fn function(name: &'static str, run: fn(&mut Function, &mut Context<'_>), summary: &'static str) -> Self {
        Self::new(name, summary, Body::Function(run))
    }

    /// A pass over the whole module. It gets plain CFGs in which every block is reachable.
    pub const fn module(
        name: &'static str,
        run: fn(&mut Module, &mut ModuleContext<'_>) -> Result<(), Diagnostic>,
        summary: &'static str,
    ) -> Self {
        Self::new(name, summary, Body::Module(run))
    }

    /// Gives it parameters.
    pub const fn with(self, parameters: &'static [&'static Parameter]) -> Self {
        Self { parameters, ..self }
    }

    /// Says that this function pass works on loops, and has a pipeline of built-in function passes, such as
    /// `mem2reg,licm`, run first and without remarks. If that names anything else, running the pass fails.
    pub const fn after(self, prerequisites: &'static str) -> Self {
        Self { prerequisites, on_loops: true, ..self }
    }

    /// Gives it functions as they are, with their regions and unreachable blocks.
    pub const fn taking_regions(self) -> Self {
        Self { takes_regions: true, ..self }
    }

    /// Says that it does nothing without a profile.
    pub const fn needing_profile(self) -> Self {
        Self { needs_profile: true, ..self }
    }

    /// Says that it is not an optimization, so that a bisection never skips it.
    pub const fn required(self) -> Self {
        Self { optimizes: false, ..self }
    }

    /// Lets the manager skip it on a function that only other clean-ups have changed since it last ran.
    pub const fn cleanup(self) -> Self {
        Self { is_cleanup: true, ..self }
    }

    /// Says that this clean-up removes the empty blocks and the phis that the canonical form of loops adds.
    pub(crate) const fn undoing_loop_form(self) -> Self {
        Self { undoes_loop_form: true, ..self }
    }
}
