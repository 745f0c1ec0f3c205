//! The invariants of regions, blocks, edges and uses.

use super::{Flaw, MAX_REGION_DEPTH, Site, operations};
use crate::analysis::Dominators;
use crate::text::Names;
use crate::{Attr, Block, Constant, Function, Op, Opcode, Region, SymbolTable, Type, Use, ValueDef, truncate};

pub(crate) fn check_function(func: &Function, symbols: &SymbolTable) -> Result<(), Flaw> {
    let declared = func.signature().params.iter().map(|param| param.ty);
    if !declared.eq(func.params().iter().map(|&param| func.ty(param))) {
        return Site::Function.flaw("the arguments of the entry block are not the parameters of the signature");
    }
    // The later checks rely on the earlier ones having passed everywhere.
    let blocks = func.all_blocks();
    blocks.iter().try_for_each(|&block| check_block(func, block))?;
    let dominators = Dominators::new(func);
    for op in blocks.iter().flat_map(|&block| func.ops(block)) {
        for index in 0..func.operands(op).len() {
            check_operand(func, symbols, &dominators, op, index).or_else(|problem| {
                let value = Names::new(func).value(func.operand(op, index)).to_string();
                Site::Operand(op, index).flaw(format!("`{value:.60}` {problem}"))
            })?;
        }
        operations::check(func, symbols, op)?;
    }
    Ok(())
}

/// `region` and those around it, from the inside out.
fn enclosing(func: &Function, region: Region) -> impl Iterator<Item = Region> {
    std::iter::successors(Some(region), |&region| Some(func.region_of(func.block_of(func.region_owner(region)?))))
}

fn check_block(func: &Function, block: Block) -> Result<(), Flaw> {
    let (site, region) = (Site::Block(block), func.region_of(block));
    let is_entry = func.region_entry(region) == block;
    if is_entry && enclosing(func, region).nth(MAX_REGION_DEPTH + 1).is_some() {
        return site.flaw(format!("regions are nested deeper than the limit of {MAX_REGION_DEPTH}"));
    }
    if !is_entry && !func.block_args(block).is_empty() {
        return site.flaw("only the entry of a region has arguments");
    }
    let Some(last) = func.last_op(block) else { return site.flaw("this block is empty, and needs a terminator") };
    let mut phi_allowed = !is_entry;
    for op in func.ops(block) {
        let (site, opcode) = (Site::Op(op), func.opcode(op));
        match (opcode.is_terminator(), op == last) {
            (true, false) => return site.flaw("a terminator must be the last operation of its block"),
            (false, true) => return site.flaw("the block ends here without a terminator"),
            _ if opcode != Opcode::Phi => phi_allowed = false,
            _ if !phi_allowed => return site.flaw("a phi must be at the start of a block that is not an entry"),
            _ => {}
        }
        check_links(func, op, region)?;
    }
    Ok(())
}

fn check_links(func: &Function, op: Op, region: Region) -> Result<(), Flaw> {
    let (site, opcode) = (Site::Op(op), func.opcode(op));
    let (successors, regions) = match (opcode, func.attr(op)) {
        (Opcode::Jump, _) => (1, 0),
        (Opcode::Branch, _) => (2, 0),
        (Opcode::Switch, Attr::Cases(cases)) => (cases.len() + 1, 0),
        (Opcode::For, _) => (0, 1),
        (Opcode::While | Opcode::If, _) => (0, 2),
        _ => (0, 0),
    };
    if func.edges_of(op).len() != successors {
        return site.flaw(format!("this `{opcode}` needs {successors} successor(s), not {}", func.edges_of(op).len()));
    }
    if func.regions(op).len() != regions {
        return site.flaw(format!("`{opcode}` needs {regions} region(s), not {}", func.regions(op).len()));
    }
    for target in func.edges_of(op).map(|edge| func.target(edge)) {
        if !func.is_block_live(target) || func.region_of(target) != region {
            return site.flaw("an edge leads to a block that is erased or in another region");
        }
        if target == func.region_entry(region) {
            return site.flaw("no edge may lead to the entry block of a function or region");
        }
    }
    if opcode == Opcode::Phi && func.operands(op).len() != func.predecessors(func.block_of(op)).len() {
        return site.flaw("a phi needs one operand for each edge into its block");
    }
    Ok(())
}

fn check_operand(
    func: &Function,
    symbols: &SymbolTable,
    dominators: &Dominators,
    op: Op,
    index: usize,
) -> Result<(), &'static str> {
    let (value, used) = (func.operand(op, index), Use { op, index: index as u32 });
    let home = match func.def(value) {
        ValueDef::Constant(constant) => return check_constant(symbols, func.opcode(op), func.ty(value), constant),
        ValueDef::Result(definition) if func.is_live(definition) => func.block_of(definition),
        ValueDef::Argument(block) if func.is_block_live(block) && is_argument(func, block, value) => block,
        _ => return Err("has no definition"),
    };
    let block = func.use_block(used);
    if !enclosing(func, func.region_of(block)).any(|region| region == func.region_of(home)) {
        return Err("is used outside the region that defines it");
    }
    if dominators.is_reachable(block) && !dominators.is_available_at_use(func, value, used) {
        return Err("is used where its definition does not dominate the use");
    }
    Ok(())
}

/// Whether `value` has not been detached from `block`. Arguments are nearly always in order of creation.
fn is_argument(func: &Function, block: Block, value: crate::Value) -> bool {
    let args = func.block_args(block);
    args.binary_search(&value).is_ok() || args.contains(&value)
}

fn check_constant(symbols: &SymbolTable, user: Opcode, ty: Type, constant: &Constant) -> Result<(), &'static str> {
    let fits = |&bits: &u128| bits == truncate(bits, ty.element_bits());
    let is_well_formed = match constant {
        Constant::Bits(bits) => !ty.is_vector() && fits(bits),
        Constant::Lanes(lanes) => ty.is_vector() && lanes.len() == ty.lanes() as usize && lanes.iter().all(fits),
        Constant::Address(name, _) => {
            let variable = symbols.get(name).ok_or("is not declared")?.variable();
            if variable.is_some_and(|variable| variable.thread_local) && user != Opcode::TlsAddress {
                return Err("is thread-local, so only `threadlocal.address` may use it");
            }
            ty.is_ptr()
        }
        Constant::Poison => true,
    };
    if is_well_formed { Ok(()) } else { Err("does not fit its type") }
}
