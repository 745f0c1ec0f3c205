//! Reads a module: first its symbols, skipping the bodies, and then one body at a time.
//!
//! A body is read in two steps, since a name may be used above its definition. [`body`] and [`operation`]
//! create the blocks and operations; [`resolve`] then infers the types and fills in operands and edges.

mod attributes;
mod body;
mod draft;
mod items;
mod literal;
mod operation;
mod resolve;
mod syntax;

use super::MAX_TEXT_BYTES;
use crate::dialect::Dialects;
use crate::{Diagnostic, Module, Name, verify};
use body::BodyReader;
use items::Items;
use std::borrow::Cow;
use syntax::{Place, Result};

pub(super) fn module(file: Name, text: &str, dialects: &Dialects) -> std::result::Result<Module, Diagnostic> {
    let mut items = Items::default();
    let outcome = read_items(&mut items, text).and_then(|()| {
        read_bodies(&file, &mut items, dialects).collect::<Result<()>>()?;
        check_symbols(&items, text)
    });
    outcome.map(|()| items.module).map_err(|error| error.located(file, text))
}

/// Goes on after an error in a body, and leaves that body out.
pub(super) fn leniently(file: Name, text: &str, dialects: &Dialects) -> (Module, Vec<Diagnostic>) {
    /// Each takes a pass over the text to locate.
    const MAX_ERRORS: usize = 100;
    let mut items = Items::default();
    let outside = read_items(&mut items, text);
    let mut errors: Vec<_> = read_bodies(&file, &mut items, dialects).filter_map(Result::err).collect();
    match outside {
        // The bodies may only lack the symbols that were not reached.
        Err(error) => errors = vec![error],
        Ok(()) if errors.is_empty() => errors.extend(check_symbols(&items, text).err()),
        Ok(()) => errors.truncate(MAX_ERRORS),
    }
    (items.module, errors.into_iter().map(|error| error.located(file.clone(), text)).collect())
}

/// The name that a word or a closed string stands for.
pub(super) fn name(spelling: &str) -> Option<Cow<'_, str>> {
    literal::text(spelling).ok()
}

fn read_items<'t>(items: &mut Items<'t>, text: &'t str) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        return Place::of(text).error(format!("the text is longer than the limit of {} MiB", MAX_TEXT_BYTES >> 20));
    }
    items.read(text).or_else(|error| {
        // A stray brace in the last body is a likelier cause than whatever it made the next item look like.
        items.bodies.last().map_or(Ok(()), |header| body::check_syntax(header.body))?;
        Err(error)
    })
}

/// Adds each body to the module as the iterator reaches it.
fn read_bodies(file: &Name, items: &mut Items<'_>, dialects: &Dialects) -> impl Iterator<Item = Result<()>> {
    let Items { module, bodies, .. } = items;
    bodies.drain(..).map(move |header| {
        let func = BodyReader::read(file, header, &module.symbols, dialects)?;
        module.functions.insert(func.name().clone(), func);
        Ok(())
    })
}

fn check_symbols(items: &Items<'_>, text: &str) -> Result<()> {
    verify::check_symbols(&items.module)
        .or_else(|(name, message)| items.places.get(&name).copied().unwrap_or(Place::of(text)).error(message))
}
