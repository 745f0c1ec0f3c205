//! `<stdio.h>`, on the three standard streams.

use super::format::{Rest, format};
use super::scan::scan;
use super::{Builtin, Process, Reply};
use crate::error::{ErrorKind, Fault, Result};
use crate::memory::Kind;
use std::io::{self, BufRead, BufReader, Read, Write};

/// The variables that point to the streams, in the order of their descriptors.
pub(super) const STREAM_NAMES: [&str; 3] = ["stdin", "stdout", "stderr"];
const INPUT: usize = 0;
const OUTPUT: usize = 1;
const ERROR: usize = 2;
/// The size of glibc's `FILE`. Its inline functions see an empty buffer in one of zeros, and call the library.
const FILE_BYTES: usize = 216;
const EOF: i64 = -1;

pub(crate) struct Streams<'a> {
    input: Box<dyn BufRead + 'a>,
    pub(crate) output: Box<dyn Write + 'a>,
    pub(crate) error: Box<dyn Write + 'a>,
    /// Input that was put back, last byte first.
    pub(super) unread: Vec<u8>,
    at_end: bool,
}

impl Default for Streams<'_> {
    fn default() -> Self {
        let (output, error) = (Box::new(io::sink()), Box::new(io::sink()));
        Self { input: Box::new(io::empty()), output, error, unread: Vec::new(), at_end: false }
    }
}

impl<'a> Streams<'a> {
    pub(crate) fn set_input(&mut self, source: impl Read + 'a) {
        self.input = Box::new(BufReader::new(source));
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        Ok(self.output.flush().and(self.error.flush())?)
    }

    pub(super) fn read_byte(&mut self) -> Result<Option<u8>> {
        if let Some(byte) = self.unread.pop() {
            return Ok(Some(byte));
        }
        // A prompt must show before the program waits.
        self.output.flush()?;
        let byte = self.input.as_mut().bytes().next().transpose()?;
        self.at_end = byte.is_none();
        Ok(byte)
    }

    /// Up to `limit` bytes of input, as far as the first `end`.
    fn read(&mut self, limit: u64, end: Option<u8>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < limit
            && (end.is_none() || bytes.last() != end.as_ref())
            && let Some(byte) = self.read_byte()?
        {
            bytes.push(byte);
        }
        Ok(bytes)
    }
}

impl Process<'_> {
    pub(super) fn stream_address(&mut self, descriptor: usize) -> Result<u64> {
        self.object(STREAM_NAMES[descriptor], |_| Ok(vec![0; FILE_BYTES]))
    }

    fn descriptor(&self, file: u64) -> Result<usize> {
        let known = STREAM_NAMES.iter().position(|name| self.statics.get(name) == Some(&file));
        known.ok_or_else(|| Fault::new(ErrorKind::Undefined, "the stream is not stdin, stdout or stderr"))
    }

    /// Checks that `file` is standard input.
    fn input(&mut self, file: u64) -> Result<&mut Self> {
        if self.descriptor(file)? == INPUT { Ok(self) } else { Err(wrong_direction()) }
    }

    /// Writes `bytes`, and replies with their number.
    fn put(&mut self, descriptor: usize, bytes: &[u8]) -> Result<Reply> {
        match descriptor {
            OUTPUT => self.streams.output.write_all(bytes)?,
            ERROR => self.streams.error.write_all(bytes)?,
            _ => return Err(wrong_direction()),
        }
        self.charge(bytes.len() as u64);
        Ok(Reply::size(bytes.len()))
    }

    fn put_byte(&mut self, descriptor: usize, character: u64) -> Result<Reply> {
        self.put(descriptor, &[character as u8]).map(|_| Reply::bits(character as u8))
    }

    fn get_byte(&mut self) -> Result<Reply> {
        Ok(Reply::int(self.streams.read_byte()?.map_or(EOF, i64::from)))
    }

    /// Reads into memory, and returns the number of bytes.
    fn get(&mut self, address: u64, limit: u64, end: Option<u8>) -> Result<u64> {
        let bytes = self.streams.read(limit.min(self.memory.rest(address).len() as u64 + 1), end)?;
        self.memory.write(address, &bytes).map(|()| bytes.len() as u64)
    }

    fn print(&mut self, descriptor: usize, template: u64, rest: Rest<'_>) -> Result<Reply> {
        let text = format(self, template, rest)?;
        self.put(descriptor, &text)
    }

    fn print_into(&mut self, buffer: u64, capacity: u64, template: u64, rest: Rest<'_>) -> Result<Reply> {
        let text = format(self, template, rest)?;
        if let Some(room) = capacity.checked_sub(1) {
            self.write_string(buffer, &text[..room.min(text.len() as u64) as usize])?;
        }
        Ok(Reply::size(text.len()))
    }

    fn print_allocated(&mut self, pointer: u64, template: u64, rest: Rest<'_>) -> Result<Reply> {
        let text = format(self, template, rest)?;
        let block = self.memory.allocate_with(&[&text[..], &[0]].concat(), Kind::Heap)?;
        self.memory.write_number(pointer, 8, block.into()).map(|()| Reply::size(text.len()))
    }
}

fn wrong_direction() -> Fault {
    Fault::new(ErrorKind::Unsupported, "the interpreter reads only stdin, and writes only stdout and stderr")
}

pub(super) fn function(name: &str) -> Option<Builtin> {
    Some(match name {
        "printf" => |p, a| p.print(OUTPUT, a[0], Rest::direct(a, 1)),
        "__printf_chk" => |p, a| p.print(OUTPUT, a[1], Rest::direct(a, 2)),
        "vprintf" => |p, a| p.print(OUTPUT, a[0], Rest::list(p, a[1])?),
        "fprintf" => |p, a| p.print(p.descriptor(a[0])?, a[1], Rest::direct(a, 2)),
        "__fprintf_chk" => |p, a| p.print(p.descriptor(a[0])?, a[2], Rest::direct(a, 3)),
        "vfprintf" => |p, a| p.print(p.descriptor(a[0])?, a[1], Rest::list(p, a[2])?),
        "dprintf" => |p, a| p.print(a[0] as usize, a[1], Rest::direct(a, 2)),
        "vdprintf" => |p, a| p.print(a[0] as usize, a[1], Rest::list(p, a[2])?),
        "sprintf" => |p, a| p.print_into(a[0], u64::MAX, a[1], Rest::direct(a, 2)),
        "__sprintf_chk" => |p, a| p.print_into(a[0], u64::MAX, a[3], Rest::direct(a, 4)),
        "vsprintf" => |p, a| p.print_into(a[0], u64::MAX, a[1], Rest::list(p, a[2])?),
        "snprintf" => |p, a| p.print_into(a[0], a[1], a[2], Rest::direct(a, 3)),
        "__snprintf_chk" => |p, a| p.print_into(a[0], a[1], a[4], Rest::direct(a, 5)),
        "vsnprintf" => |p, a| p.print_into(a[0], a[1], a[2], Rest::list(p, a[3])?),
        "asprintf" => |p, a| p.print_allocated(a[0], a[1], Rest::direct(a, 2)),
        "vasprintf" => |p, a| p.print_allocated(a[0], a[1], Rest::list(p, a[2])?),

        "putchar" => |p, a| p.put_byte(OUTPUT, a[0]),
        "putc" | "fputc" => |p, a| p.put_byte(p.descriptor(a[1])?, a[0]),
        "__overflow" => |p, a| p.put_byte(p.descriptor(a[0])?, a[1]),
        "puts" => |p, a| p.put(OUTPUT, &[p.memory.string(a[0])?, b"\n"].concat()),
        "fputs" => |p, a| p.string(a[0]).and_then(|text| p.put(p.descriptor(a[1])?, &text)),
        "fwrite" => |p, a| {
            let bytes = p.memory.read(a[0], a[1].saturating_mul(a[2]))?.to_vec();
            p.put(p.descriptor(a[3])?, &bytes).map(|_| Reply::bits(if a[1] == 0 { 0 } else { a[2] }))
        },
        "write" => |p, a| p.memory.read(a[1], a[2]).map(<[u8]>::to_vec).and_then(|bytes| p.put(a[0] as usize, &bytes)),
        "fflush" | "fclose" => |p, _| p.streams.flush().map(|()| Reply::int(0)),
        "setvbuf" | "setbuf" | "setlinebuf" | "ferror" | "clearerr" | "isatty" => |_, _| Ok(Reply::int(0)),
        "fileno" => |p, a| p.descriptor(a[0]).map(Reply::size),

        "getchar" => |p, _| p.get_byte(),
        "getc" | "fgetc" | "__uflow" => |p, a| p.input(a[0])?.get_byte(),
        "ungetc" => |p, a| {
            p.input(a[1])?.streams.unread.extend((a.int(0) >= 0).then_some(a[0] as u8));
            p.streams.at_end = false;
            Ok(Reply::int(a.int(0).into()))
        },
        "fgets" => |p, a| match p.input(a[2])?.get(a[0], (a.int(1).max(1) - 1) as u64, Some(b'\n'))? {
            0 if a.int(1) != 1 => Ok(Reply::int(0)),
            length => p.memory.write(a[0] + length, &[0]).map(|()| Reply::bits(a[0])),
        },
        "fread" => |p, a| Ok(Reply::bits(p.input(a[3])?.get(a[0], a[1].saturating_mul(a[2]), None)? / a[1].max(1))),
        "read" => |p, a| if a[0] == 0 { p.get(a[1], a[2], None).map(Reply::bits) } else { Err(wrong_direction()) },
        "feof" => |p, a| Ok(Reply::bits(p.descriptor(a[0])? == INPUT && p.streams.at_end)),
        "scanf" => |p, a| scan(p, None, a[0], Rest::direct(a, 1)),
        "fscanf" => |p, a| scan(p.input(a[0])?, None, a[1], Rest::direct(a, 2)),
        "sscanf" => |p, a| scan(p, Some(a[0]), a[1], Rest::direct(a, 2)),
        "vsscanf" => |p, a| Rest::list(p, a[2]).and_then(|rest| scan(p, Some(a[0]), a[1], rest)),
        _ => return None,
    })
}
