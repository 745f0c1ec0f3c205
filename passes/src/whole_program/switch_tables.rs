//! Replaces a `switch` that only chooses among constants by a lookup.

use crate::ModuleContext;
use crate::scalar::cfg::branches::{cases, is_impossible};
use crate::scalar::count;
use hopt_ir::{
    Access, Builder, Constant, Diagnostic, Edge, Flags, Function, Initializer, IntPredicate, Linkage, Module, Name, Op,
    Opcode, Relocation, Symbol, SymbolKind, SymbolTable, Type, Value, Variable, sign_extend, truncate,
};

const MIN_CASES: usize = 3;
/// The most entries in a table, for each case.
const MAX_ENTRIES_PER_CASE: u128 = 8;
const MAX_TABLES: usize = 3;

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    for func in module.functions.values_mut() {
        let switches: Vec<Op> =
            func.blocks().map(|block| func.terminator(block)).filter(|&op| func.opcode(op) == Opcode::Switch).collect();
        let mut tables = Tables { symbols: &mut module.symbols, next: 0 };
        for switch in switches {
            let loc = func.loc(switch);
            match Lookup::plan(func, switch) {
                Err(reason) => cx.declined(func, loc, reason),
                Ok(lookup) => {
                    cx.applied(func, loc, format_args!("looks up one of {}", count(lookup.rows.len(), "result")));
                    lookup.build(func, &mut tables, switch);
                }
            }
        }
    }
    Ok(())
}

struct Lookup {
    lowest: u128,
    /// For each value from `lowest` on, the edge that it takes.
    rows: Vec<Edge>,
}

impl Lookup {
    fn plan(func: &Function, switch: Op) -> Result<Self, &'static str> {
        let (all, default, ty) = (cases(func, switch), Edge { op: switch, index: 0 }, func.ty(func.operand(switch, 0)));
        if all.len() < MIN_CASES || ty.bits() > 64 {
            return Err("it has too few cases, or too wide an operand");
        }
        let signed = || all.iter().map(|case| sign_extend(case.0, ty.bits()));
        let (lowest, highest) = (signed().min().unwrap_or(0), signed().max().unwrap_or(0));
        if (highest - lowest) as u128 >= MAX_ENTRIES_PER_CASE * all.len() as u128 {
            return Err("its cases are too sparse");
        }
        let mut rows =
            vec![if is_impossible(func, default) { all[0].1 } else { default }; (highest - lowest) as usize + 1];
        signed().zip(&all).for_each(|(case, &(_, edge))| rows[(case - lowest) as usize] = edge);
        let join = func.target(rows[0]);
        if rows.iter().any(|&edge| func.target(edge) != join) {
            return Err("its cases do not all lead to one block");
        }
        let this = Self { lowest: lowest as u128, rows };
        let varying: Vec<Vec<Value>> =
            func.phis(join).map(|phi| this.column(func, phi)).filter(|column| !is_uniform(column)).collect();
        let is_entry = |&value: &Value| {
            matches!(func.as_constant(value), Some(Constant::Bits(_) | Constant::Address(..) | Constant::Poison))
                && !func.ty(value).is_vector()
                && func.ty(value).bits() <= 64
        };
        if varying.len() > MAX_TABLES || !varying.iter().flatten().all(is_entry) {
            return Err("its cases choose more than a few constants");
        }
        Ok(this)
    }

    fn column(&self, func: &Function, phi: Op) -> Vec<Value> {
        self.rows.iter().map(|&edge| func.incoming(phi, edge)).collect()
    }

    fn build(self, func: &mut Function, tables: &mut Tables<'_>, switch: Op) {
        let (default, join, operand) =
            (Edge { op: switch, index: 0 }, func.target(self.rows[0]), func.operand(switch, 0));
        let columns: Vec<Vec<Value>> = func.phis(join).map(|phi| self.column(func, phi)).collect();
        let (otherwise, default_args) = (func.target(default), func.edge_args(default));
        let inside_weight =
            func.edges_of(switch).skip(1).try_fold(0u64, |sum, edge| Some(sum.saturating_add(func.weight(edge)?)));
        let weights = [inside_weight, func.weight(default)];
        let inside = func.insert_block_after(func.block_of(switch));
        let (lowest, last) =
            (func.bits(func.ty(operand), self.lowest), func.bits(func.ty(operand), self.rows.len() as u128 - 1));
        let mut builder = Builder::before(func, switch);
        let index = builder.binary(Opcode::Sub, operand, lowest);
        let is_inside = builder.icmp(IntPredicate::Ule, index, last);
        let edges = builder.branch(is_inside, inside, otherwise);
        builder.switch_to(inside);
        let index = builder.resize(index, Type::I64, false);
        let args: Vec<Value> = columns.iter().map(|column| tables.look_up(&mut builder, column, index)).collect();
        builder.jump(join, &args);
        func.set_edge_args(edges[1], &default_args);
        edges.into_iter().zip(weights).for_each(|(edge, weight)| func.set_weight(edge, weight));
        func.erase_op(switch);
    }
}

fn is_uniform(column: &[Value]) -> bool {
    column.iter().all(|&value| value == column[0])
}

/// Makes the tables of one function.
struct Tables<'a> {
    symbols: &'a mut SymbolTable,
    next: usize,
}

impl Tables<'_> {
    fn look_up(&mut self, builder: &mut Builder<'_>, column: &[Value], index: Value) -> Value {
        let ty = builder.func.ty(column[0]);
        let numbers: Vec<u128> = column.iter().map(|&value| builder.func.as_bits(value).unwrap_or(0)).collect();
        if is_uniform(column) {
            return column[0];
        }
        let step = numbers[1].wrapping_sub(numbers[0]);
        if ty.is_int() && numbers.windows(2).all(|pair| truncate(pair[0].wrapping_add(step), ty.bits()) == pair[1]) {
            let (index, step, first) =
                (builder.resize(index, ty, false), builder.func.bits(ty, step), builder.func.bits(ty, numbers[0]));
            let distance = builder.binary(Opcode::Mul, index, step);
            return builder.binary(Opcode::Add, distance, first);
        }
        let needed = 128 - numbers.iter().fold(0, |all, number| all | number).leading_zeros();
        if ty.is_int() && needed == 1 && numbers.len() <= 64 {
            let bitmap = builder.func.bits(Type::I64, numbers.iter().rev().fold(0, |bitmap, bit| bitmap << 1 | bit));
            let shifted = builder.binary(Opcode::LShr, bitmap, index);
            let bit = builder.binary_int(Opcode::And, shifted, 1);
            return builder.resize(bit, ty, false);
        }
        let stored = if ty.is_int() { Type::int(needed.next_power_of_two().max(8)) } else { ty };
        let table = self.define(builder.func, column, &numbers, stored);
        let table = builder.func.address(table, 0);
        let address = builder.ptradd(table, index, stored.bytes() as i64);
        builder.flagged(address, Flags::INBOUNDS);
        let entry = builder.load(stored, address, Access::aligned(stored.natural_align()));
        builder.resize(entry, ty, false)
    }

    fn define(&mut self, func: &Function, column: &[Value], numbers: &[u128], ty: Type) -> Name {
        let mut data = Initializer::default();
        for (&value, number) in column.iter().zip(numbers) {
            let offset = data.bytes.len() as u64;
            data.relocations
                .extend(func.as_address(value).map(|(symbol, addend)| Relocation::new(offset, symbol.clone(), addend)));
            data.bytes.extend(&number.to_le_bytes()[..ty.bytes() as usize]);
        }
        // These addresses now come from memory.
        for (name, _) in column.iter().filter_map(|&value| func.as_address(value)) {
            if let Some(SymbolKind::Variable(variable)) = self.symbols.get_mut(name).map(|symbol| &mut symbol.kind) {
                variable.unaliased = false;
            }
        }
        let mut variable = Variable::zeroed(data.bytes.len() as u64);
        (variable.constant, variable.initializer) = (true, Some(data));
        let name = loop {
            let name = Name::from(format!("{}.table.{}", func.name(), self.next));
            self.next += 1;
            if self.symbols.get(&name).is_none() {
                break name;
            }
        };
        let mut symbol = Symbol::new(name.clone(), SymbolKind::Variable(variable));
        (symbol.linkage, symbol.dso_local, symbol.align) = (Linkage::Internal, true, ty.natural_align());
        self.symbols.insert(symbol);
        name
    }
}
