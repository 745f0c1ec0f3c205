//! Messages on a stream. Unlike the reader of `lsp_server`, this one answers a malformed message and goes on.

use hopt_ir::text::MAX_TEXT_BYTES;
use lsp_server::{ErrorCode, Message};
use serde_json::{Value, json};
use std::io::{self, BufRead, BufReader, Read, Write};

const MAX_HEADER_BYTES: u64 = 1024;
/// As much as a pipe holds, so that one read takes in all that waits.
const BUFFER_BYTES: usize = 1 << 16;

pub(super) struct Transport<R, W> {
    input: BufReader<R>,
    output: W,
}

impl<R: Read, W: Write> Transport<R, W> {
    pub(super) fn new(input: R, output: W) -> Self {
        Self { input: BufReader::with_capacity(BUFFER_BYTES, input), output }
    }

    /// Whether the next message has begun to arrive.
    pub(super) fn has_input(&self) -> bool {
        !self.input.buffer().is_empty()
    }

    pub(super) fn send(&mut self, message: impl Into<Message>) -> io::Result<()> {
        message.into().write(&mut self.output)
    }

    /// The next well-formed message, unless the input ends.
    pub(super) fn receive(&mut self) -> io::Result<Option<Message>> {
        while let Some(length) = self.read_header()? {
            let mut body = Vec::new();
            if self.input.by_ref().take(length as u64).read_to_end(&mut body)? < length {
                return Err(io::Error::other("a message is cut off"));
            }
            let json: Value = match serde_json::from_slice(&body) {
                Ok(json) => json,
                Err(error) => {
                    self.refuse(None, ErrorCode::ParseError, &format!("this is not JSON: {error}"))?;
                    continue;
                }
            };
            let id = json.get("id").cloned();
            match serde_json::from_value(json) {
                // A request with an unusable id passes for a notification.
                Ok(message) if id.is_none() || !matches!(message, Message::Notification(_)) => {
                    return Ok(Some(message));
                }
                _ => self.refuse(id, ErrorCode::InvalidRequest, "this is no request, response or notification")?,
            }
        }
        Ok(None)
    }

    /// The length of the body. After a bad header the start of the next message is unknown, so that is fatal.
    fn read_header(&mut self) -> io::Result<Option<usize>> {
        let mut length = None;
        loop {
            let mut line = String::new();
            if self.input.by_ref().take(MAX_HEADER_BYTES).read_line(&mut line)? == 0 {
                return Ok(None);
            }
            match line.trim().split_once(':') {
                Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => {
                    length = value.trim().parse().ok()
                }
                Some(_) if line.ends_with('\n') => {}
                None if line.trim().is_empty() && length.is_some_and(|bytes| bytes <= MAX_TEXT_BYTES) => {
                    return Ok(length);
                }
                _ => {
                    let limit = MAX_TEXT_BYTES >> 20;
                    return Err(io::Error::other(format!("expected a `Content-Length` header of up to {limit} MiB")));
                }
            }
        }
    }

    /// A `Response` cannot have the null id that this may need.
    fn refuse(&mut self, id: Option<Value>, code: ErrorCode, message: &str) -> io::Result<()> {
        let id = id.filter(|id| id.is_number() || id.is_string());
        let body = json!({"jsonrpc": "2.0", "id": id, "error": {"code": code as i32, "message": message}}).to_string();
        write!(self.output, "Content-Length: {}\r\n\r\n{body}", body.len())?;
        self.output.flush()
    }
}
