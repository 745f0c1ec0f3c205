//! What a running pass can ask of the manager.

use super::pipeline::Step;
use super::{FORCE, Parameter, Remark, RemarkKind, Settings};
use hopt_ir::analysis::{Dominators, Frequencies, Loops, PostDominators};
use hopt_ir::{Function, Loc, Revision, SymbolTable, Target};
use rustc_hash::{FxHashSet, FxHasher};
use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

/// Facts about a function that are computed on demand, and kept until what they rest on changes.
pub trait Analysis: Any {
    /// Analyses `func`.
    fn compute(func: &Function, cx: &Context<'_>) -> Self;

    /// Whether a result from revision `then` still holds `now`.
    fn survives(then: Revision, now: Revision) -> bool {
        then == now
    }
}

impl Analysis for Dominators {
    fn compute(func: &Function, _: &Context<'_>) -> Self {
        Self::new(func)
    }
    fn survives(then: Revision, now: Revision) -> bool {
        then.control_flow == now.control_flow
    }
}

impl Analysis for PostDominators {
    fn compute(func: &Function, _: &Context<'_>) -> Self {
        Self::new(func)
    }
    fn survives(then: Revision, now: Revision) -> bool {
        Dominators::survives(then, now)
    }
}

impl Analysis for Loops {
    fn compute(func: &Function, cx: &Context<'_>) -> Self {
        Self::new(func, &cx.dominators(func))
    }
    fn survives(then: Revision, now: Revision) -> bool {
        Dominators::survives(then, now)
    }
}

impl Analysis for Frequencies {
    fn compute(func: &Function, cx: &Context<'_>) -> Self {
        Self::new(func, &cx.dominators(func), &cx.loops(func))
    }
    fn survives(then: Revision, now: Revision) -> bool {
        Dominators::survives(then, now) && then.profile == now.profile
    }
}

/// What is kept about one function from one pass to the next.
#[derive(Default)]
pub(super) struct Cache {
    analyses: RefCell<Vec<CacheEntry>>,
    /// Where the running pass ended the last time, if it is a clean-up.
    pub(super) last_run: Cell<Option<Revision>>,
    /// The latest revision at which the loops were known to be in canonical form.
    in_loop_form: Cell<Option<Revision>>,
    /// How many of the function's changes have only established that form.
    form_changes: Cell<u64>,
    /// Hashes of the passes and subjects for which there was nothing to do.
    in_vain: RefCell<FxHashSet<u64>>,
}

struct CacheEntry {
    kind: TypeId,
    revision: Revision,
    result: Rc<dyn Any>,
}

/// The settings, parameters and remarks of a pass over a module.
pub struct ModuleContext<'a> {
    pub(super) settings: &'a Settings,
    pub(super) step: &'a Step,
    pub(super) remarks: &'a mut Vec<Remark>,
}

impl<'a> ModuleContext<'a> {
    /// The settings of the whole run.
    pub fn settings(&self) -> &'a Settings {
        self.settings
    }

    /// The machine to optimize for.
    pub fn target(&self) -> &'a Target {
        &self.settings.target
    }

    /// The value of a parameter: from the pass's braces, or the settings, or else its default.
    pub fn param(&self, parameter: &Parameter) -> u64 {
        self.given(parameter).unwrap_or(parameter.default)
    }

    /// The value of a parameter, if the user or the pipeline has set one.
    pub(crate) fn given(&self, parameter: &Parameter) -> Option<u64> {
        self.step.params.get(parameter).or_else(|| self.settings.params.get(parameter))
    }

    /// Whether a switch is on.
    pub fn is_on(&self, switch: &Parameter) -> bool {
        self.param(switch) != 0
    }

    /// Whether the pass is to act wherever that is legal.
    pub fn is_forced(&self) -> bool {
        self.is_on(&FORCE)
    }

    /// Says what the pass did. The message is formatted only if remarks are wanted.
    pub fn applied(&mut self, func: &Function, loc: Loc, message: impl Display) {
        self.remark(RemarkKind::Applied, Some((func, loc)), message);
    }

    /// Says why the pass did not act. The message is formatted only if remarks are wanted.
    pub fn declined(&mut self, func: &Function, loc: Loc, message: impl Display) {
        self.remark(RemarkKind::Declined, Some((func, loc)), message);
    }

    /// Hands the user text that was asked for.
    pub fn list(&mut self, func: &Function, text: impl Display) {
        self.remark(RemarkKind::Listing, Some((func, Loc::UNKNOWN)), text);
    }

    /// Makes a remark about a place in a function, or about the module.
    pub fn remark(&mut self, kind: RemarkKind, place: Option<(&Function, Loc)>, message: impl Display) {
        if self.settings.remarks || matches!(kind, RemarkKind::Warning | RemarkKind::Listing) {
            let function = place.map(|(func, _)| func.name().clone());
            let position = place.and_then(|(func, loc)| func.position(loc));
            self.remarks.push(Remark {
                pass: self.step.pass.name,
                kind,
                function,
                position,
                message: message.to_string(),
            });
        }
    }

    /// Passes on the remarks of a nested run.
    pub(crate) fn forward(&mut self, remarks: Vec<Remark>) {
        self.remarks.extend(remarks);
    }
}

/// What a pass over one function has: all that a [`ModuleContext`] offers, the symbols, and analyses.
pub struct Context<'a> {
    /// The module's symbols.
    pub symbols: &'a SymbolTable,
    pub(super) cache: &'a Cache,
    pub(super) shared: ModuleContext<'a>,
}

impl<'a> std::ops::Deref for Context<'a> {
    type Target = ModuleContext<'a>;
    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

impl std::ops::DerefMut for Context<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.shared
    }
}

impl Context<'_> {
    /// An analysis of the pass's own function as it is now. The result does not follow later changes: ask again.
    pub fn analysis<A: Analysis>(&self, func: &Function) -> Rc<A> {
        self.cached(func).unwrap_or_else(|| {
            let (kind, revision) = (TypeId::of::<A>(), func.revision());
            let result = Rc::new(A::compute(func, self));
            let mut entries = self.cache.analyses.borrow_mut();
            entries.retain(|entry| entry.kind != kind);
            entries.push(CacheEntry { kind, revision, result: result.clone() });
            result
        })
    }

    /// Runs `work`, which is about a copy of the function, with analyses of its own. Its remarks are kept if asked for.
    pub(crate) fn on_copy<T>(&mut self, keep_remarks: bool, work: impl FnOnce(&mut Context<'_>) -> T) -> T {
        let (cache, mut dropped) = (Cache::default(), Vec::new());
        let ModuleContext { settings, step, .. } = self.shared;
        let remarks = if keep_remarks { &mut *self.shared.remarks } else { &mut dropped };
        work(&mut Context { symbols: self.symbols, cache: &cache, shared: ModuleContext { settings, step, remarks } })
    }

    /// Runs `work` and drops its remarks.
    pub(crate) fn quietly<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let made = self.shared.remarks.len();
        let result = work(self);
        self.shared.remarks.truncate(made);
        result
    }

    /// An analysis, if it need not be computed.
    pub(super) fn cached<A: Analysis>(&self, func: &Function) -> Option<Rc<A>> {
        let entries = self.cache.analyses.borrow();
        let entry = entries.iter().find(|entry| entry.kind == TypeId::of::<A>())?;
        A::survives(entry.revision, func.revision()).then(|| Rc::clone(&entry.result).downcast().ok())?
    }

    /// The revision at which this clean-up last left the function, with no pass over the module since.
    pub(crate) fn last_run(&self) -> Option<Revision> {
        self.cache.last_run.get()
    }

    /// Counts the changes to the code of `func`, without those that only put its loops into canonical form.
    pub(crate) fn changes(&self, func: &Function) -> u64 {
        let Revision { control_flow, operations, .. } = func.revision();
        (control_flow + operations).wrapping_sub(self.cache.form_changes.get())
    }

    /// Runs `reshape`, whose changes only bring loops closer to their canonical form.
    pub(crate) fn reshape_loops(&self, func: &mut Function, reshape: impl FnOnce(&mut Function)) {
        let before = self.changes(func);
        reshape(func);
        let made = self.changes(func).wrapping_sub(before);
        self.cache.form_changes.update(|changes| changes.wrapping_add(made));
    }

    /// The latest revision at which the loops were known to be in canonical form.
    pub(crate) fn in_loop_form(&self) -> &Cell<Option<Revision>> {
        &self.cache.in_loop_form
    }

    /// Runs `attempt`, unless this pass has made it on an equal `subject` before and that changed nothing.
    pub(crate) fn unless_in_vain<T>(
        &self,
        func: &mut Function,
        subject: impl Hash,
        attempt: impl FnOnce(&mut Function) -> T,
    ) -> Option<T> {
        let mut hasher = FxHasher::default();
        (self.step.pass.name, subject).hash(&mut hasher);
        self.step.params.iter().for_each(|assignment| assignment.hash(&mut hasher));
        let (key, before) = (hasher.finish(), func.revision());
        if self.cache.in_vain.borrow().contains(&key) {
            return None;
        }
        let outcome = attempt(func);
        if func.revision() == before {
            self.cache.in_vain.borrow_mut().insert(key);
        }
        Some(outcome)
    }

    /// The dominator tree.
    pub fn dominators(&self, func: &Function) -> Rc<Dominators> {
        self.analysis(func)
    }

    /// The loop tree.
    pub fn loops(&self, func: &Function) -> Rc<Loops> {
        self.analysis(func)
    }

    /// The block frequencies.
    pub fn frequencies(&self, func: &Function) -> Rc<Frequencies> {
        self.analysis(func)
    }
}
