//! The first stage, LGEN: a module becomes an index and its bodies.

use super::index::{self, Access, Argument, Attrs, Binding, Body, Definition, Index, Kind, Parameters, Passed};
use super::index::{Reach, Span, SymbolId};
use super::{body, object};
use crate::Error;
use hopt_ir::{Function, Linkage, Module, Name, Opcode, ParamAttrs, Passing, Symbol, SymbolKind, Use, Value};
use hopt_passes::summary::{self, FunctionSummary};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

/// Why `module` must be compiled as a whole, if it must.
pub(crate) fn obstacle(module: &Module) -> Option<&'static str> {
    let is_plain_function = |name: &Name| {
        let is_exact = |symbol: &Symbol| matches!(symbol.linkage, Linkage::External | Linkage::Internal);
        module.functions.contains_key(name) && module.symbols.get(name).is_some_and(is_exact)
    };
    let of_symbol = |symbol: &Symbol| match &symbol.kind {
        SymbolKind::Ifunc { .. } => Some("it defines an indirect function"),
        SymbolKind::Alias { target, .. } if !is_plain_function(target) => {
            Some("it has an alias of a variable, of a weak symbol or of an alias")
        }
        _ => None,
    };
    if module.assembly.trim().is_empty() {
        module.symbols.iter().find_map(of_symbol)
    } else {
        Some("it has assembly outside its functions")
    }
}

/// The object for a prepared module without an [`obstacle`]. `options` will be used to optimize it.
///
/// Line tables need the `directory` that it was compiled in.
pub(crate) fn generate(mut module: Module, options: Vec<String>, directory: Option<&str>) -> Result<Vec<u8>, Error> {
    adopt_inline_copies(&mut module);
    steady_names(&mut module);
    let summaries = summary::summarize(&mut module);
    let defined: Vec<&Symbol> = module.symbols.iter().filter(|symbol| module.defines(symbol.name())).collect();
    let anchored = |text: String| directory.map(|directory| body::anchored(&text, directory)).unwrap_or(text);
    let texts: Vec<String> = defined.par_iter().map(|symbol| anchored(body::text(&module, symbol))).collect();

    let mut writer = IndexWriter { module: &module, index: Index::default(), ids: FxHashMap::default() };
    writer.index.source = module.source_file.as_deref().unwrap_or_default().to_owned();
    writer.index.options = options;
    let mut offset = 0;
    for (symbol, text) in defined.into_iter().zip(&texts) {
        if text.len() > hopt_ir::text::MAX_TEXT_BYTES {
            return Err(Error::input(format!("`{}` is too large for -flto; compile it without", symbol.name())));
        }
        let checksum = xxh3_64(text.as_bytes());
        let hash = if module.functions.get(symbol.name()).is_some_and(has_marked_loop) {
            checksum
        } else {
            body::hash_of_code(text)
        };
        let summary = module.functions.get_index_of(symbol.name()).map(|position| &summaries[position]);
        writer.define(symbol, summary, Body { offset, length: text.len() as u32, checksum, hash });
        offset += text.len() as u64;
    }
    [writer.index.constructors, writer.index.destructors] = [&module.constructors, &module.destructors]
        .map(|calls| calls.iter().map(|call| (writer.id(&call.function), call.priority)).collect());
    object::write(&writer.index, texts.concat().into_bytes())
}

/// A loop that a pragma marks for tuning has its line in its code.
fn has_marked_loop(func: &Function) -> bool {
    func.all_blocks().into_iter().any(|block| func.loop_attrs(block).is_some_and(|attrs| attrs.tune_chunks.is_some()))
}

/// Calls of an `inline` function whose real definition is elsewhere go to a static copy of the unit's own version.
fn adopt_inline_copies(module: &mut Module) {
    let (mut copies, mut new_names) = (Vec::new(), FxHashMap::default());
    for symbol in module.symbols.iter_mut().filter(|symbol| symbol.linkage == Linkage::AvailableExternally) {
        let declared = body::declaration(symbol, false);
        let original = std::mem::replace(symbol, declared);
        if let Some(func) = module.functions.swap_remove(original.name()) {
            new_names.insert(original.name().clone(), Name::from(format!("{}.copy", original.name())));
            copies.push((original, func));
        }
    }
    let is_callee = |func: &Function, used: Use| (func.opcode(used.op), used.index) == (Opcode::Call, 0);
    for func in module.functions.values_mut().filter(|_| !copies.is_empty()) {
        body::redirect_uses(func, is_callee, &|name| new_names.get(name).cloned());
    }
    for (original, mut func) in copies {
        // Such a function may hand the hard cases to its real definition.
        let others = |name: &Name| new_names.get(name).filter(|_| name != original.name()).cloned();
        body::redirect_uses(&mut func, is_callee, &others);
        func.set_name(new_names[original.name()].clone());
        let mut symbol = original.renamed(func.name().clone());
        (symbol.linkage, symbol.visibility, symbol.used) = (Linkage::Internal, hopt_ir::Visibility::Default, false);
        module.symbols.insert(symbol);
        module.define(func);
    }
}

/// Clang numbers string literals and local statics through the whole file, so that a new one would change the bodies
/// of all later functions. Constants are named by their contents instead, and the others numbered by their stem.
fn steady_names(module: &mut Module) {
    let mut taken: FxHashSet<Name> = module.symbols.iter().map(|symbol| symbol.name().clone()).collect();
    let (mut new_names, mut counts) = (FxHashMap::default(), FxHashMap::<String, u32>::default());
    for symbol in module.symbols.iter().filter(|symbol| symbol.linkage == Linkage::Internal && !symbol.used) {
        let (name, Some(variable)) = (symbol.name(), symbol.variable()) else { continue };
        let stem = match name.rsplit_once('.') {
            Some((stem, number)) if number.parse::<u32>().is_ok() => stem,
            _ if name.starts_with('.') => name,
            _ => continue,
        };
        let stem = match variable.initializer.as_ref().filter(|_| variable.constant) {
            Some(data) => format!("{stem}.{:08x}", xxh3_64(&data.bytes) as u32),
            None => stem.to_owned(),
        };
        let count = counts.entry(stem.clone()).or_default();
        let mut candidates = std::iter::repeat_with(|| {
            *count += 1;
            Name::from(format!("{stem}.n{count}"))
        });
        new_names.extend(candidates.find(|new| taken.insert(new.clone())).map(|new| (name.clone(), new)));
    }
    let symbols: Vec<Symbol> = std::mem::take(&mut module.symbols).iter().cloned().collect();
    for mut symbol in symbols {
        let name = symbol.name().clone();
        body::redirect(&mut symbol.kind, module.functions.get_mut(&name), &|name| new_names.get(name).cloned());
        module.symbols.insert(symbol.renamed(new_names.get(&name).cloned().unwrap_or(name)));
    }
}

struct IndexWriter<'m> {
    module: &'m Module,
    index: Index,
    ids: FxHashMap<Name, SymbolId>,
}

/// One bit for each of the first sixteen items that is `wanted`.
fn mask<T>(items: impl IntoIterator<Item = T>, wanted: impl Fn(T) -> bool) -> u16 {
    (0..16).zip(items).map(|(bit, item)| u16::from(wanted(item)) << bit).sum()
}

impl IndexWriter<'_> {
    fn id(&mut self, name: &Name) -> SymbolId {
        let (graph, symbol) = (&mut self.index.graph, self.module.symbols.get(name));
        *self.ids.entry(name.clone()).or_insert_with(|| {
            let binding = symbol.map_or(Binding::Guessed, |symbol| match symbol.linkage {
                Linkage::Internal => Binding::Local,
                Linkage::Weak | Linkage::LinkOnce | Linkage::WeakEquivalent => Binding::Weak,
                Linkage::Common => Binding::Common,
                _ => Binding::Strong,
            });
            let visibility = match symbol.map(|symbol| symbol.visibility) {
                Some(hopt_ir::Visibility::Hidden) => index::Visibility::Hidden,
                Some(hopt_ir::Visibility::Protected) => index::Visibility::Protected,
                _ => index::Visibility::Default,
            };
            let span = Span::new(graph.names.len(), graph.names.len() + name.len());
            graph.names += name;
            graph.symbols.push(index::Symbol { name: span, binding, visibility, definition: None });
            graph.symbols.len() as SymbolId - 1
        })
    }

    fn define(&mut self, symbol: &Symbol, summary: Option<&FunctionSummary>, body: Body) {
        let mut definition = Definition {
            symbol: self.id(symbol.name()),
            kind: Kind::Alias,
            align: symbol.align,
            is_kept: symbol.used,
            has_section: symbol.section.is_some(),
            attrs: Attrs::new(symbol.function_attrs()),
            body,
            ..Definition::default()
        };
        if let Some(variable) = symbol.variable() {
            (definition.kind, definition.size) = (Kind::Variable, variable.size);
            (definition.is_constant, definition.is_thread_local) = (variable.constant, variable.thread_local);
            definition.is_compact = summary::is_compact(variable);
        }
        let uses = match summary {
            Some(summary) => self.describe_function(&self.module.functions[symbol.name()], summary, &mut definition),
            None => body::references(symbol, None).into_iter().map(|name| (self.id(name), Access::Any)).collect(),
        };
        let graph = &mut self.index.graph;
        definition.uses =
            Span::push(&mut graph.uses, uses.into_iter().map(|(symbol, access)| index::Use { symbol, access }));
        graph.symbols[definition.symbol as usize].definition = Some(graph.definitions.len() as u32);
        graph.definitions.push(definition);
    }

    /// Returns its uses.
    fn describe_function(
        &mut self,
        func: &Function,
        summary: &FunctionSummary,
        definition: &mut Definition,
    ) -> Vec<(SymbolId, Access)> {
        let promised = |attr| mask(&func.signature().params, |param| param.attrs.contains(attr));
        (definition.kind, definition.size) = (Kind::Function, summary.size as u64);
        (definition.is_inlinable, definition.has_cycles) = (summary.is_inlinable, summary.has_cycles);
        definition.hot_size = summary.hot_size.try_into().unwrap_or(u32::MAX);
        definition.own_effects = Attrs::new(summary.own_effects);
        definition.parameters = Parameters {
            shape: body::shape(func.signature()),
            no_capture: promised(ParamAttrs::NO_CAPTURE),
            read_only: promised(ParamAttrs::READ_ONLY),
        };
        if !func.signature().variadic {
            definition.used = mask(func.params(), |&param| func.is_used(param));
            definition.steering = mask(&summary.steering, |&steers| steers);
        }
        self.index.executed += summary.executed;
        let calls: Vec<index::Call> = summary.calls.iter().map(|call| self.call(func, call)).collect();
        definition.calls = Span::push(&mut self.index.graph.calls, calls);
        let access = |usage| match usage {
            summary::Usage::Read => Access::Read,
            summary::Usage::Write => Access::Write,
            summary::Usage::Update => Access::Update,
            summary::Usage::Lend => Access::Lend,
            _ => Access::Any,
        };
        summary.uses.iter().map(|(name, usage)| (self.id(name), access(*usage))).collect()
    }

    fn call(&mut self, func: &Function, call: &summary::Call) -> index::Call {
        let signature = &func.call_site(call.op).expect("it is a call").signature;
        let passed = (0..16).zip(func.operands(call.op)[1..].iter().zip(&signature.params));
        let arguments: Vec<Argument> = passed
            .filter(|(_, (_, param))| !matches!(param.passing, Passing::ByValue { .. }))
            .filter_map(|(position, (&value, _))| Some(Argument { position, value: self.passed(func, value)? }))
            .collect();
        index::Call {
            callee: self.id(&call.callee),
            is_guess: func.callee(call.op).is_none(),
            shape: body::shape(signature),
            attrs: Attrs::new(func.call_attrs(call.op, &self.module.symbols)),
            reach: match call.reach {
                summary::Reach::Frame => Reach::Frame,
                summary::Reach::Arguments => Reach::Arguments,
                _ => Reach::Anywhere,
            },
            size: call.size.try_into().unwrap_or(u16::MAX),
            frequency: call.frequency as f32,
            count: call.count.map(|count| count as f32),
            is_cold: call.is_cold,
            arguments: Span::push(&mut self.index.graph.arguments, arguments),
        }
    }

    /// The address of data is of no use: in place of a parameter it would void `restrict` and `argmemonly`.
    fn passed(&mut self, func: &Function, value: Value) -> Option<Passed> {
        if let Some(bits) = func.as_bits(value) {
            return bits.try_into().ok().filter(|&bits| bits == 0 || !func.ty(value).is_ptr()).map(Passed::Bits);
        }
        if let Some((name, 0)) = func.as_address(value) {
            let is_function = matches!(self.module.symbols.get(name)?.kind, SymbolKind::Function { .. });
            return is_function.then(|| Passed::Function(self.id(name)));
        }
        func.params()
            .iter()
            .take(16)
            .position(|&param| param == value)
            .map(|position| Passed::Parameter(position as u8))
    }
}
