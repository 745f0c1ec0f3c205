//! Draws control-flow graphs in Graphviz's language, with their loops, frequencies and histograms.

use hopt_ir::analysis::{Dominators, Frequencies, Loop, Loops};
use hopt_ir::profile::{Bucket, Histogram};
use hopt_ir::text::Names;
use hopt_ir::{Attr, Block, Edge, Entity, Function, Module, Opcode, sign_extend};
use std::fmt::{self, Display, Formatter};

/// The longest bar of a histogram, in characters.
const BAR: f64 = 24.0;
/// Graphviz refuses a string of 16 KiB, but joins shorter ones.
const MAX_STRING_CHARS: usize = 2000;
/// Its parser also bounds the nesting. Deeper loops are drawn as part of those around them.
const MAX_DEPTH: u32 = 32;

/// One graph with a cluster for each function, and one inside it for each loop. The functions must be plain CFGs.
pub(crate) fn graph(module: &Module) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(f, "digraph {{")?;
        writeln!(f, "  graph [fontname = monospace, fontsize = 11, labeljust = l, style = rounded];")?;
        writeln!(f, "  node [fontname = monospace, fontsize = 10, shape = box, style = filled];")?;
        writeln!(f, "  edge [fontname = monospace, fontsize = 9];")?;
        module.functions.values().enumerate().try_for_each(|(number, func)| Drawing::new(number, func).function(f))?;
        writeln!(f, "}}")
    })
}

struct Drawing<'f> {
    number: usize,
    func: &'f Function,
    names: Names<'f>,
    loops: Loops,
    frequencies: Frequencies,
    /// The highest frequency of a block, and at least 2, so that code which runs once is never the hottest.
    peak: f64,
}

impl<'f> Drawing<'f> {
    fn new(number: usize, func: &'f Function) -> Self {
        let dominators = Dominators::new(func);
        let loops = Loops::new(func, &dominators);
        let frequencies = Frequencies::new(func, &dominators, &loops);
        let peak = func.blocks().map(|block| frequencies.block(block)).fold(2.0, f64::max);
        Self { number, func, names: Names::new(func), loops, frequencies, peak }
    }

    fn function(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { number, func, loops, .. } = self;
        let calls = func.entry_count().map_or("estimated frequencies".into(), |calls| format!("calls: {calls}"));
        writeln!(f, "  subgraph cluster{number} {{\n    label = {};", label([format!("@{}", func.name()), calls]))?;
        func.blocks().filter(|&block| loops.loop_of(block).is_none()).try_for_each(|block| self.block(f, block))?;
        let mut open = 0;
        for lp in loops.iter().filter(|&lp| loops.depth(lp) <= MAX_DEPTH) {
            let depth = loops.depth(lp);
            (depth..=open).try_for_each(|_| writeln!(f, "    }}"))?;
            open = depth;
            writeln!(f, "    subgraph cluster{number}loop{} {{", lp.index())?;
            writeln!(f, "    color = \"#2f62d8\"; fontcolor = \"#2f62d8\"; label = {};", label(self.describe(lp)))?;
            let is_own = |block: &&Block| depth == MAX_DEPTH || loops.loop_of(**block) == Some(lp);
            loops.blocks(lp).iter().filter(is_own).try_for_each(|&block| self.block(f, block))?;
        }
        (0..open).try_for_each(|_| writeln!(f, "    }}"))?;
        func.blocks().flat_map(|block| func.edges(block)).try_for_each(|edge| self.edge(f, edge))?;
        writeln!(f, "  }}")
    }

    fn describe(&self, lp: Loop) -> Vec<String> {
        let (func, header) = (self.func, self.loops.header(lp));
        let place = func.position(self.loops.loc(func, lp)).map_or(String::new(), |place| format!(" at {place}"));
        let mut lines = vec![format!("loop {}{place}", self.names.block(header))];
        match func.loop_attrs(header).and_then(|attrs| attrs.trips.as_ref()) {
            Some(trips) => lines.extend(bars(trips)),
            None => lines.push(format!("{} iterations for each entry", brief(self.frequencies.iterations(lp)))),
        }
        lines
    }

    fn block(&self, f: &mut Formatter<'_>, block: Block) -> fmt::Result {
        let frequency = self.frequencies.block(block);
        let runs = self.frequencies.count(block).map_or(String::new(), |count| format!(", {count:.0} in all"));
        let title = format!("{}:  // {} for each call{runs}", self.names.block(block), brief(frequency));
        let ops = self.func.ops(block).map(|op| format!("  {}", self.names.op(op)));
        let (text, saturation) = (label([title].into_iter().chain(ops)), 0.55 * self.heat(frequency));
        writeln!(f, "    {} [fillcolor = \"0.07 {saturation:.2} 1\", label = {text}];", self.node(block))
    }

    fn edge(&self, f: &mut Formatter<'_>, edge: Edge) -> fmt::Result {
        let (func, from, to) = (self.func, self.func.source(edge), self.func.target(edge));
        let width = 1.0 + 3.0 * self.heat(self.frequencies.edge(func, edge));
        write!(f, "    {} -> {} [penwidth = {width:.1}", self.node(from), self.node(to))?;
        if self.loops.headed_by(to).is_some_and(|lp| self.loops.contains(lp, from)) {
            // It has no say in the ranks, so that each header is above its loop.
            write!(f, ", constraint = false, style = dashed, color = \"#2f62d8\"")?;
        }
        if func.edges(from).len() > 1 {
            let weight = func.weight(edge).map_or(String::new(), |weight| format!(" ({weight})"));
            let percent = 100.0 * self.frequencies.probability(edge);
            write!(f, ", label = \" {}{percent:.0}%{weight}\"", condition(func, edge))?;
        }
        writeln!(f, "];")
    }

    fn node(&self, block: Block) -> String {
        format!("f{}b{}", self.number, block.index())
    }

    /// From 0 to 1. The root keeps an outer loop apart from cold code.
    fn heat(&self, frequency: f64) -> f64 {
        (frequency / self.peak).sqrt().min(1.0)
    }
}

/// When `edge` is taken, with a space after it.
fn condition(func: &Function, edge: Edge) -> String {
    match (func.opcode(edge.op), func.attr(edge.op), edge.index as usize) {
        (Opcode::Branch, _, index) => format!("{}: ", index == 0),
        (_, Attr::Cases(_), 0) => "default: ".to_owned(),
        (_, Attr::Cases(cases), index) => {
            format!("{}: ", sign_extend(cases[index - 1], func.ty(func.operand(edge.op, 0)).bits()))
        }
        _ => String::new(),
    }
}

/// A line for each bucket. `~` marks what is approximate.
fn bars(trips: &Histogram) -> Vec<String> {
    let range = |bucket: &Bucket| match (bucket.low, bucket.high) {
        (low, u64::MAX) => format!("{low}.."),
        (low, high) if low == high => low.to_string(),
        (low, high) => format!("{low}..{high}"),
    };
    let width = trips.buckets().iter().map(|bucket| range(bucket).len()).max().unwrap_or(0);
    let most = trips.buckets().iter().map(|bucket| bucket.entries).fold(1, u64::max);
    let line = |bucket: &Bucket| {
        let bar = "▆".repeat((BAR * (bucket.entries as f64 / most as f64)).ceil() as usize);
        format!("{:>width$} {bar} {}{}", range(bucket), if bucket.exact { "" } else { "~" }, bucket.entries)
    };
    let is_known = trips.buckets().iter().all(|bucket| bucket.exact && bucket.low == bucket.high);
    let about = if is_known { "" } else { "~" };
    let title = format!("entries: {}, mean count: {about}{}", trips.entries(), brief(trips.mean()));
    [title].into_iter().chain(trips.buckets().iter().map(line)).collect()
}

/// `number` with about three digits.
fn brief(number: f64) -> String {
    match number {
        0.0 => "0".into(),
        0.01..10.0 => format!("{number:.2}").trim_end_matches('0').trim_end_matches('.').into(),
        10.0..1e6 => format!("{number:.0}"),
        _ => format!("{number:.1e}"),
    }
}

/// `lines` as a quoted label, flush left. Graphviz reads both backslashes and HTML entities in there.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    let mut text = String::from('"');
    let characters = lines.into_iter().flat_map(|line| line.chars().map(Some).chain([None]).collect::<Vec<_>>());
    for (count, character) in (1usize..).zip(characters) {
        match character {
            None => text += "\\l",
            Some('&') => text += "&amp;",
            Some(special @ ('"' | '\\')) => text.extend(['\\', special]),
            Some(other) => text.push(if other.is_control() { ' ' } else { other }),
        }
        if count.is_multiple_of(MAX_STRING_CHARS) {
            text += "\" + \"";
        }
    }
    text + "\""
}
