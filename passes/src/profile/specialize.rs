//! `specialize-values`: gives an operation a copy for the operand that training usually saw, under a test for it.
//!
//! A division by a constant needs no divider, a short copy of known size no call, and a direct call can be inlined.

use super::points::{Diamond, branch_before};
use super::targets::TargetNames;
use crate::manager::FORCE;
use crate::whole_program::call_fits;
use crate::{ModuleContext, Parameter};
use hopt_ir::profile::ValueProfile;
use hopt_ir::{
    Builder, CloneMap, Diagnostic, Function, FunctionAttrs, InsertPoint, IntPredicate, Linkage, Module, Name, Op,
    Opcode, Symbol, SymbolKind, SymbolTable, Value,
};
use std::fmt;
use std::sync::Arc;

static MIN_COUNT: Parameter =
    Parameter::number("specialize-min-count", 100, [0, u64::MAX], "how often training must have seen a value");
static SHARE: Parameter =
    Parameter::number("specialize-value-prcnt", 75, [0, 100], "the least share of a divisor or a size");
static TARGET_SHARE: Parameter = Parameter::number(
    "specialize-target-prcnt",
    40,
    [0, 100],
    "the least share of a target among the calls that are left",
);
pub(crate) static PARAMETERS: &[&Parameter] = &[&MIN_COUNT, &SHARE, &TARGET_SHARE, &FORCE];

/// The back end calls the library for more bytes than this, whether or not it knows how many.
const MAX_SIZE: i64 = 128;
const MAX_TARGETS: usize = 3;

/// What an operand is tested for.
enum Guess {
    Number(i64),
    /// Any power of two, as a hash table's size is.
    PowerOfTwo,
    Function(Name),
}

impl fmt::Display for Guess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::PowerOfTwo => f.write_str("powers of two"),
            Self::Function(name) => write!(f, "@{name}"),
        }
    }
}

/// The position of the operand whose values are recorded at `op`, if it is not a constant.
pub(super) fn profiled_operand(func: &Function, op: Op) -> Option<usize> {
    let position = match func.opcode(op) {
        Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem => 1,
        Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet => 2,
        Opcode::Call => 0,
        _ => return None,
    };
    let operand = func.operand(op, position);
    let ty = func.ty(operand);
    (func.as_constant(operand).is_none() && (ty.is_ptr() || ty.is_int() && ty.bits() <= 64)).then_some(position)
}

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    let Module { functions, symbols, .. } = module;
    for func in functions.values_mut() {
        let is_site = |&op: &Op| func.value_profile(op).is_some() && profiled_operand(func, op).is_some();
        let sites: Vec<Op> = func.blocks().flat_map(|block| func.ops(block)).filter(is_site).collect();
        for op in sites.into_iter().rev() {
            let attempts = if func.opcode(op) == Opcode::Call { MAX_TARGETS } else { 1 };
            for attempt in 0..attempts {
                let Some(profile) = func.value_profile(op).cloned() else { break };
                match choose(func, symbols, cx, op, &profile) {
                    Ok((guess, count)) => {
                        let (opcode, percent) = (func.opcode(op).name(), percent(count, profile.total));
                        cx.applied(
                            func,
                            func.loc(op),
                            format_args!("specialized `{opcode}` for {guess} ({percent:.0}%)"),
                        );
                        specialize(func, symbols, op, &guess, [count, profile.total.saturating_sub(count)]);
                        func.set_value_profile(op, remaining_targets(&profile, &guess, count));
                    }
                    Err(reason) if attempt == 0 => {
                        cx.declined(func, func.loc(op), reason);
                        break;
                    }
                    Err(_) => break,
                }
            }
        }
    }
    Ok(())
}

fn percent(count: u64, total: u64) -> f64 {
    (100.0 * count as f64 / total.max(1) as f64).min(100.0)
}

/// The guess that is legal and pays, with how often it was right.
fn choose(
    func: &Function,
    symbols: &SymbolTable,
    cx: &ModuleContext<'_>,
    op: Op,
    profile: &ValueProfile,
) -> Result<(Guess, u64), String> {
    let pays = |count: u64, share: &Parameter| match percent(count, profile.total) {
        _ if cx.is_forced() => Ok(()),
        _ if count < cx.param(&MIN_COUNT) => Err(format!("training saw its most common value only {count} times")),
        seen if seen < cx.param(share) as f64 => Err(format!("its most common value has only {seen:.0}%")),
        _ => Ok(()),
    };
    if func.opcode(op) == Opcode::Call {
        let (name, count) = profile.targets.first().ok_or("no target is known by name")?;
        check_target(func, symbols, op, name)?;
        return pays(*count, &TARGET_SHARE).map(|()| (Guess::Function(name.clone()), *count));
    }
    let &(value, count) = profile.common.first().ok_or("no value is common")?;
    let is_division = !func.results(op).is_empty();
    if !is_division && !(0..=MAX_SIZE).contains(&value) {
        return Err(format!("its usual size of {value} bytes is best left to the library"));
    }
    let powers = profile.common.iter().filter(|entry| entry.0 > 0 && entry.0.count_ones() == 1);
    let powers = powers.fold(0u64, |sum, entry| sum.saturating_add(entry.1));
    // A mask is as quick as any code for one constant, and serves for sizes that training did not see.
    if func.opcode(op) == Opcode::URem && powers > count && pays(powers, &SHARE).is_ok() {
        return Ok((Guess::PowerOfTwo, powers));
    }
    pays(count, &SHARE).map(|()| (Guess::Number(value), count))
}

fn check_target(func: &Function, symbols: &SymbolTable, call: Op, name: &Name) -> Result<(), String> {
    match symbols.get(name).map(|symbol| &symbol.kind) {
        _ if func.call_attrs(call, symbols).contains(FunctionAttrs::RETURNS_TWICE) => Err("it may return twice".into()),
        None if name.contains(TargetNames::SEPARATOR) => {
            Err(format!("its usual target, {name}, is static in another file"))
        }
        None => Ok(()),
        Some(SymbolKind::Function { signature, attrs })
            if call_fits(func, call, signature) && !attrs.contains(FunctionAttrs::RETURNS_TWICE) =>
        {
            Ok(())
        }
        Some(_) => Err(format!("its usual target, @{name}, is not a function that it can call")),
    }
}

fn remaining_targets(profile: &ValueProfile, guess: &Guess, count: u64) -> Option<Arc<ValueProfile>> {
    let others = profile.targets.get(1..).filter(|others| !others.is_empty() && matches!(guess, Guess::Function(_)))?;
    Some(Arc::new(ValueProfile::of_targets(others.to_vec(), profile.total.saturating_sub(count))))
}

fn specialize(func: &mut Function, symbols: &mut SymbolTable, op: Op, guess: &Guess, weights: [u64; 2]) {
    let position = profiled_operand(func, op).expect("it is a site");
    let operand = func.operand(op, position);
    if let (Guess::Function(name), Some(site)) = (guess, func.call_site(op)) {
        declare_weakly(symbols, name, site);
    }
    // A poison operand makes each of these operations undefined already, so the test may branch on it.
    let build = &mut Builder::before(func, op);
    let expected: Value = match guess {
        Guess::Number(number) => build.int(build.func.ty(operand), *number),
        Guess::Function(name) => build.func.address(name.clone(), 0),
        Guess::PowerOfTwo => build.binary_int(Opcode::Add, operand, -1),
    };
    let holds = if let Guess::PowerOfTwo = guess {
        let other_bits = build.binary(Opcode::And, operand, expected);
        build.icmp_int(IntPredicate::Eq, other_bits, 0)
    } else {
        build.icmp(IntPredicate::Eq, operand, expected)
    };
    let Diamond { jumps: [fast, slow], join } = branch_before(func, op, holds, weights);
    let copy = func.clone_op(op, InsertPoint::Before(fast.op), &mut CloneMap::default());
    func.set_value_profile(copy, None);
    func.set_operand(copy, position, expected);
    if let Guess::PowerOfTwo = guess {
        func.rewrite_op(copy, Opcode::And, hopt_ir::Attr::None, &func.operand_array::<2>(copy));
    }
    func.move_op(op, InsertPoint::Before(slow.op));
    for (index, result) in func.results(op).to_vec().into_iter().enumerate() {
        let phi = func.add_phi(join, func.ty(result));
        func.set_value_name(func.result(phi), func.value_name(result).cloned());
        func.replace_uses(result, func.result(phi));
        func.set_incoming(phi, fast, func.results(copy)[index]);
        func.set_incoming(phi, slow, result);
    }
}

/// A target in another file may be gone, or in a library that is loaded later. Its address is then null.
fn declare_weakly(symbols: &mut SymbolTable, name: &Name, site: &hopt_ir::CallSite) {
    if symbols.get(name).is_none() {
        // What one call promises of its arguments does not hold for the function.
        let mut signature = site.signature.clone();
        signature.params.truncate(site.named_params as usize);
        signature.params.iter_mut().chain(&mut signature.results).for_each(|param| param.attrs = Default::default());
        let mut symbol = Symbol::function(name.clone(), signature);
        symbol.linkage = Linkage::Weak;
        symbols.insert(symbol);
    }
}
