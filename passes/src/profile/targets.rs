//! The targets of indirect calls. A run records addresses, which differ from run to run, and a profile holds keys.

use super::TARGETS;
use super::instrument::{constant, define};
use crate::whole_program::call_graph::CallGraph;
use hopt_ir::profile::{FunctionProfile, Profile, SiteProfile, ValueProfile};
use hopt_ir::{Linkage, Module, Name, Relocation};
use rustc_hash::FxHashMap;

/// Lists the address and the key of each function that a pointer may lead to. `functions` are in the module's order.
pub(super) fn define_table(module: &mut Module, functions: &[FunctionProfile]) {
    let address_taken = CallGraph::new(module).address_taken;
    let (mut bytes, mut relocations) = (Vec::new(), Vec::new());
    for (function, is_taken) in functions.iter().zip(address_taken) {
        let is_reachable = match module.symbols.get(&function.name).map(|symbol| symbol.linkage) {
            Some(Linkage::AvailableExternally) => false,
            Some(Linkage::Internal | Linkage::LinkOnce) => is_taken,
            _ => true,
        };
        if is_reachable {
            relocations.push(Relocation::new(bytes.len() as u64, function.name.clone(), 0));
            bytes.extend([0, function.key()].into_iter().flat_map(u64::to_le_bytes));
        }
    }
    let mut table = constant(bytes);
    table.initializer.get_or_insert_default().relocations = relocations;
    define(&mut module.symbols, TARGETS, table);
}

/// Replaces the addresses in `profile` by keys, as the run time does when it saves. `table` is the loaded table.
pub(super) fn translate(profile: &mut Profile, table: &[u8]) {
    let (words, _) = table.as_chunks::<8>();
    let keys: FxHashMap<u64, u64> =
        words.chunks_exact(2).map(|entry| (u64::from_le_bytes(entry[0]), u64::from_le_bytes(entry[1]))).collect();
    let sites = profile.functions.iter_mut().flat_map(|function| &mut function.sites);
    for site in sites.filter(|site| site.kind.as_str() == SiteProfile::TARGET) {
        let mut recorded = std::mem::take(&mut site.counters);
        recorded.iter_mut().skip(1).step_by(2).for_each(|value| *value = keys.get(value).copied().unwrap_or(0));
        ValueProfile::merge_counters(&mut site.counters, &recorded);
    }
}

/// What the unit being compiled calls the function behind each key.
pub(super) struct TargetNames(FxHashMap<u64, Name>);

impl TargetNames {
    /// Between the unit and the name of a function that is local to another unit. No C name has it.
    pub(super) const SEPARATOR: char = ':';

    /// Each function comes with whether it is of the unit being compiled.
    pub(super) fn new<'p>(functions: impl Iterator<Item = (&'p FunctionProfile, bool)>) -> Self {
        let name = |function: &FunctionProfile, is_own: bool| match is_own || !function.is_local {
            true => function.name.clone(),
            false => format!("{}{}{}", function.unit, Self::SEPARATOR, function.name).into(),
        };
        Self(functions.map(|(function, is_own)| (function.key(), name(function, is_own))).collect())
    }

    /// `keys` with names in place of its values.
    pub(super) fn resolve(&self, keys: &ValueProfile) -> ValueProfile {
        let mut targets = Vec::<(Name, u64)>::new();
        for (name, count) in keys.common.iter().filter_map(|&(key, count)| Some((self.0.get(&(key as u64))?, count))) {
            match targets.iter_mut().find(|target| target.0 == *name) {
                Some(target) => target.1 = target.1.saturating_add(count),
                None => targets.push((name.clone(), count)),
            }
        }
        ValueProfile::of_targets(targets, keys.total)
    }
}
