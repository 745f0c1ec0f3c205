//! Compiles the variants of an outlined loop, and defines what the run time keeps about it.

use super::variant::Variant;
use crate::{Params, Pipeline, PipelineError, Settings, outline};
use hopt_ir::{
    Attr, Flags, Function, FunctionAttrs, Initializer, Level, Linkage, Module, Name, Opcode, Relocation, Symbol,
    SymbolKind, SymbolTable, Variable,
};

/// The words of a site before its samples, and the samples of each variant. runtime.hir has the layout.
const HEADER_WORDS: u64 = 11;
const SAMPLES: u64 = 6;

/// A loop that has been outlined.
pub(super) struct Tuned {
    pub(super) parent: Name,
    pub(super) key: String,
    /// Its name is that of the site, or with a choice that of the one variant.
    pub(super) template: Function,
    pub(super) chunks: u32,
    /// The position of the variant that an earlier run chose.
    pub(super) choice: Option<usize>,
}

/// Takes every freedom away that could make variants round differently. A product is fused once and for all.
pub(super) fn fix_rounding(func: &mut Function, level: Level) {
    let ops = func.all_ops();
    for &op in ops.iter().filter(|_| level >= Level::V3) {
        let contracts = |op| func.flags(op).contains(Flags::CONTRACT);
        if func.opcode(op) != Opcode::FAdd || !contracts(op) || func.ty(func.result(op)).element_bits() > 64 {
            continue;
        }
        let fused = (0..2).find_map(|side| {
            let [product, addend] = [side, 1 - side].map(|side| func.operand(op, side));
            let multiply =
                func.defined_by(product, Opcode::FMul).filter(|&op| contracts(op) && func.uses(product).len() == 1)?;
            // A running sum is quicker without the product in its chain.
            func.defined_by(addend, Opcode::Phi)
                .is_none()
                .then(|| [func.operand(multiply, 0), func.operand(multiply, 1), addend])
        });
        fused.into_iter().for_each(|operands| func.rewrite_op(op, Opcode::Fma, Attr::None, &operands));
    }
    for op in ops {
        func.set_flags(op, func.flags(op).without(Flags::FAST_MATH));
    }
}

/// The loop as `variant` has it.
pub(super) fn compile(
    template: &Function,
    variant: &Variant,
    symbols: &SymbolTable,
    settings: &Settings,
) -> Result<Function, PipelineError> {
    let mut func = template.clone();
    for op in func.all_ops() {
        let called = func.call_site(op).and(func.callee(op));
        if let Some([_, implementation]) = variant.calls.iter().find(|pair| Some(&pair[0]) == called) {
            let address = func.address(implementation.clone(), 0);
            func.set_operand(op, 0, address);
        }
    }
    variant.rewrites.iter().for_each(|rewrite| rewrite(&mut func));
    let mut params = Params::default();
    for (name, value) in settings.params.iter().chain(variant.params.iter()) {
        params.assign(&format!("{name}={value}")).expect("it has been assigned before");
    }
    let quiet = Settings { target: settings.target.clone(), params, ..Settings::default() };
    let standard = || Pipeline::for_variant(&settings.loop_tuning.options);
    variant.pipeline.clone().unwrap_or_else(standard).run_nested(&mut func, symbols, &quiet)?;
    crate::manager::make_plain(&mut func);
    Ok(func)
}

/// What a function's code is, without the profile and the marks that do not reach the machine.
pub(super) fn fingerprint(func: &Function) -> String {
    let mut bare = func.clone();
    for block in func.all_blocks() {
        bare.take_loop_attrs(block);
        func.edges(block).for_each(|edge| bare.set_weight(edge, None));
    }
    bare.to_string()
}

/// Defines the variants, and the site that starts without a choice among them.
pub(super) fn define(module: &mut Module, tuned: &Tuned, variants: Vec<(&str, Function)>, quantum: u64) {
    let (site, count) = (tuned.template.name(), variants.len() as u64);
    let named = |suffix: &str| Name::from(format!("{site}.{suffix}"));
    let (mut lines, mut table) = (Vec::new(), Vec::new());
    for (row, (name, mut func)) in (0..).zip(variants) {
        func.set_name(named(&format!("as.{name}")));
        table.push(Relocation::new(16 * row, func.name().clone(), 0));
        table.push(Relocation::new(16 * row + 8, named("lines"), lines.len() as i64));
        lines.extend(format!("hopt-tuning 1\nloop {} {name}\n\0", tuned.key).bytes());
        outline::define(module, &tuned.parent, func, FunctionAttrs::OPTIMIZED);
    }
    let words = [0, 0, count, tuned.chunks.into(), quantum].map(u64::to_le_bytes).concat();
    let mut variable = |name: Name, size: u64, bytes: Vec<u8>, relocations: Vec<Relocation>| {
        let (mut data, mut initializer) = (Variable::zeroed(size), Initializer::default());
        (initializer.bytes, initializer.relocations) = (bytes, relocations);
        (data.constant, data.initializer) = (name != *site, Some(initializer));
        let mut symbol = Symbol::new(name, SymbolKind::Variable(data));
        (symbol.linkage, symbol.dso_local, symbol.align) = (Linkage::Internal, true, 8);
        module.symbols.insert(symbol);
    };
    variable(named("lines"), lines.len() as u64, lines, Vec::new());
    variable(named("table"), 16 * count, Vec::new(), table);
    variable(site.clone(), 8 * (HEADER_WORDS + SAMPLES * count), words, vec![Relocation::new(8, named("table"), 0)]);
}
