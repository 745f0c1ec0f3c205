//! The lines of one function, with how often each ran.

use hopt_ir::profile::FunctionProfile;
use std::collections::BTreeMap;

/// A longer stretch without code is left out. It may be the way to a function that was inlined.
const MAX_GAP: usize = 40;
/// How far past its last line with code a function's closing brace is looked for.
const MAX_TAIL: usize = 6;

/// A line's number, its count if it has code, and its text.
pub(super) type Line<'s> = (usize, Option<u64>, &'s str);

/// The lines of `function`, given those of its file. If that is empty, they are the ones with code, without text.
pub(super) fn lines<'s>(function: &FunctionProfile, source: &'s [String]) -> Vec<Line<'s>> {
    let mut counts = BTreeMap::from([(function.line as usize, function.entries)]);
    for (block, count) in function.blocks.iter().zip(function.block_counts()) {
        // A profile of version 1 has only the line of the terminator.
        for &line in block.lines.iter().chain(block.lines.is_empty().then_some(&block.line)) {
            let most = counts.entry(line as usize).or_default();
            *most = count.max(*most);
        }
    }
    counts.remove(&0);
    let text = |line: usize| source.get(line - 1).map(String::as_str);
    let without_code = |line| Some((line, None, text(line)?));
    let mut lines: Vec<Line<'s>> = Vec::new();
    for (line, count) in counts {
        let gap = lines.last().map_or(line, |last| last.0 + 1)..line;
        lines.extend(gap.clone().take(if gap.len() <= MAX_GAP { MAX_GAP } else { 0 }).filter_map(without_code));
        lines.push((line, Some(count), text(line).unwrap_or("")));
    }
    let Some(&(last, ..)) = lines.last() else { return lines };
    let is_end = |line: &usize| text(*line).is_some_and(|text| text.starts_with('}'));
    let end = (last..=last + MAX_TAIL).find(is_end).filter(|_| lines.len() > 1).unwrap_or(last);
    lines.extend((last + 1..=end).filter_map(without_code));
    lines
}
