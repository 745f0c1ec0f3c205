//! Reads `{key = value, word}` lists, the `word(value)` settings of symbols and parameters, and what they hold.

use super::literal::{self, alignment, number, string};
use super::syntax::{Node, NodeExt, Parts, Place, Result, Rule};
use crate::profile::{BranchPaths, Bucket, Histogram, Residues, ValueProfile};
use crate::{
    AliasTag, Function, Loc, LoopAttrs, LoopHints, LoopOrigin, Name, Origin, Param, ParamAttrs, Passing, TagStep, Type,
};
use smallvec::SmallVec;
use std::borrow::Cow;

struct Entry<'t> {
    place: Place,
    key: Cow<'t, str>,
    values: SmallVec<[Node<'t>; 1]>,
}

/// Attributes that have not been asked for yet. Those that nobody asks for are errors.
#[derive(Default)]
pub(super) struct Attributes<'t> {
    entries: Vec<Entry<'t>>,
}

impl<'t> Attributes<'t> {
    pub(super) fn from_dictionary(dictionary: Option<Node<'t>>) -> Result<Self> {
        Self::new(dictionary.into_iter().flat_map(NodeExt::parts))
    }

    /// Takes the settings at the start of `parts`.
    pub(super) fn from_settings(parts: &mut Parts<'t>) -> Result<Self> {
        Self::new(std::iter::from_fn(|| parts.optional(Rule::setting).or_else(|| parts.optional(Rule::abi_word))))
    }

    fn new(nodes: impl Iterator<Item = Node<'t>>) -> Result<Self> {
        let entry = |node: Node<'t>| {
            let (place, mut parts) = (node.place(), node.parts());
            let key = literal::text(parts.required().as_str())?;
            let unwrap =
                |value: Node<'t>| if value.as_rule() == Rule::entry_value { value.parts().required() } else { value };
            Ok(Entry { place, key, values: parts.map(unwrap).collect() })
        };
        Ok(Self { entries: nodes.map(entry).collect::<Result<_>>()? })
    }

    /// The first word without a value that `read` knows.
    pub(super) fn keyword<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let index = self.entries.iter().position(|entry| entry.values.is_empty() && read(&entry.key).is_some())?;
        read(&self.entries.remove(index).key)
    }

    pub(super) fn has(&mut self, word: &str) -> bool {
        self.keyword(|key| (key == word).then_some(())).is_some()
    }

    /// The union of all the words that `read` knows.
    pub(super) fn flags<T: Default + std::ops::BitOrAssign>(&mut self, read: impl Fn(&str) -> Option<T>) -> T {
        let mut flags = T::default();
        self.entries
            .retain(|entry| read(&entry.key).filter(|_| entry.values.is_empty()).map(|flag| flags |= flag).is_none());
        flags
    }

    fn values<const N: usize>(&mut self, key: &str) -> Result<Option<[Node<'t>; N]>> {
        let Some(index) = self.entries.iter().position(|entry| entry.key == key) else { return Ok(None) };
        let entry = self.entries.remove(index);
        let wrong = |_| entry.place.error(format!("`{key}` takes {N} value{}", if N == 1 { "" } else { "s" }));
        entry.values.into_vec().try_into().map(Some).or_else(wrong)
    }

    pub(super) fn get<T>(&mut self, key: &str, read: impl FnOnce(&Node<'t>) -> Result<T>) -> Result<Option<T>> {
        self.values(key)?.map(|[value]| read(&value)).transpose()
    }

    /// All that are left, each with its one value.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Result<(Name, Node<'t>)>> {
        self.entries.drain(..).map(|mut entry| match entry.values.pop() {
            Some(value) => Ok((Name::from(&*entry.key), value)),
            None => entry.place.error(format!("`{}` needs a value", entry.key)),
        })
    }

    /// Fails if any are left. `owner` names what they are on.
    pub(super) fn finish(self, owner: impl std::fmt::Display) -> Result<()> {
        let Some(Entry { place, key, .. }) = self.entries.first() else { return Ok(()) };
        place.error(format!("`{key}` is repeated, or is not an attribute of {owner}"))
    }

    pub(super) fn param(mut self, ty: Type) -> Result<Param> {
        let passing = match self.values("byval")? {
            Some([size, align]) => Some(Passing::ByValue { size: number(&size)?, align: alignment(&align)? }),
            None => self.keyword(|word| match word {
                "signext" => Some(Passing::SignExtend),
                "zeroext" => Some(Passing::ZeroExtend),
                "sret" => Some(Passing::StructReturn),
                _ => None,
            }),
        };
        let param = Param { ty, passing: passing.unwrap_or(Passing::Direct), attrs: self.flags(ParamAttrs::from_name) };
        self.finish("a parameter").map(|()| param)
    }

    pub(super) fn loop_attrs(&mut self, func: &mut Function) -> Result<Option<LoopAttrs>> {
        let attrs = LoopAttrs {
            trips: self.get("trips", histogram)?,
            origin: self.get("origin", loop_origin)?,
            loc: self.get("start", |node| location(func, node))?.unwrap_or_default(),
            unroll_count: self.get("unroll_count", number)?,
            vector_width: self.get("vector_width", number)?,
            interleave_count: self.get("interleave_count", number)?,
            tune_chunks: self.get("tune_chunks", number)?,
            hints: self.flags(LoopHints::from_name),
        };
        Ok((attrs != LoopAttrs::default()).then_some(attrs))
    }
}

/// The parts of `node`, which must be a `rule`, as in `example`.
fn expect<'t>(node: &Node<'t>, rule: Rule, example: &str) -> Result<Parts<'t>> {
    if node.as_rule() == rule {
        Ok(node.clone().parts())
    } else {
        node.error(format!("expected a value like `{example}`"))
    }
}

/// The results after a `->`.
pub(super) fn arrow(node: Node<'_>) -> Result<Vec<Param>> {
    let result = |node: Node<'_>| {
        let mut parts = node.parts();
        let ty = literal::ty(parts.required())?;
        Attributes::from_settings(&mut parts)?.param(ty)
    };
    node.parts().map(result).collect()
}

pub(super) fn origin(node: &Node<'_>) -> Result<Origin> {
    let mut parts = expect(node, Rule::origin, "\"file.c\":12")?;
    Ok(Origin::source(string(&parts.required())?.into(), number(&parts.required())?))
}

pub(super) fn location(func: &mut Function, node: &Node<'_>) -> Result<Loc> {
    let mut parts = expect(node, Rule::location, "loc(12:5)")?;
    let (line, column) = (number(&parts.required())?, number(&parts.required())?);
    let origin = match (parts.next(), func.origins().first()) {
        (Some(other), _) => origin(&other)?,
        (None, Some(own)) if !own.implicit => own.clone(),
        (None, _) => return node.error("this location needs a `source(\"file\":line)` on its function"),
    };
    Ok(func.locate(&origin, line, column))
}

fn loop_origin(node: &Node<'_>) -> Result<LoopOrigin> {
    let mut parts = expect(node, Rule::loop_origin, "@function#0")?;
    Ok(LoopOrigin { function: Name::from(&*literal::name(&parts.required())?), index: number(&parts.required())? })
}

pub(super) fn numbers<T: TryFrom<i128>>(node: &Node<'_>) -> Result<Vec<T>> {
    expect(node, Rule::list, "[1, 2]")?.map(|element| number(&element)).collect()
}

pub(super) fn weights(node: &Node<'_>) -> Result<Vec<Option<u64>>> {
    let weight = |element: Node<'_>| (element.as_rule() != Rule::unknown).then(|| number(&element)).transpose();
    expect(node, Rule::list, "[90, 10]")?.map(weight).collect()
}

pub(super) fn alias_tag(node: &Node<'_>) -> Result<AliasTag> {
    let step = |element: Node<'_>| {
        let mut parts = expect(&element, Rule::tag_step, "\"struct S\"+8")?;
        let name = string(&parts.required())?.into();
        Ok(TagStep { name, offset: parts.next().map_or(Ok(0), |offset| number(&offset))? })
    };
    let path = expect(node, Rule::list, "[\"int\"]")?.map(step).collect::<Result<_>>()?;
    AliasTag::new(path).map_or_else(|| node.error("a tag names at least one type"), Ok)
}

pub(super) fn value_profile(node: &Node<'_>) -> Result<ValueProfile> {
    let mut parts = expect(node, Rule::value_profile, "top<8: 90; of 100>")?;
    let (mut common, mut targets) = (Vec::<(i64, u64)>::new(), Vec::<(Name, u64)>::new());
    while let Some(mut sighting) = parts.optional(Rule::sighting).map(NodeExt::parts) {
        match sighting.optional(Rule::symbol) {
            Some(target) => targets.push((Name::from(&*literal::name(&target)?), number(&sighting.required())?)),
            None => common.push((number(&sighting.required())?, number(&sighting.required())?)),
        }
    }
    let counts = common.iter().map(|entry| entry.1).chain(targets.iter().map(|entry| entry.1));
    let total = parts.next().map_or(Ok(counts.fold(0, u64::saturating_add)), |total| number(&total))?;
    match (common.is_empty(), targets.is_empty()) {
        (_, true) => Ok(ValueProfile::new(common, total)),
        (true, _) => Ok(ValueProfile::of_targets(targets, total)),
        _ => node.error("a value profile holds either numbers or functions"),
    }
}

pub(super) fn branch_paths(node: &Node<'_>) -> Result<BranchPaths> {
    let mut parts = expect(node, Rule::branch_paths, "of<@f, [0: 90, 2: 5], [1: 60]>")?;
    let function = Name::from(&*literal::name(&parts.required())?);
    let path = |sighting: Node<'_>| {
        let mut parts = sighting.parts();
        let label = parts.required();
        if label.as_rule() != Rule::integer {
            return label.error("a path is labelled by a number");
        }
        Ok((number(&label)?, number(&parts.required())?))
    };
    Ok(BranchPaths::new(function, parts.map(|edge| edge.parts().map(path).collect()).collect::<Result<_>>()?))
}

fn histogram(node: &Node<'_>) -> Result<Histogram> {
    let mut parts = expect(node, Rule::histogram, "hist<3: 100>")?;
    let buckets = std::iter::from_fn(|| parts.optional(Rule::bucket)).map(bucket).collect::<Result<_>>()?;
    let histogram = Histogram::new(buckets, parts.next().map(residues).transpose()?);
    histogram.map_or_else(|| node.error("the ranges of a histogram must ascend and not overlap"), Ok)
}

fn bucket(node: Node<'_>) -> Result<Bucket> {
    let mut parts: Vec<Node<'_>> = node.parts().collect();
    let entries = parts.pop().map_or(Ok(0), |entries| number(&entries))?;
    let exact = parts.pop_if(|mark| mark.as_rule() == Rule::approximate).is_none();
    let low = number(&parts[0])?;
    let high = match &parts[1..] {
        [] => low,
        [_range] => u64::MAX,
        [.., high] => number(high)?,
    };
    Ok(Bucket { low, high, entries, exact })
}

fn residues(node: Node<'_>) -> Result<Residues> {
    let mut parts = node.parts();
    let modulus = parts.required();
    let exact = parts.optional(Rule::approximate).is_none();
    let entries: Vec<u64> = parts.map(|entries| number(&entries)).collect::<Result<_>>()?;
    if number::<usize>(&modulus)? != entries.len() {
        return modulus.error(format!("the modulus is {}, but {} residues follow", modulus.as_str(), entries.len()));
    }
    Ok(Residues { entries, exact })
}
