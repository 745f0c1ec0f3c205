//! Metadata: locations, alias types, branch weights and loop pragmas.
//!
//! None of it changes what a program means, so a node that makes no sense is ignored.

use super::MAX_NESTING;
use super::lexer::{Kind, Lexer, unescape_text};
use crate::{AliasTag, LoopAttrs, LoopHints, Name, Origin, SourcePosition, TagStep};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The number of a node.
pub(super) type NodeId = u32;

pub(super) struct Metadata<'s> {
    source: &'s str,
    offsets: FxHashMap<NodeId, usize>,
    nodes: FxHashMap<NodeId, Rc<Node<'s>>>,
    origins: FxHashMap<NodeId, Option<Origin>>,
    tags: FxHashMap<NodeId, Option<AliasTag>>,
}

/// A tuple, whose keys are empty, or a specialized node such as `!DILocation(line: 3)`.
struct Node<'s> {
    kind: &'s str,
    items: Vec<(&'s str, Item<'s>)>,
}

#[derive(Clone, Copy)]
enum Item<'s> {
    Node(NodeId),
    Text(&'s str),
    Number(u64),
    Other,
}

impl<'s> Item<'s> {
    fn node(self) -> Option<NodeId> {
        if let Self::Node(id) = self { Some(id) } else { None }
    }

    fn text(self) -> Option<&'s str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn number(self) -> Option<u64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    fn small(self) -> u32 {
        self.number().and_then(|number| number.try_into().ok()).unwrap_or(0)
    }
}

impl<'s> Node<'s> {
    fn read(mut lexer: Lexer<'s>) -> Option<Self> {
        lexer.eat_word("distinct");
        let (kind, open, close) =
            if lexer.eat(b'!') { ("", b'{', b'}') } else { (lexer.take(Kind::Metadata)?, b'(', b')') };
        lexer.expect(open).ok()?;
        let mut items = Vec::new();
        while lexer.has_item(close, items.is_empty()).ok()? {
            let (key, mut item) = (lexer.take(Kind::Label).unwrap_or(""), Item::Other);
            let is_i32 = lexer.word() == "i32";
            while !lexer.at(b',') && !lexer.at(close) {
                let text = lexer.token.text;
                item = match (lexer.token.kind, text) {
                    (Kind::Metadata, _) => text.parse().map_or(Item::Other, Item::Node),
                    (Kind::String, _) => Item::Text(text),
                    (_, "true" | "false") => Item::Number((text == "true").into()),
                    _ if is_i32 => text.parse::<i64>().map_or(Item::Other, |bits| Item::Number((bits as u32).into())),
                    _ => text.parse().map_or(Item::Other, Item::Number),
                };
                lexer.skip_group().ok()?;
            }
            items.push((key, item));
        }
        Some(Self { kind, items })
    }

    fn field(&self, key: &str) -> Item<'s> {
        self.items.iter().take(32).find(|item| item.0 == key).map_or(Item::Other, |item| item.1)
    }

    fn at(&self, index: usize) -> Item<'s> {
        self.items.get(index).map_or(Item::Other, |item| item.1)
    }
}

/// A line and column in a source function.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) origin: Origin,
    pub(super) line: u32,
    pub(super) column: u32,
}

impl<'s> Metadata<'s> {
    pub(super) fn new(source: &'s str) -> Self {
        let (offsets, nodes, origins, tags) = Default::default();
        Self { source, offsets, nodes, origins, tags }
    }

    pub(super) fn define(&mut self, name: &str, offset: usize) {
        if let Ok(id) = name.parse() {
            self.offsets.insert(id, offset);
        }
    }

    /// The text from `offset` to the end of its line, with all that comes before.
    fn through_line(&self, offset: usize) -> &'s str {
        self.source[offset..].find('\n').map_or(self.source, |length| &self.source[..offset + length])
    }

    fn node(&mut self, id: NodeId) -> Option<Rc<Node<'s>>> {
        if let Some(offset) = self.offsets.remove(&id) {
            self.nodes.insert(id, Rc::new(Node::read(Lexer::new(self.through_line(offset), offset))?));
        }
        self.nodes.get(&id).cloned()
    }

    fn child(&mut self, node: &Node<'s>, key: &str) -> Option<Rc<Node<'s>>> {
        self.node(node.field(key).node()?)
    }

    /// Where the `!dbg` of the statement at `offset` points.
    pub(super) fn position_of_statement(&mut self, offset: usize) -> Option<SourcePosition> {
        // `invoke` and `callbr` go on in a second line.
        let mut lexer = Lexer::new(self.source, offset);
        while lexer.on_same_line() || lexer.token.offset == offset || lexer.word() == "to" {
            let token = lexer.next();
            match token.kind {
                Kind::End => break,
                Kind::Metadata if token.text == "dbg" => {
                    let Place { origin, line, column } = self.place(lexer.token.text.parse().ok()?)?;
                    return Some(SourcePosition { file: origin.file, line, column });
                }
                _ => {}
            }
        }
        None
    }

    /// The place of a `DILocation`, or that of a function or global variable.
    pub(super) fn place(&mut self, id: NodeId) -> Option<Place> {
        let node = self.node(id)?;
        let (scope, node) = match node.kind {
            "DILocation" => (node.field("scope").node()?, node),
            "DIGlobalVariableExpression" => (node.field("var").node()?, self.child(&node, "var")?),
            _ => (id, node),
        };
        let (line, column) = (node.field("line").small(), node.field("column").small());
        let origin = self.origin(scope, 0)?;
        (line != 0).then_some(Place { origin, line, column })
    }

    fn origin(&mut self, scope: NodeId, depth: u32) -> Option<Origin> {
        if let Some(known) = self.origins.get(&scope) {
            return known.clone();
        }
        let node = self.node(scope).filter(|_| depth < MAX_NESTING)?;
        let line = match node.field("scope").node() {
            Some(outer) if node.kind != "DISubprogram" => self.origin(outer, depth + 1).map_or(0, |origin| origin.line),
            _ => node.field("line").small(),
        };
        let origin = self.file_name(scope).map(|file| Origin::source(file, line));
        self.origins.insert(scope, origin.clone());
        origin
    }

    /// The file of a scope, relative to the directory of the compilation or else absolute.
    fn file_name(&mut self, scope: NodeId) -> Option<Name> {
        let mut node = self.node(scope)?;
        let file = self.child(&node, "file")?;
        let (name, directory) = (file.field("filename").text()?, file.field("directory").text().unwrap_or(""));
        if name.starts_with('/') || matches!(directory, "" | ".") {
            return Some(unescape_text(name).into());
        }
        for _ in 0..MAX_NESTING {
            let Some(outer) = self.child(&node, "unit").or_else(|| self.child(&node, "scope")) else { break };
            node = outer;
        }
        let is_here = self.child(&node, "file").and_then(|main| main.field("directory").text()) == Some(directory);
        Some(if is_here { unescape_text(name) } else { unescape_text(&format!("{directory}/{name}")) }.into())
    }

    pub(super) fn alias_tag(&mut self, id: NodeId) -> Option<AliasTag> {
        if let Some(known) = self.tags.get(&id) {
            return known.clone();
        }
        let tag = self.tag_path(id).and_then(AliasTag::new);
        self.tags.insert(id, tag.clone());
        tag
    }

    /// A tag is `{base, scalar, offset}`, and a type `{name, member, offset, ...}`; a scalar's member is its parent.
    fn tag_path(&mut self, id: NodeId) -> Option<Vec<TagStep>> {
        let tag = self.node(id)?;
        let (mut ty, mut offset) = (self.node(tag.at(0).node()?)?, tag.at(2).number()?);
        let mut path = Vec::new();
        while path.len() < MAX_NESTING as usize {
            let name = ty.at(0).text()?;
            if name == "omnipotent char" || ty.items.len() == 1 {
                return Some(path);
            }
            path.push(TagStep { name: unescape_text(name).into(), offset });
            let (members, _) = ty.items[1..].as_chunks::<2>();
            let started = members.partition_point(|[_, start]| start.1.number().is_some_and(|start| start <= offset));
            let [member, start] = *members.get(started.checked_sub(1)?)?;
            (ty, offset) = (self.node(member.1.node()?)?, offset.checked_sub(start.1.number()?)?);
        }
        None
    }

    pub(super) fn first_string(&mut self, id: NodeId) -> Option<&'s str> {
        self.node(id)?.at(0).text()
    }

    /// The weights in a `!prof` node, if there are `count` of them.
    pub(super) fn branch_weights(&mut self, id: NodeId, count: usize) -> Option<Vec<u64>> {
        let node = self.node(id).filter(|node| node.at(0).text() == Some("branch_weights"))?;
        let first = if node.at(1).text().is_some() { 2 } else { 1 };
        let weights = node.items.get(first..).filter(|weights| weights.len() == count)?;
        weights.iter().map(|weight| weight.1.number()).collect()
    }

    /// The pragmas of a loop, and where its statement starts.
    pub(super) fn loop_attrs(&mut self, id: NodeId) -> Option<(LoopAttrs, Option<Place>)> {
        let (mut attrs, mut start) = (LoopAttrs::default(), None);
        for id in self.node(id)?.items.iter().skip(1).take(64).filter_map(|item| item.1.node()) {
            let Some(property) = self.node(id) else { continue };
            match property.at(0).text().and_then(|name| name.strip_prefix("llvm.loop.")) {
                Some(name) => apply_pragma(&mut attrs, name, property.at(1).small()),
                None if start.is_none() => start = self.place(id),
                None => {}
            }
        }
        Some((attrs, start))
    }
}

fn apply_pragma(attrs: &mut LoopAttrs, name: &str, value: u32) {
    match (name, value) {
        ("mustprogress", _) => attrs.hints |= LoopHints::MUST_PROGRESS,
        ("unroll.disable", _) | ("unroll.count", 1) => attrs.hints |= LoopHints::NO_UNROLL,
        ("unroll.enable", _) => attrs.hints |= LoopHints::UNROLL,
        ("unroll.full", _) => attrs.hints |= LoopHints::UNROLL_FULLY,
        ("unroll.count", 2..) => attrs.unroll_count = Some(value),
        ("vectorize.enable", 0) | ("vectorize.width" | "isvectorized", 1) => attrs.hints |= LoopHints::NO_VECTORIZE,
        ("vectorize.enable", _) => attrs.hints |= LoopHints::VECTORIZE,
        ("vectorize.width", 2..) => attrs.vector_width = Some(value),
        ("interleave.count", 1..) => attrs.interleave_count = Some(value),
        _ => {}
    }
}
