//! The text of functions before and after each pass, for those who want to see what happened.

use super::{Remark, RemarkKind};
use hopt_ir::{Function, Module, Name};
use indexmap::IndexMap;
use std::sync::Arc;

/// One run of a pass that changed a function or remarked on it. [`Settings::snapshots`](super::Settings) asks for these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The pass.
    pub pass: &'static str,
    /// The function. None stands for the rest of the module: its declarations and data.
    pub function: Option<Name>,
    /// The text that the pass got; empty if the pass created the function.
    pub before: Arc<str>,
    /// The text that the pass left; empty if the pass removed the function.
    pub after: Arc<str>,
    /// What the pass said about it, other than listings.
    pub remarks: Vec<Remark>,
}

impl Snapshot {
    /// None if there is nothing to see.
    fn new<'r>(
        pass: &'static str,
        function: Option<Name>,
        [before, after]: [Arc<str>; 2],
        remarks: impl IntoIterator<Item = &'r Remark>,
    ) -> Option<Self> {
        let remarks: Vec<Remark> = remarks.into_iter().filter(|it| it.kind != RemarkKind::Listing).cloned().collect();
        (before != after || !remarks.is_empty()).then_some(Self { pass, function, before, after, remarks })
    }
}

/// The latest text of a function that goes through a row of passes.
pub(super) struct FunctionText(Arc<str>);

impl FunctionText {
    pub(super) fn of(func: &Function) -> Self {
        Self(func.to_string().into())
    }

    /// Catches up with `func`, on which `pass` has run and made these `remarks`.
    pub(super) fn update(&mut self, pass: &'static str, func: &Function, remarks: &[Remark]) -> Option<Snapshot> {
        let (before, text) = (self.0.clone(), func.to_string());
        if *before != text {
            self.0 = text.into();
        }
        Snapshot::new(pass, Some(func.name().clone()), [before, self.0.clone()], remarks)
    }
}

/// The text of each function of a module, and of the rest.
pub(super) struct ModuleText(IndexMap<Option<Name>, Arc<str>>);

impl ModuleText {
    pub(super) fn of(module: &mut Module) -> Self {
        let functions = std::mem::take(&mut module.functions);
        let rest = (None, module.to_string().into());
        module.functions = functions;
        let bodies = module.functions.iter().map(|(name, func)| (Some(name.clone()), func.to_string().into()));
        Self(bodies.chain([rest]).collect())
    }

    /// What `pass`, which made these `remarks`, did to arrive at `later`.
    pub(super) fn compare(&self, pass: &'static str, later: &Self, remarks: &[Remark]) -> Vec<Snapshot> {
        let mut parts: IndexMap<&Option<Name>, Vec<&Remark>> =
            self.0.keys().chain(later.0.keys()).map(|part| (part, Vec::new())).collect();
        remarks.iter().for_each(|remark| parts.entry(&remark.function).or_default().push(remark));
        let texts = |part: &Option<Name>| [self, later].map(|texts| texts.0.get(part).cloned().unwrap_or_default());
        parts.into_iter().filter_map(|(part, said)| Snapshot::new(pass, part.clone(), texts(part), said)).collect()
    }
}
