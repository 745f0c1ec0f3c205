//! What is counted in a function. Instrumenting and attaching both start from this, so they number things alike.

use super::sites::{self, Site};
use crate::analysis::scev::Scev;
use crate::loops::form;
use hopt_ir::analysis::{Dominators, Loops};
use hopt_ir::profile::{BlockProfile, CallProfile, EdgeProfile, FunctionProfile, LoopProfile, SiteProfile, Trips};
use hopt_ir::{Block, EntityMap, Function, Linkage, Loc, LoopOrigin, Name, Opcode, SymbolTable};
use rustc_hash::FxHashSet;

/// A function in CFG form, analysed for profiling.
pub(super) struct Survey {
    /// The blocks, in the order of their numbers.
    pub(super) blocks: Vec<Block>,
    pub(super) dominators: Dominators,
    pub(super) loops: Loops,
    pub(super) sites: Vec<Site>,
    /// The function with no counts, and no counters for its loops.
    pub(super) shape: FunctionProfile,
}

impl Survey {
    /// Gives each loop a preheader and one back edge first, without which its evolution is unknown.
    pub(super) fn new(func: &mut Function, symbols: &SymbolTable, unit: &Name) -> Self {
        form::merge_entries_and_back_edges(func, &Loops::new(func, &Dominators::new(func)));
        let func = &*func;
        let dominators = Dominators::new(func);
        let loops = Loops::new(func, &dominators);
        // Unlike the order of the text, this one depends on nothing but the graph.
        let blocks = dominators.reverse_postorder().to_vec();
        let mut numbers = EntityMap::<Block, u32>::default();
        (0..).zip(&blocks).for_each(|(number, &block)| numbers[block] = number);

        let line = |loc: Loc| func.position(loc).map_or(0, |position| position.line);
        let mut shape = identify(func, symbols, unit);
        for &block in &blocks {
            let mut described = describe_contents(func, block, &shape.file);
            described.line = line(func.loc(func.terminator(block)));
            described.edges = func.successors(block).map(|target| EdgeProfile::to(numbers[target])).collect();
            shape.blocks.push(described);
        }
        let mut sites = Vec::new();
        for lp in loops.iter() {
            let scev = Scev::new(func, &loops, &dominators, lp);
            sites.extend(sites::find(func, &loops, &scev, lp));
            let trips = scev.constant_trip_count(lp).map_or(Trips::Uncounted, Trips::Known);
            shape.loops.push(LoopProfile::new(numbers[loops.header(lp)], line(loops.loc(func, lp)), trips));
        }
        for (&block, described) in blocks.iter().zip(&mut shape.blocks) {
            let mut indirect = func.ops(block).filter(|&op| func.opcode(op) == Opcode::Call).zip(&mut described.calls);
            for site in sites::of_operands(func, block) {
                if func.opcode(site.ops[0]) == Opcode::Call
                    && let Some((_, call)) = indirect.find(|(op, _)| *op == site.ops[0])
                {
                    call.site = Some(sites.len() as u32);
                }
                sites.push(site);
            }
        }
        for site in &sites {
            let op = site.ops[0];
            shape.sites.push(SiteProfile::new(site.kind(func).into(), numbers[func.block_of(op)], line(func.loc(op))));
        }
        Self { blocks, dominators, loops, sites, shape }
    }

    /// Gives every loop the identity that its copies will keep.
    pub(super) fn name_loops(&self, func: &mut Function) {
        for (index, lp) in (0..).zip(self.loops.iter()) {
            let origin = LoopOrigin { function: func.name().clone(), index };
            func.loop_attrs_mut(self.loops.header(lp)).origin = Some(origin);
        }
    }
}

fn identify(func: &Function, symbols: &SymbolTable, unit: &Name) -> FunctionProfile {
    let linkage = symbols.get(func.name()).map(|symbol| symbol.linkage);
    let mut shape = FunctionProfile::default();
    shape.name = func.name().clone();
    shape.unit = unit.clone();
    shape.is_local = matches!(linkage, Some(Linkage::Internal | Linkage::AvailableExternally));
    if let Some(origin) = func.origins().first() {
        (shape.file, shape.line) = (origin.file.clone(), origin.line);
    }
    shape
}

/// What a reader of the profile needs to know of the block's operations. Lines are those of `file`.
fn describe_contents(func: &Function, block: Block, file: &Name) -> BlockProfile {
    let mut described = BlockProfile::default();
    let mut seen = FxHashSet::default();
    // FNV-1a, which stays the same between releases.
    let hash = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x100_0193);
    described.fingerprint = 0x811c_9dc5;
    for op in func.ops(block).filter(|&op| !func.is_phi(op)) {
        let position = func.position(func.loc(op)).filter(|position| position.file == *file);
        let line = position.map_or(0, |position| position.line);
        let callee = func.callee(op).cloned().unwrap_or_default();
        described.instructions += 1;
        described.fingerprint = func.opcode(op).name().bytes().chain(callee.bytes()).fold(described.fingerprint, hash);
        if line != 0 && seen.insert(line) {
            described.lines.push(line);
        }
        if func.opcode(op) == Opcode::Call {
            described.calls.push(CallProfile::new(callee, line));
        }
    }
    described
}
