//! The life of a session, its open documents, and the way from each message to its handler.

use super::document::Document;
use super::transport::Transport;
use super::{diagnostics, format, hover, navigate};
use hopt_ir::dialect::Dialects;
use indexmap::IndexMap;
use lsp_server::{ErrorCode, Message, Notification, Request, Response, ResponseError};
use lsp_types::notification::{
    self, DidChangeTextDocument, DidCloseTextDocument, DidOpenTextDocument, Exit, LogMessage, Notification as _,
    PublishDiagnostics,
};
use lsp_types::request::{
    self, DocumentHighlightRequest, DocumentSymbolRequest, Formatting, GotoDefinition, HoverRequest, Initialize,
    References, Rename, Request as _, Shutdown,
};
use lsp_types::{
    InitializeResult, LogMessageParams, MessageType, OneOf, PublishDiagnosticsParams, ServerCapabilities, ServerInfo,
    TextDocumentIdentifier, TextDocumentPositionParams, TextDocumentSyncKind,
};
use serde_json::Value;
use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

type Outcome<T> = Result<T, ResponseError>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Starting,
    Running,
    ShutDown,
}

pub(super) struct Server<'d> {
    dialects: &'d Dialects,
    stage: Stage,
    shows_markdown: bool,
    shows_nested_symbols: bool,
    /// By URI.
    documents: IndexMap<String, Document<'d>>,
    /// The documents whose diagnostics are out of date.
    stale: Vec<TextDocumentIdentifier>,
}

impl<'d> Server<'d> {
    pub(super) fn new(dialects: &'d Dialects) -> Self {
        let (documents, stale) = Default::default();
        Self { dialects, stage: Stage::Starting, shows_markdown: false, shows_nested_symbols: false, documents, stale }
    }

    /// Serves until the client leaves, and says whether it asked for a shutdown first.
    pub(super) fn run(mut self, transport: &mut Transport<impl Read, impl Write>) -> io::Result<bool> {
        while let Some(message) = transport.receive()? {
            // Keystrokes that have piled up are checked once.
            let is_edit =
                matches!(&message, Message::Notification(sent) if sent.method == DidChangeTextDocument::METHOD);
            if !is_edit {
                self.publish(transport)?;
            }
            match message {
                Message::Request(Request { id, method, params }) => {
                    transport.send(Response { id, response_result: guarded(|| self.answer(&method, params)) })?;
                }
                Message::Notification(sent) if sent.method == Exit::METHOD => break,
                Message::Notification(Notification { method, params }) if self.stage == Stage::Running => {
                    if let Err(error) = guarded(|| self.take_note(&method, params)) {
                        transport.send(complaint(&method, &error))?;
                    }
                }
                _ => {}
            }
            if !is_edit || !transport.has_input() {
                self.publish(transport)?;
            }
        }
        Ok(self.stage == Stage::ShutDown)
    }

    /// A document that has been closed has no diagnostics.
    fn publish(&mut self, transport: &mut Transport<impl Read, impl Write>) -> io::Result<()> {
        for TextDocumentIdentifier { uri } in std::mem::take(&mut self.stale) {
            let document = self.documents.get(uri.as_str());
            transport.send(match guarded(|| Ok(document.map(diagnostics::of).unwrap_or_default())) {
                Ok(found) => {
                    let params = PublishDiagnosticsParams::new(uri, found, document.map(|document| document.version));
                    Notification::new(PublishDiagnostics::METHOD.into(), params)
                }
                Err(error) => complaint(PublishDiagnostics::METHOD, &error),
            })?;
        }
        Ok(())
    }

    fn answer(&mut self, method: &str, params: Value) -> Outcome<Value> {
        match (self.stage, method) {
            (Stage::Starting, Initialize::METHOD) => Ok(self.initialize(&params)),
            (Stage::Starting, _) => refuse(ErrorCode::ServerNotInitialized, "`initialize` must come first"),
            (Stage::ShutDown, _) => refuse(ErrorCode::InvalidRequest, "only `exit` may follow `shutdown`"),
            (_, Initialize::METHOD) => refuse(ErrorCode::InvalidRequest, "`initialize` may come only once"),
            (_, Shutdown::METHOD) => {
                self.stage = Stage::ShutDown;
                Ok(Value::Null)
            }
            (_, GotoDefinition::METHOD) => handle::<GotoDefinition>(params, |params| {
                let (document, offset) = self.place(&params.text_document_position_params)?;
                Ok(navigate::definition(document, offset).map(Into::into))
            }),
            (_, References::METHOD) => handle::<References>(params, |params| {
                let (document, offset) = self.place(&params.text_document_position)?;
                Ok(Some(navigate::references(document, offset, params.context.include_declaration)))
            }),
            (_, DocumentHighlightRequest::METHOD) => handle::<DocumentHighlightRequest>(params, |params| {
                let (document, offset) = self.place(&params.text_document_position_params)?;
                Ok(Some(navigate::highlights(document, offset)))
            }),
            (_, Rename::METHOD) => handle::<Rename>(params, |params| {
                let (document, offset) = self.place(&params.text_document_position)?;
                let renamed = navigate::rename(document, offset, &params.new_name);
                renamed.map(Some).or_else(|reason| refuse(ErrorCode::RequestFailed, reason))
            }),
            (_, DocumentSymbolRequest::METHOD) => handle::<DocumentSymbolRequest>(params, |params| {
                Ok(Some(navigate::symbols(self.document(&params.text_document)?, self.shows_nested_symbols)))
            }),
            (_, HoverRequest::METHOD) => handle::<HoverRequest>(params, |params| {
                let (document, offset) = self.place(&params.text_document_position_params)?;
                Ok(hover::at(document, offset, self.shows_markdown))
            }),
            (_, Formatting::METHOD) => {
                handle::<Formatting>(params, |params| Ok(format::edits(self.document(&params.text_document)?)))
            }
            _ => refuse(ErrorCode::MethodNotFound, format!("`{method:.80}` is not supported")),
        }
    }

    /// Clients disagree on the form of their capabilities, so only those that matter are read.
    fn initialize(&mut self, params: &Value) -> Value {
        let client = &params["capabilities"]["textDocument"];
        let formats = client["hover"]["contentFormat"].as_array();
        self.shows_markdown = formats.is_some_and(|formats| formats.iter().any(|format| format == "markdown"));
        self.shows_nested_symbols = client["documentSymbol"]["hierarchicalDocumentSymbolSupport"] == true;
        self.stage = Stage::Running;
        let capabilities = ServerCapabilities {
            text_document_sync: Some(TextDocumentSyncKind::INCREMENTAL.into()),
            definition_provider: Some(OneOf::Left(true)),
            references_provider: Some(OneOf::Left(true)),
            document_highlight_provider: Some(OneOf::Left(true)),
            rename_provider: Some(OneOf::Left(true)),
            document_symbol_provider: Some(OneOf::Left(true)),
            hover_provider: Some(true.into()),
            document_formatting_provider: Some(OneOf::Left(true)),
            ..ServerCapabilities::default()
        };
        let server_info = Some(ServerInfo { name: "hopt".into(), version: Some(env!("CARGO_PKG_VERSION").into()) });
        serde_json::json!(InitializeResult { capabilities, server_info })
    }

    fn take_note(&mut self, method: &str, params: Value) -> Outcome<()> {
        let changed = match method {
            DidOpenTextDocument::METHOD => {
                let opened = read::<DidOpenTextDocument>(params)?.text_document;
                let document = Document::new(opened.uri.clone(), opened.version, opened.text, self.dialects);
                self.documents.insert(opened.uri.as_str().into(), document);
                TextDocumentIdentifier::new(opened.uri)
            }
            DidChangeTextDocument::METHOD => {
                let params = read::<DidChangeTextDocument>(params)?;
                let (id, version) =
                    (TextDocumentIdentifier::new(params.text_document.uri), params.text_document.version);
                let edited = self.document(&id)?.edited(version, params.content_changes);
                self.documents.insert(id.uri.as_str().into(), edited);
                id
            }
            DidCloseTextDocument::METHOD => {
                let id = read::<DidCloseTextDocument>(params)?.text_document;
                self.documents.swap_remove(id.uri.as_str());
                id
            }
            _ => return Ok(()),
        };
        if !self.stale.contains(&changed) {
            self.stale.push(changed);
        }
        Ok(())
    }

    fn document(&self, id: &TextDocumentIdentifier) -> Outcome<&Document<'d>> {
        let uri = id.uri.as_str();
        self.documents.get(uri).map_or_else(|| refuse(ErrorCode::InvalidParams, format!("{uri} is not open")), Ok)
    }

    fn place(&self, place: &TextDocumentPositionParams) -> Outcome<(&Document<'d>, usize)> {
        self.document(&place.text_document).map(|document| (document, document.lines.offset(place.position)))
    }
}

fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Outcome<T> {
    Err(ResponseError { code: code as i32, message: message.into(), data: None })
}

fn invalid<T>(error: serde_json::Error) -> Outcome<T> {
    refuse(ErrorCode::InvalidParams, error.to_string())
}

fn read<N: notification::Notification>(params: Value) -> Outcome<N::Params> {
    serde_json::from_value(params).or_else(invalid)
}

fn handle<R: request::Request>(params: Value, work: impl FnOnce(R::Params) -> Outcome<R::Result>) -> Outcome<Value> {
    work(serde_json::from_value(params).or_else(invalid)?).map(|result| serde_json::json!(result))
}

/// A bug costs one answer, and not the session.
fn guarded<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        refuse(ErrorCode::InternalError, format!("a bug in hopt: {}", crate::driver::crash::panic_message(&*panic)))
    })
}

/// A notification cannot be answered, so its failure goes to the client's log.
fn complaint(method: &str, error: &ResponseError) -> Notification {
    let params = LogMessageParams { typ: MessageType::ERROR, message: format!("{method}: {}", error.message) };
    Notification::new(LogMessage::METHOD.into(), params)
}
