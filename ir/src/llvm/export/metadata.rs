//! Metadata: source lines, alias types, branch weights and loop pragmas.

use super::spelling::{join, quoted};
use crate::{AliasTag, Function, Loc, LoopAttrs, LoopHints, Module, Op, TagStep};
use indexmap::IndexSet;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Metadata {
    /// The text of each node, by its number.
    nodes: Vec<String>,
    shared: FxHashMap<String, usize>,
    steps: IndexSet<TagStep>,
    /// For each of `steps`, one that stands for all that it may alias.
    classes: Vec<usize>,
    unit: Option<usize>,
    /// That of the function being written, if it has source lines.
    subprogram: Option<usize>,
}

impl Metadata {
    /// A path does not tell structures from scalars, so the types whose paths meet become one scalar type.
    pub(super) fn new(module: &Module) -> Self {
        let (mut steps, mut classes) = (IndexSet::new(), UnionFind::<usize>::new_empty());
        for func in module.functions.values() {
            for tag in func.all_ops().into_iter().filter_map(|op| func.access(op)?.tag.as_ref()) {
                let path: Vec<usize> = tag.path().iter().map(|step| steps.insert_full(step.clone()).0).collect();
                while classes.len() < steps.len() {
                    classes.new_set();
                }
                for &step in path.iter().rev() {
                    classes.union(path[path.len() - 1], step);
                }
            }
        }
        Self { steps, classes: classes.into_labeling(), ..Self::default() }
    }

    fn distinct(&mut self, text: String) -> usize {
        self.nodes.push(format!("distinct {text}"));
        self.nodes.len() - 1
    }

    fn node(&mut self, text: String) -> usize {
        *self.shared.entry(text).or_insert_with_key(|text| {
            self.nodes.push(text.clone());
            self.nodes.len() - 1
        })
    }

    fn file(&mut self, name: &str) -> usize {
        self.node(format!("!DIFile(filename: {}, directory: \"\")", quoted(name.as_bytes())))
    }

    /// Returns what is attached to the function's header.
    pub(super) fn start_function(&mut self, func: &Function) -> String {
        self.subprogram = func.origins().first().filter(|origin| !origin.implicit).map(|origin| {
            let (file, ty) = (self.file(&origin.file), self.node("!DISubroutineType(types: !{})".into()));
            let unit = self.unit.unwrap_or_else(|| {
                self.distinct(format!(
                    "!DICompileUnit(language: DW_LANG_C11, file: !{file}, emissionKind: LineTablesOnly)"
                ))
            });
            self.unit = Some(unit);
            let (name, line) = (quoted(func.name().as_bytes()), origin.line);
            self.distinct(format!(
                "!DISubprogram(name: {name}, scope: !{file}, file: !{file}, line: {line}, type: !{ty}, \
                 spFlags: DISPFlagDefinition, unit: !{unit})"
            ))
        });
        let entries = func.entry_count().map(|count| self.node(format!("!{{!\"function_entry_count\", i64 {count}}}")));
        let attached = [("dbg", self.subprogram), ("prof", entries)];
        attached.into_iter().filter_map(|(kind, node)| Some(format!(" !{kind} !{}", node?))).collect()
    }

    fn location(&mut self, func: &Function, loc: Loc) -> Option<usize> {
        let mut scope = self.subprogram?;
        let position = func.position(loc).filter(|_| func.origin(loc).is_some_and(|origin| !origin.implicit));
        if let Some(position) = position.as_ref().filter(|position| position.file != func.origins()[0].file) {
            let file = self.file(&position.file);
            scope = self.node(format!("!DILexicalBlockFile(scope: !{scope}, file: !{file}, discriminator: 0)"));
        }
        let (line, column) = position.map_or((0, 0), |position| (position.line, position.column));
        Some(self.node(format!("!DILocation(line: {line}, column: {column}, scope: !{scope})")))
    }

    /// What is attached to every instruction that `op` becomes.
    pub(super) fn place(&mut self, func: &Function, op: Op) -> String {
        self.location(func, func.loc(op)).map(|node| format!(", !dbg !{node}")).unwrap_or_default()
    }

    pub(super) fn alias_tag(&mut self, tag: &AliasTag) -> String {
        let class = self.classes[self.steps.get_index_of(&tag.path()[0]).expect("all steps were collected")];
        let name = match &self.steps[class] {
            TagStep { name, offset: 0 } => quoted(name.as_bytes()),
            TagStep { name, offset } => quoted(format!("{name}+{offset}").as_bytes()),
        };
        let root = self.node("!{!\"hopt\"}".into());
        let ty = self.node(format!("!{{!{name}, !{root}, i64 0}}"));
        format!(", !tbaa !{}", self.node(format!("!{{!{ty}, !{ty}, i64 0}}")))
    }

    pub(super) fn weights(&mut self, func: &Function, terminator: Op) -> String {
        let weights: Option<Vec<u64>> = func.edges_of(terminator).map(|edge| func.weight(edge)).collect();
        let Some(weights) = weights.filter(|weights| weights.len() > 1) else { return String::new() };
        let divisor = (weights.iter().max().unwrap_or(&0) >> 31) + 1;
        let list = join(weights.iter().map(|weight| format!("i32 {}", weight / divisor)));
        format!(", !prof !{}", self.node(format!("!{{!\"branch_weights\", {list}}}")))
    }

    /// What is attached to the latches of a loop.
    pub(super) fn pragmas(&mut self, func: &Function, attrs: &LoopAttrs) -> String {
        let hints = [
            (LoopHints::MUST_PROGRESS, "mustprogress\""),
            (LoopHints::NO_UNROLL, "unroll.disable\""),
            (LoopHints::UNROLL, "unroll.enable\""),
            (LoopHints::UNROLL_FULLY, "unroll.full\""),
            (LoopHints::NO_VECTORIZE, "vectorize.width\", i32 1"),
            (LoopHints::VECTORIZE, "vectorize.enable\", i1 true"),
        ];
        let counts = [
            ("unroll.count", attrs.unroll_count),
            ("vectorize.width", attrs.vector_width),
            ("interleave.count", attrs.interleave_count),
        ];
        let hints = hints.into_iter().filter(|hint| attrs.hints.contains(hint.0)).map(|hint| hint.1.to_owned());
        let counts = counts.into_iter().filter_map(|(name, count)| Some(format!("{name}\", i32 {}", count?)));
        let mut items: Vec<usize> = self.location(func, attrs.loc).into_iter().collect();
        items.extend(hints.chain(counts).map(|property| self.node(format!("!{{!\"llvm.loop.{property}}}"))));
        items.insert(0, self.nodes.len());
        format!(", !llvm.loop !{}", self.distinct(format!("!{{{}}}", join(items.iter().map(|it| format!("!{it}"))))))
    }

    pub(super) fn write(&mut self, text: &mut String) {
        if let Some(unit) = self.unit {
            let version = self.node("!{i32 2, !\"Debug Info Version\", i32 3}".into());
            text.push_str(&format!("!llvm.dbg.cu = !{{!{unit}}}\n!llvm.module.flags = !{{!{version}}}\n"));
        }
        text.extend(self.nodes.iter().enumerate().map(|(number, node)| format!("!{number} = {node}\n")));
    }
}
