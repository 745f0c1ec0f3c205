//! What the listings have in common: places, lines of source, and numbers.

use hopt_ir::profile::{FunctionProfile, Histogram, Path as RunPath};
use hopt_ir::text::saved;
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

const MAX_SOURCE_BYTES: u64 = 64 << 20;
const BAR_WIDTH: f64 = 40.0;
const MAX_QUOTED_CHARS: usize = 110;

/// The text that `write` makes.
pub(super) fn written(write: impl FnOnce(&mut String) -> fmt::Result) -> String {
    let mut text = String::new();
    write(&mut text).expect("writing to a string succeeds");
    text
}

/// The source files that a profile names, each read once.
#[derive(Default)]
pub(crate) struct Sources<'p> {
    /// Where the tree is now, if it has moved.
    root: Option<&'p Path>,
    files: HashMap<(&'p str, &'p str), Vec<String>>,
}

impl<'p> Sources<'p> {
    pub(crate) fn under(root: Option<&'p Path>) -> Self {
        Self { root, files: HashMap::new() }
    }

    /// The lines of the file that `function` is in; none if that cannot be read.
    pub(crate) fn of(&mut self, function: &'p FunctionProfile) -> &[String] {
        let root = self.root;
        self.files.entry((&function.unit, &function.file)).or_insert_with(|| {
            let mut places = candidates(Path::new(function.unit.as_str()), Path::new(function.file.as_str()), root);
            places.find_map(|path| read_lines(&path)).unwrap_or_default()
        })
    }

    /// One line, cut and made fit for a terminal.
    pub(super) fn quote(&mut self, function: &'p FunctionProfile, line: u32) -> Option<String> {
        let text = self.of(function).get((line as usize).wrapping_sub(1))?;
        Some(format!("{line:>6} | {}", printable(&text.trim().chars().take(MAX_QUOTED_CHARS).collect::<String>())))
    }
}

/// Where `file` may be. It is named as the compiler saw it, but the path of the `unit` is absolute.
fn candidates<'a>(unit: &'a Path, file: &'a Path, root: Option<&'a Path>) -> impl Iterator<Item = PathBuf> {
    let own = (unit.file_name() == file.file_name()).then_some(unit);
    let moved = root.into_iter().flat_map(move |root| {
        let names: Vec<_> =
            own.unwrap_or(file).iter().filter(|name| !matches!(name.to_str(), Some("/" | ".."))).collect();
        (0..names.len()).map(move |skipped| root.join(PathBuf::from_iter(&names[skipped..])))
    });
    let near_unit = unit.ancestors().skip(1).map(move |directory| directory.join(file));
    moved.chain(own.into_iter().chain([file]).map(Path::to_owned)).chain(near_unit)
}

fn read_lines(path: &Path) -> Option<Vec<String>> {
    path.metadata().ok().filter(|file| file.is_file() && (1..=MAX_SOURCE_BYTES).contains(&file.len()))?;
    let bytes = std::fs::read(path).ok()?;
    Some(saved::normalized(&String::from_utf8_lossy(&bytes)).lines().map(str::to_owned).collect())
}

/// The file that the lines of `function` are in.
pub(crate) fn file_of(function: &FunctionProfile) -> &str {
    [&function.file, &function.unit].into_iter().find(|file| !file.is_empty()).map_or("?", |file| file.as_str())
}

pub(super) fn place(function: &FunctionProfile, line: u32) -> String {
    let file = printable(file_of(function));
    if line == 0 { file } else { format!("{file}:{line}") }
}

/// A function's name and place, without the directories that would crowd a table.
pub(super) fn title(function: &FunctionProfile) -> String {
    let place = place(function, function.line);
    format!("{} ({})", printable(&function.name), place.rsplit('/').next().unwrap_or(&place))
}

/// The lines that `path` runs, as in `lines 4-6, 9, 4`, or its blocks if it has none.
pub(super) fn route(function: &FunctionProfile, path: &RunPath) -> String {
    let lines = path.lines(function);
    let (unit, numbers) = if lines.is_empty() { ("blocks", &path.blocks) } else { ("lines", &lines) };
    let runs = numbers.chunk_by(|&first, &second| first.checked_add(1) == Some(second)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("{unit} {}", runs.collect::<Vec<_>>().join(", "))
}

/// The counts from `low` to `high`.
pub(super) fn range(low: u64, high: u64) -> String {
    match high {
        u64::MAX => format!("{low}.."),
        _ if low == high => low.to_string(),
        _ => format!("{low}..{high}"),
    }
}

/// A heading, and a line for each bucket.
pub(crate) fn histogram_table(histogram: &Histogram) -> String {
    let total = histogram.entries();
    let bars = histogram.buckets().iter().map(|bucket| bar(&range(bucket.low, bucket.high), bucket.entries, total));
    format!("{:>16} {:>12}\n{}", "count", "entries", bars.collect::<String>())
}

/// One line of a chart.
pub(super) fn bar(label: &str, count: u64, total: u64) -> String {
    let share = (count as f64 / total.max(1) as f64).min(1.0);
    let bar = "#".repeat((share * BAR_WIDTH).ceil() as usize);
    format!("{label:>16} {count:>12} {:>6.1}% {bar}\n", 100.0 * share)
}

/// Zero of nothing is 0%.
pub(super) fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

/// Keeps a name or a line of source from steering the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
