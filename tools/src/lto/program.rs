//! The indexes of all units as one graph, with each symbol resolved to the definition that the linker would pick.

use super::index::{Argument, Call, Definition, Graph, Index, Node, SymbolId, Use};
use crate::Error;
use rustc_hash::FxHashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use xxhash_rust::xxh3::xxh3_64;

/// One object that was compiled with `-flto`.
pub(super) struct Unit {
    /// What messages call it.
    pub(super) label: String,
    pub(super) source: String,
    pub(super) options: Vec<String>,
    path: PathBuf,
    /// Its bodies within that file.
    bodies: Range<u64>,
    /// Sets its static symbols apart from those of other units, wherever the object is and whatever is in it.
    pub(super) tag: u32,
}

/// What the world outside the units can do with a definition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Exposure {
    /// Nothing: every use is in the graph.
    #[default]
    Internal,
    /// Use it.
    Exported,
    /// Use it, and put another in its place when the program is loaded.
    Interposable,
    /// Override it in a later link.
    Weak,
    /// Merge it with other tentative definitions.
    Common,
}

#[derive(Default)]
pub(super) struct Program {
    pub(super) graph: Graph,
    pub(super) units: Vec<Unit>,
    pub(super) constructors: Vec<(SymbolId, u32)>,
    pub(super) destructors: Vec<(SymbolId, u32)>,
    /// How many operations training executed.
    pub(super) executed: f64,
    /// For each symbol, its definition, unless that is in no unit.
    pub(super) targets: Vec<Option<Node>>,
    /// For each definition.
    pub(super) exposures: Vec<Exposure>,
    /// The names whose undefined references go to `__wrap_NAME`.
    pub(super) wrapped: FxHashSet<String>,
    /// Whether the result will be linked with others, whose sources may have the same names.
    pub(super) is_partial: bool,
    unit_numbers: Vec<u32>,
    tags: FxHashSet<u32>,
}

impl Program {
    /// Adds a unit, and returns its symbols.
    pub(super) fn add(
        &mut self,
        index: Index,
        label: String,
        path: PathBuf,
        bodies: Range<u64>,
    ) -> Result<Range<SymbolId>, Error> {
        let Index { source, options, executed, constructors, destructors, graph } = index;
        let first = self.graph.symbols.len() as SymbolId;
        let salts = graph.definitions.iter().filter(|_| self.is_partial).map(|definition| definition.body.checksum);
        let mut tag = salts.fold(xxh3_64(source.as_bytes()), u64::wrapping_add) as u32;
        if !self.graph.append(graph) {
            return Err(Error::input("the program has more than 2^32 symbols, calls or bytes of names"));
        }
        let renumbered = |(symbol, priority)| (symbol + first, priority);
        self.constructors.extend(constructors.into_iter().map(renumbered));
        self.destructors.extend(destructors.into_iter().map(renumbered));
        self.executed += executed;
        self.unit_numbers.resize(self.graph.definitions.len(), self.units.len() as u32);
        while !self.tags.insert(tag) {
            tag = tag.wrapping_add(1);
        }
        self.units.push(Unit { label, source, options, path, bodies, tag });
        Ok(first..self.graph.symbols.len() as SymbolId)
    }

    pub(super) fn nodes(&self) -> Range<Node> {
        0..self.graph.definitions.len() as Node
    }

    pub(super) fn definition(&self, node: Node) -> &Definition {
        &self.graph.definitions[node as usize]
    }

    pub(super) fn name(&self, node: Node) -> &str {
        self.graph.name(self.definition(node).symbol)
    }

    pub(super) fn target(&self, symbol: SymbolId) -> Option<Node> {
        self.targets[symbol as usize]
    }

    pub(super) fn exposure(&self, node: Node) -> Exposure {
        self.exposures[node as usize]
    }

    /// Whether this is the definition that will run, so that others may rely on what it does.
    pub(super) fn is_exact(&self, node: Node) -> bool {
        matches!(self.exposure(node), Exposure::Internal | Exposure::Exported)
    }

    /// Whether it is a constant that has no name in the source.
    pub(super) fn is_literal(&self, node: Node) -> bool {
        self.definition(node).is_constant && self.name(node).starts_with('.')
    }

    /// The position of its unit.
    pub(super) fn unit_number(&self, node: Node) -> usize {
        self.unit_numbers[node as usize] as usize
    }

    pub(super) fn unit(&self, node: Node) -> &Unit {
        &self.units[self.unit_number(node)]
    }

    pub(super) fn uses(&self, node: Node) -> &[Use] {
        &self.graph.uses[self.definition(node).uses.range()]
    }

    /// Its direct calls and its guesses.
    pub(super) fn calls(&self, node: Node) -> &[Call] {
        &self.graph.calls[self.definition(node).calls.range()]
    }

    /// Its direct calls of functions in the units.
    pub(super) fn callees(&self, node: Node) -> impl Iterator<Item = (&Call, Node)> {
        self.calls(node).iter().filter(|call| !call.is_guess).filter_map(|call| Some((call, self.target(call.callee)?)))
    }

    pub(super) fn arguments(&self, call: &Call) -> &[Argument] {
        &self.graph.arguments[call.arguments.range()]
    }

    /// The symbols that its body names, with repeats.
    pub(super) fn references(&self, node: Node) -> impl Iterator<Item = SymbolId> {
        let called = self.calls(node).iter().filter(|call| !call.is_guess).map(|call| call.callee);
        called.chain(self.uses(node).iter().map(|used| used.symbol))
    }

    /// The constructors and destructors.
    pub(super) fn startup(&self) -> impl Iterator<Item = SymbolId> {
        self.constructors.iter().chain(&self.destructors).map(|call| call.0)
    }

    /// Reads the texts of these definitions from their objects.
    pub(super) fn load(&self, nodes: &[Node]) -> Result<Vec<String>, Error> {
        let mut texts = Vec::new();
        for neighbours in nodes.chunk_by(|&first, &second| self.unit_number(first) == self.unit_number(second)) {
            let unit = self.unit(neighbours[0]);
            let file = File::open(&unit.path).map_err(|error| Error::io("read", &unit.path, error))?;
            for &node in neighbours {
                let (label, name) = (&unit.label, self.name(node));
                let damaged = || Error::input(format!("`{label}` is damaged: `{name}` does not match its checksum"));
                texts.push(self.read(&file, node).ok_or_else(damaged)?);
            }
        }
        Ok(texts)
    }

    fn read(&self, file: &File, node: Node) -> Option<String> {
        let (body, bodies) = (self.definition(node).body, &self.unit(node).bodies);
        let start = bodies.start.checked_add(body.offset)?;
        let mut bytes =
            (start.checked_add(body.length.into())? <= bodies.end).then(|| vec![0; body.length as usize])?;
        file.read_exact_at(&mut bytes, start).ok()?;
        String::from_utf8(bytes).ok().filter(|text| xxh3_64(text.as_bytes()) == body.checksum)
    }
}
