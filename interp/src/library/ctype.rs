//! `<ctype.h>`, and the tables that glibc's macros index.

use super::{Args, Builtin, Process, Reply};
use crate::error::Result;

// The bits of a table entry, which glibc keeps in network byte order.
const UPPER: u16 = 0x100;
const LOWER: u16 = 0x200;
const ALPHA: u16 = 0x400;
const DIGIT: u16 = 0x800;
const XDIGIT: u16 = 0x1000;
const SPACE: u16 = 0x2000;
const PRINT: u16 = 0x4000;
const GRAPH: u16 = 0x8000;
const BLANK: u16 = 0x1;
const CNTRL: u16 = 0x2;
const PUNCT: u16 = 0x4;
const ALNUM: u16 = 0x8;

pub(super) fn function(name: &str) -> Option<Builtin> {
    Some(match name {
        "isupper" => is::<UPPER>,
        "islower" => is::<LOWER>,
        "isalpha" => is::<ALPHA>,
        "isdigit" => is::<DIGIT>,
        "isxdigit" => is::<XDIGIT>,
        "isspace" => is::<SPACE>,
        "isprint" => is::<PRINT>,
        "isgraph" => is::<GRAPH>,
        "isblank" => is::<BLANK>,
        "iscntrl" => is::<CNTRL>,
        "ispunct" => is::<PUNCT>,
        "isalnum" => is::<ALNUM>,
        "isascii" => |_, a| Ok(Reply::bits((0..128).contains(&a.int(0)))),
        "tolower" => |_, a| Ok(Reply::int(lower(a.int(0)).into())),
        "toupper" => |_, a| Ok(Reply::int(upper(a.int(0)).into())),
        "__ctype_b_loc" => |p, _| table(p, ["ctype_b", "ctype_b_loc"], |c| classes(c).to_le_bytes()),
        "__ctype_tolower_loc" => |p, _| table(p, ["ctype_tolower", "ctype_tolower_loc"], |c| lower(c).to_le_bytes()),
        "__ctype_toupper_loc" => |p, _| table(p, ["ctype_toupper", "ctype_toupper_loc"], |c| upper(c).to_le_bytes()),
        _ => return None,
    })
}

pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn is<const CLASS: u16>(_: &mut Process<'_>, args: &Args) -> Result<Reply> {
    Ok(Reply::bits(classes(args.int(0)) & CLASS))
}

fn classes(character: i32) -> u16 {
    let Ok(byte) = u8::try_from(character) else { return 0 };
    let tests = [
        (UPPER, byte.is_ascii_uppercase()),
        (LOWER, byte.is_ascii_lowercase()),
        (ALPHA, byte.is_ascii_alphabetic()),
        (DIGIT, byte.is_ascii_digit()),
        (XDIGIT, byte.is_ascii_hexdigit()),
        (SPACE, is_space(byte)),
        (PRINT, byte.is_ascii_graphic() || byte == b' '),
        (GRAPH, byte.is_ascii_graphic()),
        (BLANK, byte == b' ' || byte == b'\t'),
        (CNTRL, byte.is_ascii_control()),
        (PUNCT, byte.is_ascii_punctuation()),
        (ALNUM, byte.is_ascii_alphanumeric()),
    ];
    tests.iter().filter(|test| test.1).map(|test| test.0).sum()
}

fn lower(character: i32) -> i32 {
    if classes(character) & UPPER != 0 { character + 32 } else { character }
}

fn upper(character: i32) -> i32 {
    if classes(character) & LOWER != 0 { character - 32 } else { character }
}

/// The address of a pointer to entry zero of a table for -128 to 255. `names` are those of the table and the pointer.
fn table<const N: usize>(
    process: &mut Process<'_>,
    names: [&'static str; 2],
    entry: fn(i32) -> [u8; N],
) -> Result<Reply> {
    let table = process.object(names[0], |_| Ok((-128..256).flat_map(entry).collect()))?;
    process.object(names[1], |_| Ok((table + 128 * N as u64).to_le_bytes().into())).map(Reply::bits)
}
