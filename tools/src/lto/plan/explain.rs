//! The plan in words, for `-fopt-info`.

use super::contents::Contents;
use super::facts::{Bound, Known};
use super::{Plan, partition};
use crate::lto::index::{Binding, Kind, Node};
use crate::lto::program::Exposure;
use hopt_passes::RemarkKind::{self, Applied, Declined};

impl Plan<'_> {
    pub(in crate::lto) fn explain(&self, say: &mut dyn FnMut(RemarkKind, String)) {
        self.analysis.program.nodes().for_each(|node| self.explain_definition(node, say));
        for (number, contents) in (1..).zip(&self.partitions) {
            self.explain_partition(contents, &mut |kind, text| say(kind, format!("partition {number} {text}")));
        }
    }

    fn constants(&self, constants: &[Bound]) -> String {
        let shown = |&(position, known): &Bound| match known {
            Known::Bits(bits) => format!("parameter {} = {bits}", position + 1),
            Known::Function(node) => format!("parameter {} = @{}", position + 1, self.analysis.program.name(node)),
        };
        constants.iter().map(shown).collect::<Vec<_>>().join(", ")
    }

    fn explain_definition(&self, node: Node, say: &mut dyn FnMut(RemarkKind, String)) {
        let (program, facts) = (self.analysis.program, &self.analysis.facts);
        let (definition, fact) = (program.definition(node), facts[node]);
        let mut say =
            |kind, text: &str| say(kind, format!("@{} of {} {text}", program.name(node), program.unit(node).source));
        if program.target(definition.symbol) != Some(node) {
            return say(Applied, "is removed: another definition prevails");
        } else if !fact.is_live {
            return say(Applied, "is removed: it is dead");
        }
        match program.exposure(node) {
            Exposure::Internal if program.graph.symbols[definition.symbol as usize].binding == Binding::Local => {}
            Exposure::Internal => say(Applied, "is internalized"),
            Exposure::Exported => say(Declined, "stays global: it is visible outside the -flto objects"),
            _ => say(Declined, "stays global, and nothing is assumed of it: it may be replaced"),
        }
        if facts.is_constant(program, node) && !definition.is_constant {
            say(Applied, "is never written, and becomes read-only");
        } else if definition.kind == Kind::Variable && !fact.is_read {
            say(Applied, "is never read");
        }
        let effects: Vec<&str> = fact.effects.get().without(definition.attrs.get()).names().collect();
        if !effects.is_empty() {
            say(Applied, &format!("is {}", effects.join(", ")));
        }
        if !facts.arguments(node).is_empty() {
            say(Applied, &format!("has constant arguments: {}", self.constants(facts.arguments(node))));
        }
        for target in program.calls(node).iter().filter_map(|call| self.analysis.promoted(call)) {
            say(Applied, &format!("has an indirect call that may be promoted to @{}", program.name(target)));
        }
    }

    fn explain_partition(&self, contents: &Contents, say: &mut dyn FnMut(RemarkKind, String)) {
        let (analysis, program) = (&self.analysis, self.analysis.program);
        let is_function = |node: &&Node| program.definition(**node).kind == Kind::Function;
        let functions: Vec<String> =
            contents.own.iter().filter(is_function).map(|&node| format!("@{}", program.name(node))).collect();
        let size: u64 = contents.own.iter().map(|&node| partition::size(analysis, node)).sum();
        say(
            Applied,
            format!("has size {size}: {}", if functions.is_empty() { "data".into() } else { functions.join(" ") }),
        );
        for node in contents.copies.keys() {
            let purpose = if is_function(&node) { "inline" } else { "fold" };
            say(Applied, format!("imports @{} of {} to {purpose} it", program.name(*node), program.unit(*node).source));
        }
        for (node, constants) in &contents.clones {
            say(Applied, format!("clones @{} for {}", program.name(*node), self.constants(constants)));
        }
        for &caller in &contents.own {
            let is_elsewhere = |node: Node| !contents.owns(node) && !contents.copies.contains_key(&node);
            for (call, callee) in program.callees(caller).filter(|&(_, callee)| is_elsewhere(callee)) {
                let reason =
                    match (analysis.inlined_size(callee), analysis.inline_limit(contents.recipe, caller, call, callee))
                    {
                        _ if !program.is_exact(callee) => "it may be replaced".into(),
                        (_, None) => "it cannot be inlined".into(),
                        (size, Some(limit)) if size > limit => {
                            format!("its size is {size}, and the limit of this call {limit}")
                        }
                        _ => "its options or signature differ, or the partition has imported enough".into(),
                    };
                say(
                    Declined,
                    format!("does not import @{} for @{}: {reason}", program.name(callee), program.name(caller)),
                );
            }
        }
    }
}
