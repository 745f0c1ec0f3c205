//! The third stage, LTRANS: the bodies of a job become one module, which is optimized and compiled like any other.

use super::index::Visibility;
use super::job::{Constant, Definition, Job, Knowledge, Role};
use super::{Recipe, body};
use crate::Error;
use crate::driver::{self, Format};
use hopt_ir::{Attr, Function, FunctionAttrs, Linkage, Loc, Module, Name, Op, ParamAttrs, Signature, StartupCall};
use hopt_ir::{Symbol, SymbolKind, SymbolTable, Value};
use hopt_passes::{Pipeline, Report};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The object for `job`, whose bodies are `texts`.
pub(crate) fn compile(job: &Job, texts: Vec<String>, recipe: &Recipe) -> Result<(Vec<u8>, Report), Error> {
    let mut module = assemble(job, texts)?;
    let mut inlining = Pipeline::optimization(&recipe.pipeline);
    let names: Vec<&str> = inlining.passes().map(|pass| pass.name).collect();
    let mut rest = Pipeline::parse("global-dce")?;
    rest.append(inlining.split_off(names.iter().rposition(|&name| name == "inline").map_or(0, |last| last + 1)));
    let mut report = driver::optimize(&inlining, &mut module, &recipe.settings)?;
    let with_role = |role| job.definitions.iter().filter(move |it| it.role == role).map(|it| Name::from(&*it.name));
    let borrowed: Vec<Name> = with_role(Role::Borrowed).filter(|name| module.functions.contains_key(name)).collect();
    crate::driver::crash::declare_only(&mut module, &borrowed);

    let mut settings = recipe.settings.clone();
    settings.bisect_limit = settings.bisect_limit.map(|limit| limit.saturating_sub(report.optimizations));
    report.absorb(driver::optimize(&rest, &mut module, &settings)?);
    for name in with_role(Role::Interposable) {
        module.symbols.get_mut(&name).into_iter().for_each(|symbol| symbol.linkage = Linkage::External);
    }
    Ok((driver::emit(&mut module, Format::Object, &recipe.codegen)?, report))
}

fn assemble(job: &Job, texts: Vec<String>) -> Result<Module, Error> {
    let (mut module, mut declarations) = (Module::default(), SymbolTable::default());
    module.source_file = Some(job.source.as_str().into());
    for (definition, text) in job.definitions.iter().zip(texts) {
        let unreadable =
            |problem| Error::input(format!("the stored body of `{}` is invalid: {problem}", definition.name));
        let piece = hopt_ir::text::parse(&job.source, &text).map_err(|error| unreadable(error.message))?;
        let (symbol, func) =
            adapt(definition, piece, &mut declarations).ok_or_else(|| unreadable("it is empty".into()))?;
        module.symbols.insert(symbol);
        module.functions.extend(func.map(|func| (func.name().clone(), func)));
    }
    let passed = job.definitions.iter().flat_map(|definition| &definition.arguments);
    let passed = passed.filter_map(|(_, value)| if let Constant::Function(name) = value { Some(name) } else { None });
    let unnamed = passed.chain(job.constructors.iter().chain(&job.destructors).map(|call| &call.0));
    let unnamed = unnamed.map(|name| Symbol::function(name.as_str().into(), Signature::default()));
    for symbol in declarations.iter().cloned().chain(unnamed) {
        if module.symbols.get(symbol.name()).is_none() {
            module.symbols.insert(symbol);
        }
    }
    job.symbols.iter().for_each(|knowledge| apply(knowledge, &mut module));
    call_clones(job, &mut module);
    [module.constructors, module.destructors] = [&job.constructors, &job.destructors].map(|calls| {
        calls
            .iter()
            .map(|(name, priority)| StartupCall { function: name.as_str().into(), priority: *priority })
            .collect()
    });
    match hopt_ir::verify(&module) {
        Ok(()) => Ok(module),
        Err(flaw) => Err(Error::from(flaw).with_note("the files of the program do not agree on what a symbol is")),
    }
}

/// Gives the definition in `piece` its names, linkage and constants. What it refers to is added to `declarations`.
fn adapt(
    definition: &Definition,
    mut piece: Module,
    declarations: &mut SymbolTable,
) -> Option<(Symbol, Option<Function>)> {
    let new_name = |name: &Name| definition.renames.get(name.as_str()).map(|new| Name::from(new.as_str()));
    let own = piece.symbols.iter().next()?;
    let mut func = piece.functions.swap_remove(own.name());
    let calls_itself = body::references(own, func.as_ref()).contains(&own.name());
    let itself = calls_itself.then(|| body::declaration(own, true));
    for other in piece.symbols.iter().skip(1).cloned().chain(itself) {
        let name = new_name(other.name()).unwrap_or_else(|| other.name().clone());
        declare(declarations, other.renamed(name));
    }
    let mut symbol = own.clone().renamed(definition.name.as_str().into());
    symbol.used = definition.is_kept;
    symbol.linkage = match definition.role {
        Role::Private => Linkage::Internal,
        Role::Global => Linkage::External,
        Role::Weak | Role::Interposable => Linkage::Weak,
        Role::Common => Linkage::Common,
        Role::Borrowed => Linkage::AvailableExternally,
    };
    if definition.role == Role::Private {
        symbol.visibility = hopt_ir::Visibility::Default;
    }
    if let Some(func) = &mut func {
        func.all_ops().into_iter().for_each(|op| detach(func, op, &piece.symbols, &new_name));
        func.set_name(symbol.name().clone());
    }
    body::redirect(&mut symbol.kind, func.as_mut(), &new_name);
    for (position, constant) in &definition.arguments {
        let func = func.as_mut()?;
        let param = *func.params().get(usize::from(*position))?;
        let value = value_like(func, param, constant);
        func.replace_uses(param, value);
    }
    Some((symbol, func))
}

/// Frees `op` from its own unit. What that unit's declaration promised of a callee holds for its calls alone.
fn detach(func: &mut Function, op: Op, symbols: &SymbolTable, new_name: &dyn Fn(&Name) -> Option<Name>) {
    if func.origin(func.loc(op)).is_some_and(|origin| origin.implicit) {
        func.set_loc(op, Loc::UNKNOWN);
    }
    if func.call_site(op).is_none() {
        return;
    }
    let attrs = func.call_attrs(op, symbols);
    if let Attr::Call(site) = func.attr_mut(op) {
        Arc::make_mut(site).attrs = attrs;
    }
    if let Some(mut profile) = func.value_profile(op).cloned() {
        for (target, _) in &mut Arc::make_mut(&mut profile).targets {
            *target = new_name(target).unwrap_or_else(|| target.clone());
        }
        func.set_value_profile(op, Some(profile));
    }
}

/// Of several declarations, only what all of them say is kept.
fn declare(declarations: &mut SymbolTable, symbol: Symbol) {
    let Some(known) = declarations.get_mut(symbol.name()) else { return declarations.insert(symbol) };
    if symbol.linkage != Linkage::Weak {
        known.linkage = symbol.linkage;
    }
    if known.visibility == hopt_ir::Visibility::Default {
        known.visibility = symbol.visibility;
    }
    known.align = known.align.min(symbol.align);
    match (&mut known.kind, &symbol.kind) {
        (SymbolKind::Function { signature, attrs }, SymbolKind::Function { signature: other, attrs: other_attrs }) => {
            // Having no knowledge of a library function is the opposite of a promise.
            *attrs = *attrs & *other_attrs | (*attrs | *other_attrs) & FunctionAttrs::NO_BUILTIN;
            for (own, other) in [(&mut signature.params, &other.params), (&mut signature.results, &other.results)] {
                let promised = other.iter().map(|param| param.attrs).chain(std::iter::repeat(ParamAttrs::NONE));
                own.iter_mut().zip(promised).for_each(|(param, promised)| param.attrs = param.attrs & promised);
            }
        }
        (SymbolKind::Variable(variable), SymbolKind::Variable(other)) => {
            variable.size = variable.size.min(other.size);
            variable.constant &= other.constant;
        }
        _ => {}
    }
}

fn apply(knowledge: &Knowledge, module: &mut Module) {
    let is_defined = module.defines(&knowledge.name);
    let Some(symbol) = module.symbols.get_mut(&knowledge.name) else { return };
    symbol.align = knowledge.align;
    symbol.visibility = match knowledge.visibility {
        Visibility::Default => hopt_ir::Visibility::Default,
        Visibility::Protected => hopt_ir::Visibility::Protected,
        Visibility::Hidden => hopt_ir::Visibility::Hidden,
    };
    if !is_defined {
        symbol.linkage = Linkage::External;
    }
    match (&mut symbol.kind, knowledge.parameters, knowledge.size) {
        (SymbolKind::Function { signature, attrs }, Some(promises), _) if promises.shape == body::shape(signature) => {
            *attrs |= knowledge.effects.get();
            for (bit, param) in (0..16).zip(&mut signature.params).filter(|_| !is_defined) {
                for (mask, attr) in
                    [(promises.no_capture, ParamAttrs::NO_CAPTURE), (promises.read_only, ParamAttrs::READ_ONLY)]
                {
                    param.attrs |= if mask >> bit & 1 != 0 { attr } else { ParamAttrs::NONE };
                }
            }
        }
        (SymbolKind::Variable(variable), _, Some(size)) => {
            (variable.size, variable.constant, variable.unaliased) =
                (size, knowledge.is_constant, knowledge.is_unaliased);
        }
        _ => {}
    }
}

/// `constant`, in the type of `model`.
fn value_like(func: &mut Function, model: Value, constant: &Constant) -> Value {
    match constant {
        Constant::Bits(bits) => func.bits(func.ty(model), (*bits).into()),
        Constant::Function(name) => func.address(name.as_str().into(), 0),
    }
}

/// Sends each call whose arguments are those of a clone to that clone.
fn call_clones(job: &Job, module: &mut Module) {
    let mut clones = FxHashMap::<&str, Vec<(&Definition, u64)>>::default();
    for clone in &job.definitions {
        if let Some((original, func)) = clone.original.as_ref().zip(module.functions.get(clone.name.as_str())) {
            clones.entry(original).or_default().push((clone, body::shape(func.signature())));
        }
    }
    for func in module.functions.values_mut().filter(|_| !clones.is_empty()) {
        for call in func.all_ops() {
            let Some((candidates, site)) =
                func.callee(call).and_then(|name| clones.get(name.as_str())).zip(func.call_site(call))
            else {
                continue;
            };
            let is_passed = |(position, constant): &(u8, Constant)| {
                let argument = func.operand(call, usize::from(*position) + 1);
                match constant {
                    Constant::Bits(bits) => func.as_bits(argument) == Some((*bits).into()),
                    Constant::Function(name) => {
                        func.as_address(argument).is_some_and(|it| (it.0.as_str(), it.1) == (name, 0))
                    }
                }
            };
            let fitting = candidates.iter().filter(|(clone, shape)| {
                *shape == body::shape(&site.signature) && clone.arguments.iter().all(is_passed)
            });
            if let Some((clone, _)) = fitting.max_by_key(|(clone, _)| clone.arguments.len()) {
                let address = func.address(clone.name.as_str().into(), 0);
                func.set_operand(call, 0, address);
            }
        }
    }
}
