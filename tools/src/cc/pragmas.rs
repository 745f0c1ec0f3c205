//! `#pragma SPLITLOOP N`. Clang drops it, so it is found in the preprocessed source and matched to its loop by line.

use crate::Error;
use hopt_ir::{Diagnostic, Module, SourcePosition};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const NAME: &str = "SPLITLOOP";
const MAX_CHUNKS: u32 = 1 << 20;
/// With more headers than this, the preprocessor is asked.
const MAX_HEADERS: usize = 2000;

/// A request to tune the loop that starts on a line.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct SplitLoop {
    file: String,
    line: u32,
    chunks: u32,
}

/// Whether the pragma's name is in `source`, in a header of the project that it includes, or in `options`.
///
/// This takes a fraction of the time of preprocessing, which few files then need.
pub(super) fn may_occur(source: &Path, options: &[OsString]) -> bool {
    let words: Vec<_> = options.iter().map(|option| option.to_string_lossy()).collect();
    let values = |option: &'static str| {
        let joined = words.iter().filter_map(move |word| word.strip_prefix(option).filter(|rest| !rest.is_empty()));
        joined.chain(words.windows(2).filter(move |pair| pair[0] == option).map(|pair| &*pair[1])).map(PathBuf::from)
    };
    let directories: Vec<PathBuf> = values("-I").chain(values("-iquote")).collect();
    let mut pending: Vec<PathBuf> = values("-include").chain([source.to_owned()]).collect();
    let mut seen = BTreeSet::new();
    while let Some(path) = pending.pop() {
        let is_new = path.is_file() && path.canonicalize().is_ok_and(|file| seen.insert(file));
        let Some(bytes) = is_new.then(|| std::fs::read(&path).ok()).flatten() else { continue };
        let text = String::from_utf8_lossy(&bytes);
        if text.contains(NAME) || seen.len() > MAX_HEADERS {
            return true;
        }
        for (hash, _) in text.match_indices('#') {
            let Some(rest) = text[hash + 1..].trim_start_matches([' ', '\t']).strip_prefix("include") else { continue };
            let name = rest
                .trim_start_matches([' ', '\t'])
                .strip_prefix(['"', '<'])
                .and_then(|rest| rest.split(['"', '>', '\n']).next());
            let places = path.parent().into_iter().chain(directories.iter().map(PathBuf::as_path));
            pending.extend(places.filter_map(|directory| Some(directory.join(name?))));
        }
    }
    words.iter().any(|word| word.contains(NAME))
}

/// The pragmas in what the preprocessor printed.
pub(super) fn find(preprocessed: &str, source: &Path) -> Result<Vec<SplitLoop>, Error> {
    let (mut file, mut line) = (source.display().to_string(), 1u32);
    let (mut found, mut waiting) = (Vec::new(), None::<(u32, SourcePosition)>);
    let misplaced = |at| {
        Error::from(Diagnostic::new(format!("`#pragma {NAME}` must come before a `for`, `while` or `do`"), Some(at)))
    };
    for text in preprocessed.lines().map(str::trim) {
        let directive = text.strip_prefix('#').map(str::trim_start);
        if let Some(marker) = directive.and_then(line_marker) {
            (line, file) = marker;
            continue;
        }
        let words: Vec<&str> = directive.into_iter().flat_map(str::split_whitespace).collect();
        if let ["pragma", NAME, arguments @ ..] = &words[..] {
            let at = SourcePosition { file: file.as_str().into(), line, column: 0 };
            let chunks = arguments.concat().trim_matches(['(', ')']).parse().ok();
            let Some(chunks) = chunks.filter(|chunks| (1..=MAX_CHUNKS).contains(chunks) && arguments.len() == 1) else {
                let message = format!("`#pragma {NAME}` takes a number of chunks from 1 to {MAX_CHUNKS}");
                return Err(Diagnostic::new(message, Some(at)).into());
            };
            waiting = Some((chunks, at));
        } else if let Some((chunks, at)) = waiting.take_if(|_| directive.is_none() && !text.is_empty()) {
            let keyword = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
            matches!(keyword, Some("for" | "while" | "do")).then_some(()).ok_or_else(|| misplaced(at))?;
            found.push(SplitLoop { file: file.clone(), line, chunks });
        }
        line = line.saturating_add(1);
    }
    waiting.map_or(Ok(found), |(_, at)| Err(misplaced(at)))
}

/// The line and file of `12 "name" flags`.
fn line_marker(directive: &str) -> Option<(u32, String)> {
    let (number, rest) = directive.split_once(" \"")?;
    let (number, quoted) = (number.parse().ok()?, rest.rsplit_once('"')?.0.as_bytes());
    let (mut name, mut at) = (Vec::new(), 0);
    while at < quoted.len() {
        let octal =
            quoted.get(at + 1..at + 4).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        let (byte, length) = match (quoted[at], octal, quoted.get(at + 1)) {
            (b'\\', Some(byte), _) => (byte, 4),
            (b'\\', _, Some(&byte)) => (byte, 2),
            (byte, ..) => (byte, 1),
        };
        name.push(byte);
        at += length;
    }
    Some((number, String::from_utf8_lossy(&name).into_owned()))
}

/// Marks the first loop on each pragma's line. A function that is never used has none.
pub(super) fn mark(module: &mut Module, pragmas: &[SplitLoop]) {
    // Line tables may spell a path from the working directory where the preprocessor spells it whole.
    let is_same = |one: &str, other: &str| {
        let [one, other] = [one, other].map(|path| Path::new(path.trim_start_matches("./")));
        one.ends_with(other) || other.ends_with(one)
    };
    for func in module.functions.values_mut().filter(|_| !pragmas.is_empty()) {
        let starts = func.blocks().filter_map(|block| Some((block, func.position(func.loop_attrs(block)?.loc)?)));
        let starts: Vec<_> = starts.collect();
        for pragma in pragmas {
            let on_line = starts.iter().filter(|(_, at)| at.line == pragma.line && is_same(&at.file, &pragma.file));
            if let Some(&(header, _)) = on_line.min_by_key(|(_, at)| at.column) {
                func.loop_attrs_mut(header).tune_chunks = Some(pragma.chunks);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pragma_names_the_next_line_of_code() {
        let text = "# 1 \"a.c\"\nint x;\n# 7 \"d\\303\\251j\\303\\240 \\\"vu\\\".h\" 1\n#pragma SPLITLOOP 8\n\n#pragma unroll\n  for (;;) {}\n";
        let found = find(text, "a.c".as_ref()).unwrap();
        assert_eq!(found, [SplitLoop { file: "déjà \"vu\".h".into(), line: 10, chunks: 8 }]);
    }

    #[test]
    fn bad_pragmas_are_errors_with_their_lines() {
        for rest in ["\nfor", " 0\nfor", " 2 3\nfor", " N\nfor", " 99999999999\nfor", " 4\nformat();", " 4\n"] {
            let error = find(&format!("\n#pragma SPLITLOOP{rest}"), "a.c".as_ref()).unwrap_err();
            assert_eq!(error.position().map(|at| at.line), Some(2), "{rest}");
        }
    }
}
