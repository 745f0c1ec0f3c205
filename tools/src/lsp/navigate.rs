//! Definitions, references, renaming and the list of symbols.

use super::document::Document;
use super::names::name_of;
use super::statements::{Role, Statement};
use hopt_ir::text::editing;
use lsp_types::{
    DocumentHighlight, DocumentHighlightKind, DocumentSymbol, DocumentSymbolResponse, Location, SymbolInformation,
    SymbolKind, TextEdit, WorkspaceEdit,
};

fn defining_token(document: &Document<'_>, offset: usize) -> Option<usize> {
    let outline = document.outline();
    outline.definitions[outline.token_at(offset)?]
}

/// The names that mean the same as the one at `offset`.
fn mentions(document: &Document<'_>, offset: usize) -> impl Iterator<Item = usize> {
    let (definitions, wanted) = (&document.outline().definitions, defining_token(document, offset));
    (0..definitions.len()).filter(move |&token| wanted.is_some() && definitions[token] == wanted)
}

pub(super) fn definition(document: &Document<'_>, offset: usize) -> Option<Location> {
    defining_token(document, offset).map(|token| document.location(token))
}

pub(super) fn references(document: &Document<'_>, offset: usize, with_definition: bool) -> Vec<Location> {
    let tokens =
        mentions(document, offset).filter(|&token| with_definition || !document.outline().is_definition(token));
    tokens.map(|token| document.location(token)).collect()
}

pub(super) fn highlights(document: &Document<'_>, offset: usize) -> Vec<DocumentHighlight> {
    let highlight = |token| {
        let is_definition = document.outline().is_definition(token);
        let kind = if is_definition { DocumentHighlightKind::WRITE } else { DocumentHighlightKind::READ };
        DocumentHighlight { range: document.range(token), kind: Some(kind) }
    };
    mentions(document, offset).map(highlight).collect()
}

/// `wanted` may have its sigil and quotes, or not. It must be new to the function, so that no use changes its meaning.
pub(super) fn rename(document: &Document<'_>, offset: usize, wanted: &str) -> Result<WorkspaceEdit, String> {
    let (outline, text) = (document.outline(), document.text());
    let defined = defining_token(document, offset).ok_or("there is no defined name here")?;
    let (sigil, _) = name_of(text, &outline.tokens[defined]).ok_or("give the entry block a label first")?;
    let name = editing::name(wanted.strip_prefix(sigil).unwrap_or(wanted)).filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| format!("`{wanted}` is not a name"))?;
    let spelling = editing::spelling(sigil, &name);
    let nearby = outline.item_around(defined).filter(|_| sigil != '@').unwrap_or(&outline.statements);
    let mut others = nearby.iter().flat_map(|statement| statement.tokens.clone());
    let taken = Some((sigil, name));
    if others.any(|other| outline.definitions[other] != Some(defined) && name_of(text, &outline.tokens[other]) == taken)
    {
        return Err(format!("`{spelling}` is in use"));
    }
    let edits = mentions(document, offset).map(|token| TextEdit::new(document.range(token), spelling.clone()));
    Ok(WorkspaceEdit::new([(document.uri.clone(), edits.collect())].into()))
}

/// The symbols of the module, with the labels of each function inside it if the client can show that.
#[expect(deprecated, reason = "the field `deprecated` must be given")]
pub(super) fn symbols(document: &Document<'_>, is_nested: bool) -> DocumentSymbolResponse {
    let outline = document.outline();
    let symbol = |token, kind, extent: &[Statement], children| DocumentSymbol {
        name: document.spelling(token).into(),
        detail: None,
        kind,
        tags: None,
        deprecated: None,
        range: document.lines.range(&outline.span(extent)),
        selection_range: document.range(token),
        children,
    };
    let declarations = outline.statements.iter().filter(|statement| statement.role == Role::Declaration);
    let items = declarations.filter_map(|declaration| outline.item_around(declaration.head)).map(|item| {
        let labels = item.iter().filter(|statement| statement.role == Role::Label);
        let blocks = labels.map(|label| symbol(label.head, SymbolKind::KEY, std::slice::from_ref(label), None));
        let is_function = document.spelling(item[0].head).ends_with("func");
        let kind = if is_function { SymbolKind::FUNCTION } else { SymbolKind::VARIABLE };
        symbol(item[0].head + 1, kind, item, Some(blocks.collect()))
    });
    let flat = |DocumentSymbol { name, kind, range, .. }| {
        let location = Location::new(document.uri.clone(), range);
        SymbolInformation { name, kind, tags: None, deprecated: None, location, container_name: None }
    };
    if is_nested { items.collect::<Vec<_>>().into() } else { items.map(flat).collect::<Vec<_>>().into() }
}
