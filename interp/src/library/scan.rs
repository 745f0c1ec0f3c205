//! The formats of `scanf`.

use super::ctype::is_space;
use super::format::{Rest, eat, integer_type, take_conversion, take_number, unknown_conversion};
use super::number::{parse_float, parse_integer};
use super::{Process, Reply};
use crate::error::Result;
use hopt_ir::Type;

/// What is scanned: the rest of a string, last byte first, or else standard input.
struct Input {
    string: Option<Vec<u8>>,
    taken: usize,
}

impl Input {
    /// Takes bytes while `wanted` accepts them, but no more than `limit`.
    fn take_while(&mut self, process: &mut Process<'_>, limit: usize, wanted: impl Fn(u8) -> bool) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < limit {
            let next = if let Some(string) = &mut self.string { string.pop() } else { process.streams.read_byte()? };
            let Some(byte) = next else { break };
            self.taken += 1;
            if !wanted(byte) {
                self.put_back(process, &[byte]);
                break;
            }
            bytes.push(byte);
        }
        Ok(bytes)
    }

    fn put_back(&mut self, process: &mut Process<'_>, bytes: &[u8]) {
        self.taken -= bytes.len();
        self.string.as_mut().unwrap_or(&mut process.streams.unread).extend(bytes.iter().rev());
    }

    fn is_at_end(&mut self, process: &mut Process<'_>) -> Result<bool> {
        let next = self.take_while(process, 1, |_| true)?;
        self.put_back(process, &next);
        Ok(next.is_empty())
    }
}

/// Scans the string at `source`, or standard input without one.
pub(super) fn scan(process: &mut Process<'_>, source: Option<u64>, format: u64, mut rest: Rest<'_>) -> Result<Reply> {
    let string = source.map(|address| process.string(address)).transpose()?;
    let mut input = Input { string: string.map(|string| string.into_iter().rev().collect()), taken: 0 };
    let (format, mut assigned) = (process.string(format)?, 0);
    let text = &mut &format[..];
    while let Some(&byte) = text.split_off_first() {
        let matched = if is_space(byte) {
            input.take_while(process, usize::MAX, is_space).map(|_| true)?
        } else if byte != b'%' || eat(text, b'%') {
            !input.take_while(process, 1, |next| next == byte)?.is_empty()
        } else {
            let (discard, width) = (eat(text, b'*'), take_number(text));
            let (length, conversion) = take_conversion(text)?;
            let value = convert(process, &mut input, text, width, length, conversion)?;
            if let Some(bytes) = value.as_ref().filter(|_| !discard) {
                let address = rest.next(&process.memory, Type::PTR)? as u64;
                process.memory.write(address, bytes)?;
                assigned += i64::from(conversion != b'n');
            }
            value.is_some()
        };
        if !matched {
            return Ok(Reply::int(if assigned == 0 && input.is_at_end(process)? { -1 } else { assigned }));
        }
    }
    Ok(Reply::int(assigned))
}

/// The bytes that one conversion stores; none if the input does not match.
fn convert(
    process: &mut Process<'_>,
    input: &mut Input,
    format: &mut &[u8],
    width: Option<usize>,
    length: &[u8],
    conversion: u8,
) -> Result<Option<Vec<u8>>> {
    if !b"c[n".contains(&conversion) {
        input.take_while(process, usize::MAX, is_space)?;
    }
    let limit = width.unwrap_or(if conversion == b'c' { 1 } else { usize::MAX });
    let terminated = |text: Vec<u8>| (!text.is_empty()).then(|| [text, vec![0]].concat());
    let stored = |bits: u128, ty: Type| bits.to_le_bytes()[..ty.bytes() as usize].to_vec();
    let (ty, base) = match conversion.to_ascii_lowercase() {
        b'c' => return Ok(Some(input.take_while(process, limit, |_| true)?).filter(|text| !text.is_empty())),
        b's' => return input.take_while(process, limit, |byte| !is_space(byte)).map(terminated),
        b'[' => {
            let set = take_set(format);
            return input.take_while(process, limit, |byte| set[usize::from(byte)]).map(terminated);
        }
        b'n' => return Ok(Some(stored(input.taken as u128, integer_type(length)))),
        b'd' | b'u' => (integer_type(length), 10),
        b'i' => (integer_type(length), 0),
        b'o' => (integer_type(length), 8),
        b'x' => (integer_type(length), 16),
        b'p' => (Type::I64, 16),
        b'f' | b'e' | b'g' | b'a' if length.is_empty() => (Type::F32, 10),
        b'f' | b'e' | b'g' | b'a' => (if length == b"l" { Type::F64 } else { Type::F80 }, 10),
        _ => return Err(unknown_conversion(length, conversion)),
    };
    let word = input.take_while(process, limit, |byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))?;
    let parsed =
        if ty.is_float() { parse_float(&word, ty) } else { parse_integer(&word, base, b"di".contains(&conversion)) };
    input.put_back(process, &word[parsed.length..]);
    Ok((parsed.length > 0).then(|| stored(parsed.bits, ty)))
}

/// Takes what follows `%[` off the front of `format`, and says of each byte whether it is in the set.
fn take_set(format: &mut &[u8]) -> [bool; 256] {
    let negated = eat(format, b'^');
    let end = format.iter().skip(1).position(|&byte| byte == b']').map_or(format.len(), |position| position + 1);
    let mut members = format.split_off(..end).unwrap_or_default();
    eat(format, b']');
    let mut set = [negated; 256];
    while let Some((&low, rest)) = members.split_first() {
        let (high, rest) = if let &[b'-', high, ref rest @ ..] = rest { (high, rest) } else { (low, rest) };
        (low..=high).for_each(|byte| set[usize::from(byte)] = !negated);
        members = rest;
    }
    set
}
