//! The entries of the `{key = value, word}` lists on operations and loops.

use super::literal::{Sigil, branch_paths, identifier, list, quoted, value_profile};
use crate::dialect::Literal;
use crate::profile::Sections;
use crate::text::defaults;
use crate::{AliasTag, Attr, Block, Function, Loc, Op, Opcode};

/// `loc(line:column)`, with the origin unless it is the function's own. A place in IR text has none.
pub(super) fn location(func: &Function, loc: Loc) -> Option<String> {
    let origin = func.origin(loc).filter(|origin| !origin.implicit)?;
    let position = func.position(loc)?;
    let (line, column) = (position.line, position.column);
    Some(if func.origins().first() == Some(origin) {
        format!("loc({line}:{column})")
    } else {
        format!("loc({line}:{column}, {}:{})", quoted(origin.file.as_str()), origin.line)
    })
}

pub(super) fn of_loop(func: &Function, header: Block) -> Vec<String> {
    let Some(attrs) = func.loop_attrs(header) else { return Vec::new() };
    let valued = [
        attrs.trips.as_ref().map(|trips| format!("trips = {trips}")),
        attrs.origin.as_ref().map(|origin| format!("origin = {}#{}", Sigil('@', &origin.function), origin.index)),
        location(func, attrs.loc).map(|loc| format!("start = {loc}")),
        attrs.unroll_count.map(|count| format!("unroll_count = {count}")),
        attrs.vector_width.map(|width| format!("vector_width = {width}")),
        attrs.interleave_count.map(|count| format!("interleave_count = {count}")),
        attrs.tune_chunks.map(|chunks| format!("tune_chunks = {chunks}")),
    ];
    valued.into_iter().flatten().chain(attrs.hints.names().map(String::from)).collect()
}

pub(super) fn of_op(func: &Function, op: Op) -> Vec<String> {
    let mut entries = match (func.opcode(op), func.regions(op)) {
        (Opcode::For | Opcode::While, &[first, ..]) => of_loop(func, func.region_entry(first)),
        _ => of_attr(func, op),
    };
    if func.edges_of(op).any(|edge| func.weight(edge).is_some()) {
        let weight = |edge| func.weight(edge).map_or("_".to_owned(), |weight| weight.to_string());
        entries.push(format!("weights = [{}]", list(func.edges_of(op).map(weight))));
    }
    entries.extend(func.value_profile(op).map(|profile| format!("values = {}", value_profile(profile))));
    let paths = func.branch_paths(op).filter(|_| matches!(func.opcode(op), Opcode::Branch | Opcode::Switch));
    entries.extend(paths.map(|paths| format!("paths = {}", branch_paths(paths))));
    entries
}

fn of_attr(func: &Function, op: Op) -> Vec<String> {
    let mut entries = Vec::new();
    let word = |is_set: bool, word: &str| is_set.then(|| word.to_owned());
    let align = |align: u32, default| (align != default).then(|| format!("align = {align}"));
    match func.attr(op) {
        Attr::Slot { size, align: bytes } => entries.extend(align(*bytes, defaults::object_align(*size))),
        Attr::Access(access) => {
            entries.extend(align(access.align, defaults::access_align(func, op)));
            entries.extend(access.tag.as_ref().map(tag));
        }
        Attr::Prefetch { write, locality } => {
            entries.extend(word(*write, "write"));
            entries.extend((*locality != defaults::LOCALITY).then(|| format!("locality = {locality}")));
        }
        Attr::Shuffle(lanes) => entries.push(format!("lanes = [{}]", list(lanes.iter()))),
        Attr::Call(site) => entries.extend(site.attrs.names().map(String::from)),
        Attr::Asm(asm) => {
            entries.push(format!("template = {}", quoted(&asm.template)));
            entries.push(format!("constraints = {}", quoted(&asm.constraints)));
            entries.extend(word(asm.side_effects, "sideeffect"));
            entries.extend(word(asm.intel_syntax, "intel"));
        }
        Attr::Sections(sizes) if *sizes != Sections::default() => {
            entries.push(format!("sections = [{}, {}, {}]", sizes.linear, sizes.exponential, sizes.modulo));
        }
        Attr::Dialect(dialect) => entries.extend(dialect.attributes.iter().map(|(key, value)| match value {
            Literal::Int(number) => format!("{} = {number}", identifier(key)),
            Literal::Text(text) => format!("{} = {}", identifier(key), quoted(text)),
        })),
        Attr::None
        | Attr::IntPredicate(_)
        | Attr::FloatPredicate(_)
        | Attr::Scale(_)
        | Attr::Rmw(..)
        | Attr::Ordering(_)
        | Attr::Reduction(_)
        | Attr::Cases(_)
        | Attr::Sections(_) => {}
    }
    entries
}

fn tag(tag: &AliasTag) -> String {
    let steps = tag.path().iter().map(|step| match step.offset {
        0 => quoted(step.name.as_str()).to_string(),
        offset => format!("{}+{offset}", quoted(step.name.as_str())),
    });
    format!("tag = [{}]", list(steps))
}
