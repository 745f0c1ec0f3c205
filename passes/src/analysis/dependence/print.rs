//! `print-deps`: lists the dependences of each outermost loop.

use super::{Arc, Dependence, Nest, Relation};
use crate::Context;
use crate::analysis::scev::Scev;
use crate::loops::guard::Predicate;
use hopt_ir::Function;
use hopt_ir::analysis::Loop;
use std::fmt::{self, Write};

/// Distances beyond this come from the limits of types, and say nothing.
const FAR: u64 = 1 << 24;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let (loops, dominators) = (cx.loops(func), cx.dominators(func));
    let mut text = String::new();
    for root in loops.iter().filter(|&lp| loops.parent(lp).is_none()) {
        let scev = Scev::new(func, &loops, &dominators, root);
        let heading = format!("dependences of {} in @{}:", scev.show_loop(root), func.name());
        let written = match Nest::new(&scev, cx.symbols) {
            Ok(nest) => writeln!(text, "{heading}").and_then(|()| nest.describe(&mut text)),
            Err(reason) => writeln!(text, "{heading} unknown: {reason}"),
        };
        written.expect("writing to a string succeeds");
    }
    if !text.is_empty() {
        cx.list(func, text);
    }
}

impl Nest<'_> {
    fn describe(&self, text: &mut String) -> fmt::Result {
        for (number, access) in self.accesses().iter().enumerate() {
            write!(text, "  #{number} {}", self.func.opcode(access.op))?;
            if let Some(reference) = &access.reference {
                write!(text, " of {} bytes at {}", reference.bytes, self.scev.show(&reference.address))?;
            }
            let loc = self.func.loc(access.op);
            match self.func.position(loc).filter(|_| self.func.origin(loc).is_some_and(|origin| !origin.implicit)) {
                Some(position) => writeln!(text, " ({position})")?,
                None => writeln!(text)?,
            }
        }
        let dependences = self.dependences();
        for dependence in &dependences {
            self.describe_relation(text, "  ", dependence, &dependence.relation)?;
            if let Some((predicates, relation)) = &dependence.narrowed_if {
                writeln!(text, "    if {}, only:", self.show_predicates(predicates))?;
                self.describe_relation(text, "      ", dependence, relation)?;
            }
            if let Some(predicates) = &dependence.independent_if {
                writeln!(text, "    independent if {}", self.show_predicates(predicates))?;
            }
        }
        let carries = |lp: Loop, dependence: &Dependence| {
            let level = dependence.loops.iter().position(|&common| common == lp);
            level.is_some_and(|level| dependence.relation.is_carried_at(level))
        };
        for lp in self.loops.blocks(self.root).iter().filter_map(|&block| self.loops.headed_by(block)) {
            let carried =
                if dependences.iter().any(|dependence| carries(lp, dependence)) { "may carry a" } else { "carries no" };
            writeln!(text, "  {} {carried} dependence through memory", self.scev.show_loop(lp))?;
        }
        Ok(())
    }

    fn describe_relation(
        &self,
        text: &mut String,
        indent: &str,
        dependence: &Dependence,
        relation: &Relation,
    ) -> fmt::Result {
        dependence.arcs(relation).into_iter().try_for_each(|Arc { source, sink, relation }| {
            let kind = match [source, sink].map(|access| self.accesses[access].writes) {
                [true, true] => "output",
                [true, false] => "flow",
                _ => "anti",
            };
            let vectors: Vec<String> =
                relation.vectors.iter().map(|vector| tuple(vector.iter().map(ToString::to_string))).collect();
            let distances = tuple((0..dependence.loops.len()).map(|level| show_distance(&relation, level)));
            writeln!(
                text,
                "{indent}{kind} #{source} -> #{sink}: directions {}, distances {distances}",
                vectors.join(" ")
            )
        })
    }

    fn show_predicates(&self, predicates: &[Predicate]) -> String {
        let show = |predicate: &Predicate| match predicate {
            Predicate::Compare(comparison) => self.scev.show_comparison(comparison),
            Predicate::Disjoint(first, second) => {
                let [first, second] = [first, second]
                    .map(|range| format!("[{}, {})", self.scev.show(&range.start), self.scev.show(&range.end)));
                format!("{first} misses {second}")
            }
        };
        predicates.iter().map(show).collect::<Vec<_>>().join(" and ")
    }
}

fn tuple(items: impl Iterator<Item = String>) -> String {
    format!("({})", items.collect::<Vec<_>>().join(", "))
}

fn show_distance(relation: &Relation, level: usize) -> String {
    let end = |bound: i64| if bound.unsigned_abs() < FAR { bound.to_string() } else { String::new() };
    let (low, high) = relation.distances[level];
    relation.distance(level).map_or_else(|| format!("{}..{}", end(low), end(high)), |distance| distance.to_string())
}
