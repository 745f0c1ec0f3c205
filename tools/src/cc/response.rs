//! Response files: `@FILE` stands for the arguments in FILE.

use crate::Error;
use hopt_ir::text::saved;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// As in GCC. It ends a file that includes itself.
const MAX_FILES: usize = 2000;

/// Replaces each `@FILE`, also within such files.
pub(super) fn expand(mut pending: Vec<OsString>) -> Result<Vec<OsString>, Error> {
    let (mut expanded, mut files) = (Vec::new(), 0);
    pending.reverse();
    while let Some(argument) = pending.pop() {
        let Some(path) = argument.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes) else {
            expanded.push(argument);
            continue;
        };
        files += 1;
        if files > MAX_FILES {
            return Err(Error::usage(format!("too many response files; does `{}` include itself?", path.display())));
        }
        let text = std::fs::read(path).map_err(|error| Error::io("read", path.as_ref(), error))?;
        saved::refuse_utf16(&path.to_string_lossy(), &text).map_err(Error::unquoted)?;
        // The paths in it need not be UTF-8.
        pending.extend(split(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)).into_iter().rev());
    }
    Ok(expanded)
}

/// Splits at white space outside quotes. A backslash keeps the next byte as it is.
pub(super) fn split(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (b'"' | b'\'', None) => (quote, word) = (Some(byte), word.or(Some(Vec::new()))),
            _ if quote == Some(byte) => quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// The text that [`split`]s into `words`.
pub(super) fn join(words: &[OsString]) -> Vec<u8> {
    let escaped = |&byte: &u8| matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]);
    words
        .iter()
        .flat_map(|word| [b'"'].into_iter().chain(word.as_bytes().iter().flat_map(escaped)).chain(*b"\"\n"))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_and_backslashes_keep_words_whole() {
        let words = super::split(b" -c\n'a b.c' -DX=\"\\\"y z\\\"\" c\\ d ''");
        assert_eq!(words, ["-c", "a b.c", "-DX=\"y z\"", "c d", ""]);
        assert_eq!(super::split(&super::join(&words)), words);
    }
}
