//! `hopt lsp`: a language server for `.hir`.
//!
//! A document is read twice. The parser gives errors, types and loops, but only of the functions that are valid.
//! [`tokens`], [`statements`] and [`names`] accept any text, so navigation and formatting work in the middle of an edit.

mod diagnostics;
mod document;
mod format;
mod hover;
mod lines;
mod names;
mod navigate;
mod server;
mod statements;
#[cfg(test)]
mod tests;
mod tokens;
mod transport;

use crate::Error;
use hopt_ir::dialect::Dialects;
use std::io;

/// A stretch of a document, in bytes.
type Span = std::ops::Range<usize>;

/// Serves a client on standard input and output. The exit status is 0 if it asked for a shutdown before it left.
pub(crate) fn serve(dialects: &Dialects) -> Result<u8, Error> {
    match server::Server::new(dialects).run(&mut transport::Transport::new(io::stdin(), io::stdout())) {
        Ok(was_shut_down) => Ok(u8::from(!was_shut_down)),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(1),
        Err(error) => Err(Error::input(format_args!("cannot talk to the editor: {error}"))),
    }
}
