//! Writes down the plan of one partition, in terms of names alone.

use super::Plan;
use super::contents::{Contents, Holding};
use super::facts::{Bound, Known};
use crate::lto::index::{Binding, Kind, Node, SymbolId, Visibility};
use crate::lto::job::{Constant, Definition, Job, Knowledge, Role};
use crate::lto::program::Exposure;
use crate::lto::{Recipe, is_runtime_function};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// The name in one job of each definition that the job has or refers to.
type Names = IndexMap<Node, String, FxBuildHasher>;

impl Plan<'_> {
    pub(in crate::lto) fn recipe(&self, number: usize) -> &Recipe {
        &self.analysis.recipes[self.partitions[number].recipe]
    }

    /// The definitions whose bodies a job needs, in its order.
    pub(in crate::lto) fn bodies(&self, number: usize) -> Vec<Node> {
        self.partitions[number].bodies().collect()
    }

    pub(in crate::lto) fn job(&self, number: usize) -> Job {
        let (program, contents, names) = (self.analysis.program, &self.partitions[number], self.names(number));
        let whole = contents.own.iter().chain(contents.copies.keys());
        let mut definitions: Vec<Definition> = whole.map(|&node| self.definition(number, node, &[], &names)).collect();
        for (position, (node, constants)) in contents.clones.iter().enumerate() {
            let mut clone = self.definition(number, *node, constants, &names);
            clone.original = Some(std::mem::replace(&mut clone.name, format!("{}.constprop.{position}", names[node])));
            definitions.push(Definition { role: Role::Private, ..clone });
        }
        let startup = |calls: &[(SymbolId, u32)]| {
            let calls = calls.iter().take_while(|_| number == 0);
            calls.map(|&(symbol, priority)| (self.name_of(symbol, &names), priority)).collect()
        };
        Job {
            compiler: env!("CARGO_PKG_VERSION").into(),
            options: self.recipe(number).words.clone(),
            source: contents.own.first().map(|&node| program.unit(node).source.clone()).unwrap_or_default(),
            definitions,
            symbols: names.iter().map(|(&node, name)| self.knowledge(contents, node, name)).collect(),
            constructors: startup(&program.constructors),
            destructors: startup(&program.destructors),
        }
    }

    /// A static symbol keeps its name unless that is taken, or another partition refers to it.
    fn names(&self, number: usize) -> Names {
        let (program, contents) = (self.analysis.program, &self.partitions[number]);
        let mut names: Names =
            contents.bodies().chain(self.references(number)).map(|node| (node, String::new())).collect();
        let is_static = |symbol: SymbolId| program.graph.symbols[symbol as usize].binding == Binding::Local;
        let named = contents.bodies().flat_map(|node| program.references(node));
        let symbols = named.chain(names.keys().map(|&node| program.definition(node).symbol));
        let mut taken: FxHashSet<&str> =
            symbols.filter(|&symbol| !is_static(symbol)).map(|symbol| program.graph.name(symbol)).collect();
        for (&node, new_name) in &mut names {
            let name = program.name(node);
            let is_free = self.role(contents, node) == Some(Role::Private) && !is_runtime_function(name);
            *new_name = if !is_static(program.definition(node).symbol) || is_free && taken.insert(name) {
                name.to_owned()
            } else {
                format!("{name}.lto.{:08x}", program.unit(node).tag)
            };
        }
        names
    }

    fn name_of(&self, symbol: SymbolId, names: &Names) -> String {
        let program = self.analysis.program;
        let (name, is_undefined) =
            (program.graph.name(symbol), program.graph.symbols[symbol as usize].definition.is_none());
        match program.target(symbol).and_then(|node| names.get(&node)) {
            Some(name) => name.clone(),
            None if is_undefined && program.wrapped.contains(name) => format!("__wrap_{name}"),
            None => name.to_owned(),
        }
    }

    /// None if the partition only refers to it.
    fn role(&self, contents: &Contents, node: Node) -> Option<Role> {
        if let Some(&holding) = contents.copies.get(&node) {
            return Some(if holding == Holding::Private { Role::Private } else { Role::Borrowed });
        }
        contents.owns(node).then(|| match self.analysis.program.exposure(node) {
            Exposure::Internal if !self.is_shared[node as usize] => Role::Private,
            // Within one unit, calls bind to such a function without -flto too.
            Exposure::Interposable if self.analysis.facts[node].crosses_units => Role::Interposable,
            Exposure::Internal | Exposure::Exported | Exposure::Interposable => Role::Global,
            Exposure::Weak => Role::Weak,
            Exposure::Common => Role::Common,
        })
    }

    fn definition(&self, number: usize, node: Node, constants: &[Bound], names: &Names) -> Definition {
        let (program, contents) = (self.analysis.program, &self.partitions[number]);
        let guessed = program.calls(node).iter().filter(|call| call.is_guess).map(|call| call.callee);
        let renamed =
            |symbol| Some((program.graph.name(symbol), self.name_of(symbol, names))).filter(|(old, new)| old != new);
        let renames = program.references(node).chain(guessed).filter_map(renamed);
        let constant = |&(position, known): &Bound| match known {
            Known::Bits(bits) => (position, Constant::Bits(bits)),
            Known::Function(function) => (position, Constant::Function(names[&function].clone())),
        };
        let (body, recipe) = (program.definition(node).body, self.recipe(number));
        // A tuned loop is known by its line.
        let needs_lines =
            recipe.codegen.debug_lines || recipe.pipeline.tune_loops || !recipe.settings.loop_tuning.choices.is_empty();
        Definition {
            name: names[&node].clone(),
            hash: if needs_lines { body.checksum } else { body.hash },
            role: self.role(contents, node).unwrap_or(Role::Private),
            is_kept: program.definition(node).is_kept && contents.owns(node) && constants.is_empty(),
            renames: renames.map(|(old, new)| (old.to_owned(), new)).collect(),
            arguments: self.analysis.facts.arguments(node).iter().chain(constants).map(constant).collect(),
            original: None,
        }
    }

    fn knowledge(&self, contents: &Contents, node: Node, name: &str) -> Knowledge {
        let (program, facts) = (self.analysis.program, &self.analysis.facts);
        let (definition, is_exact) = (program.definition(node), program.is_exact(node));
        let visibility = match program.exposure(node) {
            _ if self.role(contents, node) == Some(Role::Private) => Visibility::Default,
            Exposure::Internal => Visibility::Hidden,
            _ => program.graph.symbols[definition.symbol as usize].visibility,
        };
        let is_variable = definition.kind == Kind::Variable;
        Knowledge {
            name: name.to_owned(),
            visibility,
            align: definition.align,
            effects: facts[node].effects,
            parameters: (is_exact && definition.kind == Kind::Function).then_some(definition.parameters),
            size: (is_exact && is_variable).then_some(definition.size),
            is_constant: facts.is_constant(program, node),
            is_unaliased: is_variable && !facts[node].is_aliased,
        }
    }
}
