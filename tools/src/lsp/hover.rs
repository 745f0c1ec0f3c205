//! What is known of the name or loop under the cursor.

use super::document::Document;
use super::names::name_of;
use super::statements::Statement;
use crate::profile::text::{histogram_table, printable};
use hopt_ir::analysis::{Dominators, Frequencies, Loop, Loops};
use hopt_ir::text::editing;
use hopt_ir::{Block, Function, Name, Opcode, Region, Value};
use hopt_passes::listing;
use lsp_types::{Hover, HoverContents, MarkupContent, MarkupKind};

const MAX_DECLARATION_CHARS: usize = 400;

/// Something in a body that a token defines.
#[derive(Clone, Copy)]
enum Subject {
    Value(Value),
    Block(Block),
    /// A `for` or `while`, by its header.
    Loop(Block),
}

pub(super) fn at(document: &Document<'_>, offset: usize, shows_markdown: bool) -> Option<Hover> {
    let outline = document.outline();
    let token = outline.token_at(offset)?;
    let defined = outline.definitions[token].or(starts_loop(document, token).then_some(token))?;
    let item = outline.item_around(defined)?;
    let paragraphs = match defined == item[0].head + 1 {
        true => vec![declaration(document, &item[0])],
        false => {
            let (_, name) = name_of(document.text(), &outline.tokens[item[0].head + 1])?;
            let func = document.parsed().0.functions.get(&*name)?;
            describe(func, subject(document, item, func, defined)?)
        }
    };
    // Every line starts with words or a sigil of ours, so no name can close the fence.
    let (kind, value) = match (shows_markdown, &paragraphs[..]) {
        (true, [only]) => (MarkupKind::Markdown, format!("```hir\n{only}\n```")),
        (true, [code, rest @ ..]) => {
            (MarkupKind::Markdown, format!("```hir\n{code}\n```\n```text\n{}\n```", rest.join("\n\n")))
        }
        _ => (MarkupKind::PlainText, paragraphs.join("\n\n")),
    };
    Some(Hover { contents: HoverContents::Markup(MarkupContent { kind, value }), range: Some(document.range(token)) })
}

fn starts_loop(document: &Document<'_>, token: usize) -> bool {
    let outline = document.outline();
    matches!(document.spelling(token), "for" | "while") && outline.statements[outline.statement_of(token)].head == token
}

/// On one line, and without its comments.
fn declaration(document: &Document<'_>, statement: &Statement) -> String {
    let (tokens, mut text) = (&document.outline().tokens, String::new());
    for token in statement.tokens.clone().take(MAX_DECLARATION_CHARS) {
        let is_apart = !text.is_empty() && tokens[token - 1].span.end < tokens[token].span.start;
        text.extend([if is_apart { " " } else { "" }, document.spelling(token)]);
    }
    let cut = text.char_indices().nth(MAX_DECLARATION_CHARS);
    printable(&cut.map_or_else(|| text.clone(), |(end, _)| format!("{} ...", &text[..end])))
}

/// What the token `defined` defines. Regions may reuse a name, so this counts the definitions of it.
fn subject(document: &Document<'_>, item: &[Statement], func: &Function, defined: usize) -> Option<Subject> {
    let (outline, text) = (document.outline(), document.text());
    if document.spelling(defined) == "{" {
        return Some(Subject::Block(func.entry()));
    }
    let name = name_of(text, &outline.tokens[defined]);
    let earlier = (item[0].head..defined).filter(|&token| match name {
        Some(_) => outline.is_definition(token) && name_of(text, &outline.tokens[token]) == name,
        None => starts_loop(document, token),
    });
    let is_called = |sigil: char, own: Option<&Name>| {
        name.as_ref().is_some_and(|(wanted, name)| *wanted == sigil && own.is_some_and(|own| own.as_str() == name))
    };
    let mut subjects = Vec::new();
    list_in_text_order(func, func.body(), &mut subjects);
    subjects.retain(|subject| match *subject {
        Subject::Value(value) => is_called('%', func.value_name(value)),
        Subject::Block(block) => is_called('^', func.block_name(block)),
        Subject::Loop(_) => name.is_none(),
    });
    subjects.get(earlier.count()).copied()
}

fn list_in_text_order(func: &Function, region: Region, subjects: &mut Vec<Subject>) {
    for block in func.region_blocks(region) {
        subjects.extend(func.block_args(block).iter().copied().map(Subject::Value).chain([Subject::Block(block)]));
        for op in func.ops(block) {
            subjects.extend(func.results(op).iter().copied().map(Subject::Value));
            if matches!(func.opcode(op), Opcode::For | Opcode::While) {
                subjects.push(Subject::Loop(func.region_entry(func.regions(op)[0])));
            }
            func.regions(op).iter().for_each(|&inner| list_in_text_order(func, inner, subjects));
        }
    }
}

/// Paragraphs, of which the first is in the notation of `.hir`.
fn describe(func: &Function, subject: Subject) -> Vec<String> {
    let dominators = Dominators::new(func);
    let loops = Loops::new(func, &dominators);
    let frequency = |block| {
        let runs = Frequencies::new(func, &dominators, &loops).block(block);
        format!("runs about {runs:.2} times for each call")
    };
    let (lp, mut paragraphs) = match subject {
        Subject::Value(value) => {
            let home = func.def_block(value).and_then(|block| loops.loop_of(block));
            let evolution = home.into_iter().flat_map(|lp| loops.ancestors(lp)).find_map(|lp| {
                let evolution = printable(&listing::evolution(func, &loops, &dominators, lp, value)?);
                Some(format!("SCEV {evolution} in {}", loop_name(func, loops.header(lp))))
            });
            // The results of a `for` or `while` are about that loop more than about the one around it.
            let own = func.def_op(value).and_then(|op| loops.iter().find(|&lp| loops.op(lp) == Some(op)));
            let typed = format!("{}: {}", value_name(func, value), func.ty(value));
            (own.or(home), [typed].into_iter().chain(evolution).collect())
        }
        Subject::Block(block) => (loops.loop_of(block), vec![block_name(func, block), frequency(block)]),
        Subject::Loop(header) => (loops.headed_by(header), vec![loop_name(func, header), frequency(header)]),
    };
    paragraphs.extend(lp.map(|lp| describe_loop(func, &loops, &dominators, lp)));
    paragraphs
}

fn describe_loop(func: &Function, loops: &Loops, dominators: &Dominators, lp: Loop) -> String {
    let (header, count) = (loops.header(lp), printable(&listing::trip_count(func, loops, dominators, lp)));
    let trips = func.loop_attrs(header).and_then(|attrs| attrs.trips.as_ref());
    let chart = trips.map(|trips| format!("trips {trips}, mean {:.2}\n{}", trips.mean(), histogram_table(trips)));
    format!("{}: count {count}\n{}", loop_name(func, header), chart.as_deref().map_or("no histogram", str::trim_end))
}

/// As it is written. The printer would add a suffix if another region has the name too.
fn value_name(func: &Function, value: Value) -> String {
    editing::spelling('%', func.value_name(value).map_or("", |name| name))
}

fn block_name(func: &Function, block: Block) -> String {
    editing::spelling('^', func.block_name(block).map_or("entry", |name| name))
}

fn loop_name(func: &Function, header: Block) -> String {
    let region = func.region_of(header);
    match (func.region_owner(region).filter(|_| func.region_entry(region) == header), func.block_args(header)) {
        (Some(op), &[first, ..]) => format!("{} {}", func.opcode(op), value_name(func, first)),
        (Some(op), []) => func.opcode(op).to_string(),
        (None, _) => format!("loop {}", block_name(func, header)),
    }
}
