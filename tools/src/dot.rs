//! Draws control-flow graphs in Graphviz's language.

use hopt_ir::text::Names;
use hopt_ir::{Attr, Edge, Entity, Function, Module, Opcode, sign_extend};
use std::fmt::{self, Display, Formatter};

/// One graph with a cluster for each function. The functions must be plain CFGs.
pub(crate) fn graph(module: &Module) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(f, "digraph {{\n  node [shape = box, fontname = monospace];")?;
        module.functions.values().enumerate().try_for_each(|(number, func)| cluster(f, number, func))?;
        writeln!(f, "}}")
    })
}

fn cluster(f: &mut Formatter<'_>, number: usize, func: &Function) -> fmt::Result {
    let names = Names::new(func);
    writeln!(f, "  subgraph cluster{number} {{\n    label = \"@{}\";", escape(func.name()))?;
    for block in func.blocks() {
        write!(f, "    f{number}b{} [label = \"{}:", block.index(), escape(names.block(block)))?;
        if let Some(trips) = func.loop_attrs(block).and_then(|attrs| attrs.trips.as_ref()) {
            write!(f, " {trips}")?;
        }
        func.ops(block).try_for_each(|op| write!(f, "\\l  {}", escape(names.op(op))))?;
        writeln!(f, "\\l\"];")?;
        for edge in func.edges(block) {
            let (from, to) = (block.index(), func.target(edge).index());
            writeln!(f, "    f{number}b{from} -> f{number}b{to} [label = \"{}\"];", edge_label(func, edge))?;
        }
    }
    writeln!(f, "  }}")
}

fn edge_label(func: &Function, edge: Edge) -> String {
    let condition = match (func.opcode(edge.op), func.attr(edge.op), edge.index as usize) {
        (Opcode::Branch, _, index) => (index == 0).to_string(),
        (_, Attr::Cases(_), 0) => "default".to_owned(),
        (_, Attr::Cases(cases), index) => {
            sign_extend(cases[index - 1], func.ty(func.operand(edge.op, 0)).bits()).to_string()
        }
        _ => return String::new(),
    };
    func.weight(edge).map_or(condition.clone(), |weight| format!("{condition}: {weight}"))
}

/// `text` for the inside of a quoted label, where Graphviz reads both backslashes and HTML entities.
fn escape(text: impl Display) -> String {
    text.to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\l")
}
