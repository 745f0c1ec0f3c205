//! Writes a module as LLVM text, in spellings that LLVM 19 to 22 all read.

mod body;
mod metadata;
mod operations;
mod spelling;

use crate::{Diagnostic, Initializer, Linkage, Module, StartupCall, Symbol, SymbolKind, Variable, Visibility};
use indexmap::IndexSet;
use metadata::Metadata;
use spelling::{address, function_attrs, global, join, param, quoted, result_type};

const TARGET: &str = "\
target datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128\"
target triple = \"x86_64-unknown-linux-gnu\"
";

/// Verifies a module, and writes it as LLVM text for x86-64 Linux.
///
/// Edge weights, loop pragmas, alias types and source lines come along; histograms do not. Regions are
/// lowered on the way. Dialect and `prof.*` operations have no counterpart, and get an error.
pub fn export(module: &Module) -> Result<String, Diagnostic> {
    crate::verify(module)?;
    let mut writer =
        Writer { module, text: String::new(), intrinsics: IndexSet::new(), metadata: Metadata::new(module) };
    writer.write_module()?;
    Ok(writer.text)
}

struct Writer<'m> {
    module: &'m Module,
    text: String,
    /// The declarations of those that have been called.
    intrinsics: IndexSet<String>,
    metadata: Metadata,
}

impl Writer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.push_str(line.as_ref());
        self.text.push('\n');
    }

    fn write_module(&mut self) -> Result<(), Diagnostic> {
        let module = self.module;
        if let Some(file) = &module.source_file {
            self.line(format!("source_filename = {}", quoted(file.as_bytes())));
        }
        self.line(TARGET);
        for line in module.assembly.lines() {
            self.line(format!("module asm {}", quoted(line.as_bytes())));
        }
        for symbol in module.symbols.iter() {
            match &symbol.kind {
                SymbolKind::Variable(variable) => self.variable(symbol, variable),
                SymbolKind::Alias { target, offset } => self.alias(symbol, target, *offset),
                SymbolKind::Ifunc { resolver } => {
                    let (name, prefix) = (global(symbol.name()), self.prefix(symbol));
                    self.line(format!("{name} = {prefix}ifunc void (), ptr {}", global(resolver)));
                }
                SymbolKind::Function { .. } => {}
            }
        }
        self.startup_calls("llvm.global_ctors", &module.constructors);
        self.startup_calls("llvm.global_dtors", &module.destructors);
        let used = module.symbols.iter().filter(|symbol| symbol.used);
        self.special_array("llvm.compiler.used", "ptr", used.map(|it| global(it.name())).collect());
        for symbol in module.symbols.iter() {
            self.function(symbol)?;
        }
        self.line("");
        for declaration in std::mem::take(&mut self.intrinsics) {
            self.line(declaration);
        }
        self.metadata.write(&mut self.text);
        Ok(())
    }

    /// The words that say how `symbol` is linked, each followed by a space.
    fn prefix(&self, symbol: &Symbol) -> String {
        let linkage = match (symbol.linkage, self.module.defines(symbol.name())) {
            (Linkage::Weak, false) => "extern_weak ",
            (_, false) => "external ",
            (Linkage::External, _) => "",
            (Linkage::Internal, _) => return "internal ".into(),
            (Linkage::Weak, _) => "weak ",
            (Linkage::LinkOnce, _) => "linkonce_odr ",
            (Linkage::WeakEquivalent, _) => "weak_odr ",
            (Linkage::Common, _) => "common ",
            (Linkage::AvailableExternally, _) => "available_externally ",
        };
        let visibility = match symbol.visibility {
            Visibility::Default if symbol.dso_local => "dso_local ",
            Visibility::Default => "",
            Visibility::Hidden => "hidden ",
            Visibility::Protected => "protected ",
        };
        format!("{linkage}{visibility}")
    }

    fn variable(&mut self, symbol: &Symbol, variable: &Variable) {
        let storage = if variable.thread_local { "thread_local " } else { "" };
        let kind = if variable.constant { "constant" } else { "global" };
        let contents = match &variable.initializer {
            Some(initializer) => contents(initializer, variable.size),
            None => format!("[{} x i8]", variable.size),
        };
        let section = symbol.section.as_ref().map(|name| format!(", section {}", quoted(name.as_bytes())));
        let (name, prefix, section) = (global(symbol.name()), self.prefix(symbol), section.unwrap_or_default());
        self.line(format!("{name} = {prefix}{storage}{kind} {contents}{section}, align {}", symbol.align));
    }

    fn alias(&mut self, symbol: &Symbol, target: &str, offset: i64) {
        let (storage, ty) = match self.module.symbols.get(target).and_then(Symbol::variable) {
            Some(variable) => {
                let size = variable.size.saturating_sub(offset as u64);
                (if variable.thread_local { "thread_local " } else { "" }, format!("[{size} x i8]"))
            }
            None => ("", "void ()".into()),
        };
        let (name, prefix, typed) = (global(symbol.name()), self.prefix(symbol), if offset == 0 { "ptr " } else { "" });
        self.line(format!("{name} = {prefix}{storage}alias {ty}, {typed}{}", address(target, offset)));
    }

    fn startup_calls(&mut self, name: &str, calls: &[StartupCall]) {
        let entry =
            |call: &StartupCall| format!("{{ i32 {}, ptr {}, ptr null }}", call.priority, global(&call.function));
        self.special_array(name, "{ i32, ptr, ptr }", calls.iter().map(entry).collect());
    }

    fn special_array(&mut self, name: &str, ty: &str, entries: Vec<String>) {
        if !entries.is_empty() {
            let section = if ty == "ptr" { ", section \"llvm.metadata\"" } else { "" };
            let list = join(entries.iter().map(|entry| format!("{ty} {entry}")));
            self.line(format!("@{name} = appending global [{} x {ty}] [{list}]{section}", entries.len()));
        }
    }

    fn function(&mut self, symbol: &Symbol) -> Result<(), Diagnostic> {
        let SymbolKind::Function { signature, attrs } = &symbol.kind else { return Ok(()) };
        let (result, attrs) = (result_type(&signature.results), function_attrs(*attrs));
        let start = format!("{}{result} {}", self.prefix(symbol), global(symbol.name()));
        let rest = signature.variadic.then(|| "...".to_owned());
        let Some(func) = self.module.functions.get(symbol.name()) else {
            self.line(format!("\ndeclare {start}({}){attrs}", join(signature.params.iter().map(param).chain(rest))));
            return Ok(());
        };
        let func = body::prepare(func);
        let named = |(declared, &value)| format!("{} {}", param(declared), body::operand(&func, value));
        let params = join(signature.params.iter().zip(func.params()).map(named).chain(rest));
        let section = symbol.section.as_ref().map(|name| format!(" section {}", quoted(name.as_bytes())));
        let align = if symbol.align > 1 { format!(" align {}", symbol.align) } else { String::new() };
        let attached = self.metadata.start_function(&func);
        self.line(format!(
            "\ndefine {start}({params}){attrs} uwtable{}{align}{attached} {{",
            section.unwrap_or_default()
        ));
        body::write(self, &func)?;
        self.line("}");
        Ok(())
    }
}

/// The type and value of a variable: a packed structure of strings, addresses and zeros.
fn contents(initializer: &Initializer, size: u64) -> String {
    let (mut fields, mut written) = (Vec::new(), 0);
    for relocation in initializer.relocations.iter().map(Some).chain([None]) {
        let end = relocation.map_or(size, |relocation| relocation.offset);
        let stated_end = (initializer.bytes.len() as u64).clamp(written, end);
        let stated = initializer.bytes.get(written as usize..stated_end as usize).unwrap_or_default();
        let length = stated.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        if length > 0 {
            fields.push((format!("[{length} x i8]"), format!("c{}", quoted(&stated[..length]))));
        }
        if let zeros @ 1.. = end - written - length as u64 {
            fields.push((format!("[{zeros} x i8]"), "zeroinitializer".into()));
        }
        fields.extend(relocation.map(|it| ("ptr".into(), address(&it.symbol, it.addend))));
        written = end + 8;
    }
    let values = join(fields.iter().map(|(ty, value)| format!("{ty} {value}")));
    if fields.len() == 1 {
        values
    } else {
        format!("<{{ {} }}> <{{ {values} }}>", join(fields.into_iter().map(|it| it.0)))
    }
}
