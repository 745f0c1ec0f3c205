//! Compares two texts of a function.
//!
//! The printer numbers values and blocks, so one new operation renames all that follow it. So the lines are first
//! matched without those numbers, which tells what each name has become, and then compared under the new names.

use rustc_hash::{FxHashMap, FxHashSet};
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};
use std::ops::Range;
use std::time::{Duration, Instant};

/// After this long a comparison settles for a longer diff.
const PATIENCE: Duration = Duration::from_secs(2);

/// Lines of the old text, and the lines of the new that took their place. Either may be empty.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Edit {
    pub(super) old: Range<usize>,
    pub(super) new: Range<usize>,
}

/// The edits from `old` to `new`, in order. The lines between them are equal but for the numbers in names.
pub(super) fn edits(old: &[&str], new: &[&str]) -> Vec<Edit> {
    let stems = |lines: &[&str]| lines.iter().map(|line| renamed(line, stem)).collect::<Vec<_>>();
    let mut successors = FxHashMap::default();
    for (_, old_lines, new_lines) in compare(&stems(old), &stems(new)).filter(|op| op.0 == DiffTag::Equal) {
        for (old_line, new_line) in old[old_lines].iter().zip(&new[new_lines]) {
            successors.extend(definitions(old_line).zip(definitions(new_line)));
        }
    }
    let taken: FxHashSet<&str> = successors.values().copied().collect();
    // A name that has passed to something else must match nothing.
    let successor = |name| successors.get(name).copied().unwrap_or(if taken.contains(name) { "\0" } else { name });
    let old: Vec<String> = old.iter().map(|line| renamed(line, successor)).collect();
    let new: Vec<String> = new.iter().map(|&line| line.to_owned()).collect();

    let mut edits: Vec<Edit> = Vec::new();
    // The side of an operation that has no lines is not always at its true place, so these count for themselves.
    let (mut old_end, mut new_end) = (0, 0);
    for (tag, old_lines, new_lines) in compare(&old, &new) {
        let (old, new) = (old_end..old_end + old_lines.len(), new_end..new_end + new_lines.len());
        (old_end, new_end) = (old.end, new.end);
        match edits.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some(last) if last.old.end == old.start => (last.old.end, last.new.end) = (old.end, new.end),
            _ => edits.push(Edit { old, new }),
        }
    }
    edits
}

fn compare(old: &[String], new: &[String]) -> impl Iterator<Item = (DiffTag, Range<usize>, Range<usize>)> + use<> {
    let ops = capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(Instant::now() + PATIENCE));
    ops.into_iter().map(|op: DiffOp| op.as_tag_tuple())
}

/// Where `line` has the plain names of values and blocks. Nothing between quotes is one.
fn names(line: &str) -> impl Iterator<Item = Range<usize>> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    line.char_indices().filter_map(move |(start, character)| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        let length = || line[start + 1..].bytes().take_while(|&it| it.is_ascii_alphanumeric() || b"_.".contains(&it));
        (!is_quoted && matches!(character, '%' | '^')).then(|| start..start + 1 + length().count())
    })
}

/// The names that `line` introduces: its label, its results, and the variables of its loop.
fn definitions(line: &str) -> impl Iterator<Item = &str> {
    let indent = line.len() - line.trim_start().len();
    let results_end = if line[indent..].starts_with('%') { line.find(" = ").unwrap_or(0) } else { 0 };
    let is_defined = move |name: &Range<usize>| {
        name.start == indent || name.end <= results_end || line[name.end..].starts_with(" = ")
    };
    names(line).filter(is_defined).map(|name| &line[name])
}

/// `name` without the numbers that the printer may have given it.
fn stem(name: &str) -> &str {
    name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.')
}

fn renamed<'t>(line: &'t str, rename: impl Fn(&'t str) -> &'t str) -> String {
    let (mut result, mut copied) = (String::with_capacity(line.len()), 0);
    for name in names(line) {
        result.extend([&line[copied..name.start], rename(&line[name.clone()])]);
        copied = name.end;
    }
    result + &line[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(old: &str, new: &str, expected: &[(Range<usize>, Range<usize>)]) {
        let [old, new] = [old, new].map(|text| text.split_terminator(';').collect::<Vec<_>>());
        let found: Vec<_> = edits(&old, &new).into_iter().map(|edit| (edit.old, edit.new)).collect();
        assert_eq!(found, expected);
    }

    #[test]
    fn renumbering_is_no_change() {
        check(
            "%0 = neg %x;%1 = add %x, 1;jump ^bb1;^bb1:;%2 = mul %1, %1;return %2",
            "%0 = add %x, 1;jump ^bb0;^bb0:;%1 = mul %0, %0;return %1",
            &[(0..1, 0..0)],
        );
    }

    #[test]
    fn another_operand_is_a_change_even_under_the_same_number() {
        check("%0 = neg %x;%1 = not %x;return %0", "%0 = not %x;return %0", &[(0..1, 0..0), (2..3, 1..2)]);
        check("%0 = neg %x;%1 = not %x;return %0", "%0 = neg %x;%1 = not %x;return %1", &[(2..3, 2..3)]);
    }

    #[test]
    fn strings_hold_no_names() {
        check(r#"%0 = asm "\"%0""#, r#"%1 = asm "\"%1""#, &[(0..1, 0..1)]);
    }

    #[test]
    fn either_text_may_be_empty() {
        check("", "a;b", &[(0..0, 0..2)]);
        check("a;b", "", &[(0..2, 0..0)]);
    }
}
