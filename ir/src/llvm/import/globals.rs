//! Symbols: variables with their initializers, aliases, and the headers of functions.

use super::attributes::params_of;
use super::body::read_body;
use super::constants::Const;
use super::lexer::Kind;
use super::metadata::NodeId;
use super::types::Ty;
use super::{Error, MAX_DATA_BYTES, MAX_NESTING, Reader, Result};
use crate::{
    Initializer, Linkage, Name, Opcode, Relocation, Signature, StartupCall, Symbol, SymbolKind, Type, Variable,
    Visibility,
};

/// The words before a definition that say how it is linked.
struct Prefix {
    linkage: Linkage,
    visibility: Visibility,
    dso_local: bool,
    thread_local: bool,
    is_declaration: bool,
}

impl Prefix {
    fn symbol(&self, name: Name, kind: SymbolKind) -> Symbol {
        let mut symbol = Symbol::new(name, kind);
        (symbol.linkage, symbol.visibility) = (self.linkage, self.visibility);
        // LLVM leaves the word out where it is implied.
        let is_hidden = self.visibility != Visibility::Default && !(self.is_declaration && symbol.is_replaceable());
        symbol.dso_local = self.dso_local || self.linkage == Linkage::Internal || is_hidden;
        symbol
    }
}

/// What a body needs from the line that starts it.
pub(super) struct Header<'s> {
    /// As the text spells it.
    pub(super) name: &'s str,
    pub(super) line: u32,
    pub(super) signature: Signature,
    /// Each parameter's name, if it has one, and how many values it became.
    pub(super) params: Vec<(Option<&'s str>, usize)>,
    pub(super) subprogram: Option<NodeId>,
    /// Whether the function runs only on processors with AVX.
    pub(super) has_avx: bool,
}

impl<'s> Reader<'s> {
    fn prefix(&mut self, is_declaration: bool) -> Result<Prefix> {
        let (linkage, visibility) = (Linkage::External, Visibility::Default);
        let mut prefix = Prefix { linkage, visibility, dso_local: false, thread_local: false, is_declaration };
        loop {
            match self.lexer.word() {
                "external" => prefix.is_declaration = true,
                "extern_weak" => (prefix.linkage, prefix.is_declaration) = (Linkage::Weak, true),
                "private" | "internal" => prefix.linkage = Linkage::Internal,
                "weak" | "linkonce" => prefix.linkage = Linkage::Weak,
                "linkonce_odr" => prefix.linkage = Linkage::LinkOnce,
                "weak_odr" => prefix.linkage = Linkage::WeakEquivalent,
                "common" => prefix.linkage = Linkage::Common,
                "available_externally" => prefix.linkage = Linkage::AvailableExternally,
                "hidden" => prefix.visibility = Visibility::Hidden,
                "protected" => prefix.visibility = Visibility::Protected,
                "dso_local" => prefix.dso_local = true,
                "thread_local" => prefix.thread_local = true,
                "appending" | "default" | "dso_preemptable" => {}
                "unnamed_addr" | "local_unnamed_addr" | "externally_initialized" => {}
                "addrspace" => return Err(Error::unsupported("an address space (`__seg_fs`, `__seg_gs`)")),
                _ => return Ok(prefix),
            }
            self.lexer.next();
            if self.lexer.at(b'(') {
                self.lexer.skip_group()?;
            }
        }
    }

    pub(super) fn global(&mut self) -> Result<()> {
        let text = self.lexer.next().text;
        let name = self.symbol_name(text);
        self.lexer.expect(b'=')?;
        let prefix = self.prefix(false)?;
        match self.lexer.keyword(|word| ["global", "constant", "alias", "ifunc"].into_iter().find(|&it| it == word)) {
            Some(word @ ("alias" | "ifunc")) => self.alias(name, &prefix, word == "ifunc"),
            Some(word) => self.variable(name, &prefix, word == "constant"),
            None => Err(self.lexer.expected("`global`, `constant` or `alias`")),
        }
    }

    fn alias(&mut self, name: Name, prefix: &Prefix, is_ifunc: bool) -> Result<()> {
        while !self.lexer.eat(b',') {
            self.lexer.skip_group()?;
        }
        self.lexer.eat_word("ptr");
        let Const::Address(target, offset) = self.constant(&Ty::Value(Type::PTR))? else {
            return Err(Error::unsupported(format_args!("the alias `{name}` for something other than a symbol")));
        };
        let kind = if is_ifunc { SymbolKind::Ifunc { resolver: target } } else { SymbolKind::Alias { target, offset } };
        self.add_symbol(prefix.symbol(name, kind), true)
    }

    fn variable(&mut self, name: Name, prefix: &Prefix, constant: bool) -> Result<()> {
        let mut ty = self.ty()?;
        let mut contents = if prefix.is_declaration { None } else { Some(self.constant(&ty)?) };
        let (mut section, mut align) = (None, ty.align());
        while self.lexer.on_same_line() {
            if self.lexer.eat_word("section") {
                section = Some(self.section()?);
            } else if self.lexer.eat_word("align") {
                align = self.lexer.alignment()?;
            } else {
                self.lexer.skip_group()?;
            }
        }
        if name.starts_with("llvm.") || section.as_deref() == Some("llvm.metadata") {
            self.special_variable(&name, contents);
            return Ok(());
        }
        // Only `llvm.load.relative` reads such a table, so both can change to whole addresses.
        let is_private = prefix.linkage == Linkage::Internal && name.ends_with(".rel") || name.starts_with("reltable.");
        if let Some(targets) = contents.as_ref().filter(|_| is_private).and_then(|it| relative_table(&name, it)) {
            (ty, align) = (Ty::array(Ty::Value(Type::PTR), targets.len() as u64)?, 8);
            contents = Some(Const::Members(targets));
            self.widened_tables.insert(name.clone());
        }
        let initializer = contents.map(|contents| self.initializer(&name, &ty, &contents)).transpose()?;
        let variable =
            Variable { size: ty.size(), constant, thread_local: prefix.thread_local, unaliased: false, initializer };
        let mut symbol = prefix.symbol(name, SymbolKind::Variable(variable));
        (symbol.section, symbol.align) = (section, align);
        self.add_symbol(symbol, !prefix.is_declaration)
    }

    /// The arrays through which LLVM lists constructors, destructors and symbols to keep.
    fn special_variable(&mut self, name: &str, contents: Option<Const>) {
        let Some(Const::Members(entries)) = contents else { return };
        for entry in entries {
            match (name, entry) {
                ("llvm.used" | "llvm.compiler.used", Const::Address(symbol, _)) => self.used.push(symbol),
                ("llvm.global_ctors", Const::Members(fields)) => self.module.constructors.extend(startup_call(&fields)),
                ("llvm.global_dtors", Const::Members(fields)) => self.module.destructors.extend(startup_call(&fields)),
                _ => {}
            }
        }
    }

    fn initializer(&mut self, name: &Name, ty: &Ty, contents: &Const) -> Result<Initializer> {
        let room = (MAX_DATA_BYTES + self.source.len() as u64).saturating_sub(self.data_bytes);
        let mut image = Image { name, room, initializer: Initializer::default() };
        image.write(ty, contents, 0)?;
        self.data_bytes += image.initializer.bytes.len() as u64;
        Ok(image.initializer)
    }

    /// Two names of the text may be one to the linker, as `f` and `\01f` are.
    fn add_symbol(&mut self, symbol: Symbol, is_definition: bool) -> Result<()> {
        if is_definition && self.module.defines(symbol.name()) {
            return Err(Error::malformed(format!("`@{}` is defined twice", symbol.name())));
        }
        if is_definition || self.module.symbols.get(symbol.name()).is_none() {
            self.module.symbols.insert(symbol);
        }
        Ok(())
    }

    pub(super) fn function_declaration(&mut self) -> Result<()> {
        self.lexer.next();
        self.function_attachments();
        let start = self.lexer.clone();
        let symbol = match self.function_header(true) {
            Ok((symbol, _)) => symbol,
            // Its address may still be taken. A call fails by itself, and has a better place to report.
            Err(error) if error.0.is_unsupported => {
                self.lexer = start;
                let prefix = self.prefix(true)?;
                while self.lexer.token.kind != Kind::Global {
                    self.lexer.skip_group()?;
                }
                let name = self.symbol_name(self.lexer.token.text);
                self.lexer.skip_line();
                prefix.symbol(name, SymbolKind::Function { signature: Signature::default(), attrs: Default::default() })
            }
            Err(error) => return Err(error),
        };
        if symbol.name().starts_with("llvm.") { Ok(()) } else { self.add_symbol(symbol, false) }
    }

    pub(super) fn function_definition(&mut self) -> Result<()> {
        self.function_start = Some(self.lexer.next().offset);
        let (symbol, header) = self.function_header(false)?;
        self.add_symbol(symbol, true)?;
        let func = read_body(self, header)?;
        self.module.define(func);
        self.function_start = None;
        Ok(())
    }

    fn function_header(&mut self, is_declaration: bool) -> Result<(Symbol, Header<'s>)> {
        let line = self.lexer.token.line;
        let prefix = self.prefix(is_declaration)?;
        self.calling_convention()?;
        let result_attrs = self.value_attrs()?;
        let signature = Signature { results: params_of(&self.ty()?, result_attrs)?.collect(), ..Signature::default() };
        let name = self.lexer.require(Kind::Global, "the name of a function")?;
        let mut header = Header { name, line, signature, params: Vec::new(), subprogram: None, has_avx: false };
        self.parameters(&mut header)?;
        let attrs = self.call_attrs()?;
        header.has_avx = attrs.has_avx;
        if attrs.is_naked && !is_declaration {
            return Err(Error::unsupported("a `naked` function"));
        }
        if !is_declaration {
            header.subprogram = self.function_attachments();
        }
        let kind = SymbolKind::Function { signature: header.signature.clone(), attrs: attrs.attrs };
        let mut symbol = prefix.symbol(self.symbol_name(name), kind);
        (symbol.section, symbol.align) = (attrs.section, attrs.align.unwrap_or(1));
        Ok((symbol, header))
    }

    fn parameters(&mut self, header: &mut Header<'s>) -> Result<()> {
        self.lexer.expect(b'(')?;
        while self.lexer.has_item(b')', header.params.is_empty())? {
            if self.lexer.eat_word("...") {
                header.signature.variadic = true;
                return self.lexer.expect(b')');
            }
            let ty = self.ty()?;
            header.signature.params.extend(params_of(&ty, self.value_attrs()?)?);
            header.params.push((self.lexer.take(Kind::Local), ty.value_count() as usize));
        }
        Ok(())
    }

    /// Skips a function's metadata, and returns its `!dbg`.
    fn function_attachments(&mut self) -> Option<NodeId> {
        let mut subprogram = None;
        while let Some(kind) = self.lexer.take(Kind::Metadata) {
            let node = self.lexer.take(Kind::Metadata).and_then(|id| id.parse().ok());
            subprogram = if kind == "dbg" { node } else { subprogram };
        }
        subprogram
    }

    pub(super) fn finish_symbols(&mut self) -> Result<()> {
        for symbol in std::mem::take(&mut self.library_calls).iter() {
            self.add_symbol(symbol.clone(), false)?;
        }
        for name in &self.used {
            if let Some(symbol) = self.module.symbols.get_mut(name) {
                symbol.used = true;
            }
        }
        let is_alias = |symbol: &&Symbol| matches!(symbol.kind, SymbolKind::Alias { .. });
        for mut alias in self.module.symbols.iter().filter(is_alias).cloned().collect::<Vec<_>>() {
            alias.kind = self.resolve_alias(alias.name())?;
            self.module.symbols.insert(alias);
        }
        Ok(())
    }

    /// Follows a chain of aliases to the symbol at its end.
    fn resolve_alias(&self, name: &Name) -> Result<SymbolKind> {
        let (mut current, mut total) = (name, 0i64);
        for _ in 0..MAX_NESTING {
            match self.module.symbols.get(current).map(|symbol| &symbol.kind) {
                Some(SymbolKind::Alias { target, offset }) => (current, total) = (target, total.wrapping_add(*offset)),
                _ => return Ok(SymbolKind::Alias { target: current.clone(), offset: total }),
            }
        }
        Err(Error::malformed(format!("the alias `@{name}` does not lead to a definition")))
    }
}

fn startup_call(fields: &[Const]) -> Option<StartupCall> {
    let [priority, Const::Address(function, 0), ..] = fields else { return None };
    Some(StartupCall { function: function.clone(), priority: priority.bits()? as u32 })
}

/// The targets of a table that holds their 32-bit distances from its start, as LLVM's optimizer makes for a `switch`.
fn relative_table(name: &Name, contents: &Const) -> Option<Vec<Const>> {
    let Const::Members(entries) = contents else { return None };
    let target = |entry: &Const| {
        let Const::Cast(Opcode::Trunc, Type::I64, distance) = entry else { return None };
        let Const::Binary(Opcode::Sub, operands) = &**distance else { return None };
        matches!(&operands[1], Const::Address(base, 0) if base == name).then(|| operands[0].clone())
    };
    entries.iter().map(target).collect::<Option<Vec<_>>>().filter(|targets| !targets.is_empty())
}

/// The bytes of a variable, as they are filled in from first to last.
struct Image<'n> {
    name: &'n Name,
    room: u64,
    initializer: Initializer,
}

impl Image<'_> {
    fn write(&mut self, ty: &Ty, constant: &Const, offset: u64) -> Result<()> {
        match (constant, ty) {
            (Const::Splat(_) | Const::Members(_), Ty::Soft(soft)) => {
                self.write(&Ty::Value(soft.carrier()), constant, offset)
            }
            (Const::Zero | Const::Poison, _) => Ok(()),
            (Const::Bits(bits), _) => self.write_bytes(&bits.to_le_bytes(), offset),
            (Const::Bytes(bytes), _) => self.write_bytes(bytes, offset),
            (Const::Address(symbol, addend), _) => {
                self.initializer.relocations.push(Relocation::new(offset, symbol.clone(), *addend));
                Ok(())
            }
            (Const::Splat(lane), Ty::Value(vector)) => {
                self.write_lanes(*vector, std::iter::repeat_n(&**lane, vector.lanes() as usize), offset)
            }
            (Const::Members(lanes), Ty::Value(vector)) => self.write_lanes(*vector, lanes.iter(), offset),
            (Const::Members(members), _) => (0..).zip(members).try_for_each(|(index, constant)| {
                let member = ty.member(index)?;
                self.write(&member.ty, constant, offset + member.offset)
            }),
            (Const::Cast(Opcode::Bitcast, from, operand), _) => self.write(&Ty::Value(*from), operand, offset),
            _ => Err(Error::unsupported(format_args!("arithmetic on addresses in the initializer of `{}`", self.name))),
        }
    }

    fn write_lanes<'c>(&mut self, ty: Type, lanes: impl Iterator<Item = &'c Const>, offset: u64) -> Result<()> {
        let width = u64::from(ty.element_bits());
        for (start, lane) in (0..).map(|index| index * width).zip(lanes) {
            if width % 8 == 0 {
                self.write(&Ty::Value(ty.element()), lane, offset + start / 8)?;
                continue;
            }
            for bit in (0..width).filter(|bit| lane.bits().unwrap_or(0) >> bit & 1 == 1) {
                self.write_bytes(&[1 << ((start + bit) % 8)], offset + (start + bit) / 8)?;
            }
        }
        Ok(())
    }

    fn write_bytes(&mut self, bytes: &[u8], offset: u64) -> Result<()> {
        let Some(last) = bytes.iter().rposition(|&byte| byte != 0) else { return Ok(()) };
        let end = offset + last as u64 + 1;
        if end > self.room {
            let limit = MAX_DATA_BYTES >> 20;
            return Err(Error::malformed(format!("a module may have at most {limit} MiB of initialized data")));
        }
        let image = &mut self.initializer.bytes;
        image.resize(image.len().max(end as usize), 0);
        image[offset as usize..].iter_mut().zip(bytes).for_each(|(old, new)| *old |= new);
        Ok(())
    }
}
