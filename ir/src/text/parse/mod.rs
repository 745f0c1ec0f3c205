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
use syntax::{Place, Result};

pub(super) fn module(file: Name, text: &str, dialects: &Dialects) -> std::result::Result<Module, Diagnostic> {
    read(&file, text, dialects).map_err(|error| error.located(file, text))
}

fn read(file: &Name, text: &str, dialects: &Dialects) -> Result<Module> {
    if text.len() > MAX_TEXT_BYTES {
        return Place::of(text).error(format!("the text is longer than the limit of {} MiB", MAX_TEXT_BYTES >> 20));
    }
    let mut items = Items::default();
    if let Err(error) = items.read(text) {
        // A stray brace in the last body is a likelier cause than whatever it made the next item look like.
        items.bodies.pop().map_or(Ok(()), |header| body::check_syntax(header.body))?;
        return Err(error);
    }
    let Items { mut module, bodies, places, .. } = items;
    for header in bodies {
        let func = BodyReader::read(file, header, &module.symbols, dialects)?;
        module.functions.insert(func.name().clone(), func);
    }
    match verify::check_symbols(&module) {
        Ok(()) => Ok(module),
        Err((name, message)) => places.get(&name).copied().unwrap_or(Place::of(text)).error(message),
    }
}
