//! `<string.h>` and `<strings.h>`.

use super::{Args, Builtin, Process, Reply};
use crate::cell::Cell;
use crate::error::Result;
use crate::general::check_disjoint;
use crate::memory::Kind;

pub(super) fn function(name: &str) -> Option<Builtin> {
    Some(match name {
        "memcpy" | "__memcpy_chk" => |p, a| check_disjoint(a[0], a[1], a[2]).and_then(|()| copy(p, a[0], a[1], a[2])),
        "memmove" | "__memmove_chk" => |p, a| copy(p, a[0], a[1], a[2]),
        "mempcpy" => |p, a| copy(p, a[0], a[1], a[2]).map(|_| Reply::bits(a[0] + a[2])),
        "bcopy" => |p, a| copy(p, a[1], a[0], a[2]),
        "memset" | "__memset_chk" => |p, a| fill(p, a[0], a[1] as u8, a[2]),
        "bzero" | "explicit_bzero" => |p, a| fill(p, a[0], 0, a[1]),
        "memcmp" | "bcmp" => |p, a| {
            p.charge(a[2]);
            let pairs = p.memory.read(a[0], a[2])?.iter().zip(p.memory.read(a[1], a[2])?);
            Ok(Reply::int(pairs.map(|(&x, &y)| i64::from(x) - i64::from(y)).find(|&order| order != 0).unwrap_or(0)))
        },
        "memchr" => |p, a| {
            let before = p.memory.until(a[0], a[1] as u8, a[2])?.len();
            p.charge(before as u64);
            Ok(found(a[0], Some(before).filter(|&before| before as u64 != a[2])))
        },
        "memrchr" => |p, a| Ok(found(a[0], p.memory.read(a[0], a[2])?.iter().rposition(|&byte| byte == a[1] as u8))),
        "strlen" => |p, a| length(p, a[0], u64::MAX).map(Reply::bits),
        "strnlen" => |p, a| length(p, a[0], a[1]).map(Reply::bits),
        "strcmp" | "strcoll" => |p, a| compare(p, a, u64::MAX, |byte| byte),
        "strncmp" => |p, a| compare(p, a, a[2], |byte| byte),
        "strcasecmp" => |p, a| compare(p, a, u64::MAX, |byte| byte.to_ascii_lowercase()),
        "strncasecmp" => |p, a| compare(p, a, a[2], |byte| byte.to_ascii_lowercase()),
        "strcpy" | "__strcpy_chk" => |p, a| append(p, a[0], a[1], u64::MAX).map(|_| Reply::bits(a[0])),
        "stpcpy" => |p, a| append(p, a[0], a[1], u64::MAX).map(Reply::bits),
        "strncpy" | "__strncpy_chk" => |p, a| {
            let size = length(p, a[1], a[2])?;
            fill(p, a[0].wrapping_add(size), 0, a[2] - size)?;
            copy(p, a[0], a[1], size)
        },
        "strcat" | "__strcat_chk" => |p, a| concatenate(p, a, u64::MAX),
        "strncat" | "__strncat_chk" => |p, a| concatenate(p, a, a[2]),
        "strdup" => |p, a| duplicate(p, a[0], u64::MAX),
        "strndup" => |p, a| duplicate(p, a[0], a[1]),
        "strchr" | "index" => |p, a| Ok(found(a[0], terminated(p, a[0])?.iter().position(|&byte| byte == a[1] as u8))),
        "strrchr" | "rindex" => {
            |p, a| Ok(found(a[0], terminated(p, a[0])?.iter().rposition(|&byte| byte == a[1] as u8)))
        }
        "strstr" => |p, a| {
            let (text, pattern) = (p.string(a[0])?, p.string(a[1])?);
            Ok(found(a[0], (0..=text.len()).find(|&start| text[start..].starts_with(&pattern))))
        },
        "strspn" => |p, a| span(p, a[0], a[1], true).map(Reply::bits),
        "strcspn" => |p, a| span(p, a[0], a[1], false).map(Reply::bits),
        "strpbrk" => |p, a| {
            let end = a[0].wrapping_add(span(p, a[0], a[1], false)?);
            Ok(Reply::bits(if p.memory.read(end, 1)? == [0] { 0 } else { end }))
        },
        "strtok" => |p, a| {
            let token;
            (token, p.next_token) = split(p, if a[0] != 0 { a[0] } else { p.next_token }, a[1])?;
            Ok(Reply::bits(token))
        },
        "strtok_r" => |p, a| {
            let (token, rest) = split(p, if a[0] != 0 { a[0] } else { p.memory.read_number(a[2], 8)? as u64 }, a[1])?;
            p.memory.write_number(a[2], 8, rest.into()).map(|()| Reply::bits(token))
        },
        "ffs" | "ffsl" | "ffsll" => |_, a| Ok(Reply::bits(if a[0] == 0 { 0 } else { a[0].trailing_zeros() + 1 })),
        _ => return None,
    })
}

fn found(start: u64, offset: Option<usize>) -> Reply {
    Reply::bits(offset.map_or(0, |offset| start + offset as u64))
}

fn copy(process: &mut Process<'_>, to: u64, from: u64, size: u64) -> Result<Reply> {
    process.charge(size);
    process.memory.copy(Cell::of(to), Cell::of(from), size).map(|()| Reply::bits(to))
}

fn fill(process: &mut Process<'_>, to: u64, byte: u8, size: u64) -> Result<Reply> {
    process.charge(size);
    process.memory.overwrite(Cell::of(to), size, 1, false)?.fill(byte);
    Ok(Reply::bits(to))
}

fn length(process: &mut Process<'_>, text: u64, limit: u64) -> Result<u64> {
    let length = process.memory.until(text, 0, limit)?.len() as u64;
    process.charge(length);
    Ok(length)
}

fn terminated<'p>(process: &'p mut Process<'_>, text: u64) -> Result<&'p [u8]> {
    let length = length(process, text, u64::MAX)?;
    process.memory.read(text, length + 1)
}

fn compare(process: &mut Process<'_>, args: &Args, limit: u64, fold: fn(u8) -> u8) -> Result<Reply> {
    let pairs = process.memory.rest(args[0]).iter().zip(process.memory.rest(args[1]));
    let same = pairs.take(limit as usize).take_while(|&(&x, &y)| x != 0 && fold(x) == fold(y)).count();
    process.charge(same as u64);
    let size = limit.min(same as u64 + 1);
    let deciding =
        |text| process.memory.read(text, size).map(|bytes| i64::from(bytes.get(same).copied().map_or(0, fold)));
    Ok(Reply::int(deciding(args[0])? - deciding(args[1])?))
}

/// Copies up to `limit` characters, and returns the address of the terminator that it adds.
fn append(process: &mut Process<'_>, to: u64, from: u64, limit: u64) -> Result<u64> {
    let size = length(process, from, limit)?;
    copy(process, to, from, size)?;
    process.memory.write(to + size, &[0]).map(|()| to + size)
}

fn concatenate(process: &mut Process<'_>, args: &Args, limit: u64) -> Result<Reply> {
    let end = length(process, args[0], u64::MAX)? + args[0];
    append(process, end, args[1], limit).map(|_| Reply::bits(args[0]))
}

fn duplicate(process: &mut Process<'_>, text: u64, limit: u64) -> Result<Reply> {
    let size = length(process, text, limit)?;
    let block = process.memory.allocate(size + 1, 1, Kind::Heap)?;
    copy(process, block, text, size)
}

/// How many of the first characters of `text` are all `inside` the string `set`, or all outside.
fn span(process: &mut Process<'_>, text: u64, set: u64, inside: bool) -> Result<u64> {
    let set = process.string(set)?;
    let count =
        process.memory.rest(text).iter().take_while(|&byte| *byte != 0 && set.contains(byte) == inside).count() as u64;
    process.charge(count);
    process.memory.read(text, count + 1).map(|_| count)
}

/// Cuts the first token from `text`. Returns it, or null, and the rest.
fn split(process: &mut Process<'_>, text: u64, separators: u64) -> Result<(u64, u64)> {
    let start = span(process, text, separators, true)? + text;
    let end = span(process, start, separators, false)? + start;
    if process.memory.read(end, 1)? == [0] {
        return Ok((if start == end { 0 } else { start }, end));
    }
    process.memory.write(end, &[0]).map(|()| (start, end + 1))
}
