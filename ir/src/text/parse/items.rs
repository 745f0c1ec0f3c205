//! Reads everything outside the bodies of functions.

use super::attributes::{self, Attributes};
use super::literal::{self, Token, alignment, number, string};
use super::syntax::{Cursor, Node, NodeExt, Parts, Place, Result, Rule};
use crate::text::{MAX_DATA_BYTES, VERSION, defaults};
use crate::{
    FunctionAttrs, Initializer, Linkage, Module, Name, Origin, Relocation, Signature, StartupCall, Symbol, SymbolKind,
    Variable, Visibility,
};
use rustc_hash::FxHashMap;

/// A function whose body is still to be read.
pub(super) struct Header<'t> {
    pub(super) name: Name,
    pub(super) signature: Signature,
    /// The `%name` of each parameter that has one.
    pub(super) param_names: Vec<Option<&'t str>>,
    pub(super) entry_count: Option<u64>,
    pub(super) first_run: Option<u64>,
    pub(super) source: Option<Origin>,
    pub(super) start: Cursor<'t>,
    /// Just after the opening brace.
    pub(super) body: Cursor<'t>,
}

#[derive(Default)]
pub(super) struct Items<'t> {
    pub(super) module: Module,
    pub(super) bodies: Vec<Header<'t>>,
    /// Where each symbol is declared, or else first mentioned.
    pub(super) places: FxHashMap<Name, Place>,
    data_bytes: u64,
}

impl<'t> Items<'t> {
    pub(super) fn read(&mut self, text: &'t str) -> Result<()> {
        let mut cursor = Cursor::new(text);
        while cursor.has_more() {
            let start = cursor;
            let item = cursor.read(Rule::item)?.required();
            let (rule, mut parts) = (item.as_rule(), item.parts());
            let first = parts.required();
            match rule {
                Rule::version => check_version(&first)?,
                Rule::source => self.module.source_file = Some(string(&first)?.into()),
                Rule::constructor | Rule::destructor => self.startup_call(rule, &first, parts)?,
                Rule::function => self.function(&first, parts, start, &mut cursor)?,
                Rule::variable => self.variable(&first, parts)?,
                Rule::assembly => self.module.assembly += &string(&first)?,
                Rule::ifunc => {
                    let settings = Attributes::from_settings(&mut parts)?;
                    let resolver = Name::from(&*literal::name(&parts.required())?);
                    self.declare(&first, SymbolKind::Ifunc { resolver }, settings, "an indirect function")?;
                }
                _ => {
                    let settings = Attributes::from_settings(&mut parts)?;
                    let (target, offset) = literal::address(parts.required())?;
                    self.declare(&first, SymbolKind::Alias { target, offset }, settings, "an alias")?;
                }
            }
        }
        Ok(())
    }

    fn declare(&mut self, node: &Node<'t>, kind: SymbolKind, mut settings: Attributes<'t>, what: &str) -> Result<Name> {
        let name = Name::from(&*literal::name(node)?);
        if self.module.symbols.get(&name).is_some() {
            return node.error(format!("`{}` is declared twice", node.as_str()));
        }
        let mut symbol = Symbol::new(name.clone(), kind);
        let default_align = symbol.variable().map_or(1, |variable| defaults::object_align(variable.size));
        symbol.align = settings.get("align", alignment)?.unwrap_or(default_align);
        symbol.linkage = settings.keyword(Linkage::from_name).unwrap_or(Linkage::External);
        symbol.visibility = settings.keyword(Visibility::from_name).unwrap_or(Visibility::Default);
        symbol.dso_local = settings.has("dso_local");
        symbol.used = settings.has("used");
        symbol.section = settings.get("section", string)?.map(Name::from);
        settings.finish(what)?;
        self.module.symbols.insert(symbol);
        self.places.insert(name.clone(), node.place());
        Ok(name)
    }

    fn startup_call(&mut self, rule: Rule, node: &Node<'t>, mut parts: Parts<'t>) -> Result<()> {
        let mut settings = Attributes::from_settings(&mut parts)?;
        let function = Name::from(&*literal::name(node)?);
        let priority = settings.get("priority", number)?.unwrap_or(defaults::PRIORITY);
        self.places.entry(function.clone()).or_insert(node.place());
        let calls =
            if rule == Rule::constructor { &mut self.module.constructors } else { &mut self.module.destructors };
        calls.push(StartupCall { function, priority });
        settings.finish("a constructor or destructor")
    }

    fn function(
        &mut self,
        node: &Node<'t>,
        mut parts: Parts<'t>,
        start: Cursor<'t>,
        cursor: &mut Cursor<'t>,
    ) -> Result<()> {
        let (mut signature, mut param_names) = (Signature::default(), Vec::new());
        for param in parts.required().parts() {
            if signature.variadic {
                return param.error("no parameter may follow `...`");
            }
            signature.variadic = param.as_rule() == Rule::ellipsis;
            if !signature.variadic {
                let mut parts = param.parts();
                param_names.push(parts.optional(Rule::local).map(|local| local.as_str()));
                let ty = literal::ty(parts.required())?;
                signature.params.push(Attributes::from_settings(&mut parts)?.param(ty)?);
            }
        }
        signature.results = parts.optional(Rule::arrow).map_or(Ok(Vec::new()), attributes::arrow)?;
        let mut settings = Attributes::from_settings(&mut parts)?;
        let kind =
            SymbolKind::Function { signature: signature.clone(), attrs: settings.flags(FunctionAttrs::from_name) };
        if parts.optional(Rule::has_body).is_none() {
            return self.declare(node, kind, settings, "a declaration").map(drop);
        }
        let (entry_count, source) = (settings.get("count", number)?, settings.get("source", attributes::origin)?);
        let first_run = settings.get("first", number)?;
        let name = self.declare(node, kind, settings, "a function")?;
        self.bodies.push(Header { name, signature, param_names, entry_count, first_run, source, start, body: *cursor });
        cursor.skip_braces();
        Ok(())
    }

    fn variable(&mut self, node: &Node<'t>, mut parts: Parts<'t>) -> Result<()> {
        let mut settings = Attributes::from_settings(&mut parts)?;
        let (initializer, length) = parts.next().map(|data| self.data(data)).transpose()?.unzip();
        let size = match (settings.get("size", number)?, length) {
            (Some(size), Some(length)) if length > size => {
                return node.error(format!("`{}` has {length} bytes of data, but its size is {size}", node.as_str()));
            }
            (None, Some(0)) => return node.error(format!("`{}` needs a `size(bytes)`", node.as_str())),
            (size, length) => size.or(length).unwrap_or(0),
        };
        let (constant, thread_local) = (settings.has("constant"), settings.has("thread_local"));
        let unaliased = settings.has("unaliased");
        let kind = SymbolKind::Variable(Variable { size, constant, thread_local, unaliased, initializer });
        self.declare(node, kind, settings, "a variable").map(drop)
    }

    /// The contents of a variable, and their length.
    fn data(&mut self, node: Node<'t>) -> Result<(Initializer, u64)> {
        let (mut initializer, mut offset) = (Initializer::default(), 0u64);
        for item in node.parts() {
            let (place, rule) = (item.place(), item.as_rule());
            let (bytes, skipped) = match rule {
                Rule::string => (literal::bytes(item.as_str())?, 0),
                Rule::numbers => (packed_numbers(item)?, 0),
                Rule::zeros => (Vec::new(), number(&item.parts().required())?),
                _ => {
                    let (symbol, addend) = literal::address(item)?;
                    initializer.relocations.push(Relocation::new(offset, symbol, addend));
                    (Vec::new(), 8)
                }
            };
            let end = offset.saturating_add(skipped).saturating_add(bytes.len() as u64);
            if rule != Rule::zeros && self.data_bytes.saturating_add(end) > MAX_DATA_BYTES {
                return place.error(format!("the data is larger than the limit of {} MiB", MAX_DATA_BYTES >> 20));
            }
            if !bytes.is_empty() {
                initializer.bytes.resize(offset as usize, 0);
                initializer.bytes.extend(bytes);
            }
            offset = end;
        }
        self.data_bytes += initializer.bytes.len() as u64;
        Ok((initializer, offset))
    }
}

fn check_version(node: &Node<'_>) -> Result<()> {
    match number::<u64>(node)? {
        0 => node.error("the versions of the format start at 1"),
        version if version > VERSION.into() => node.error(format!(
            "this text is in version {version} of the format, but this hopt reads only up to version {VERSION}"
        )),
        _ => Ok(()),
    }
}

fn packed_numbers(node: Node<'_>) -> Result<Vec<u8>> {
    let (place, mut parts) = (node.place(), node.parts());
    let ty = literal::ty(parts.required())?;
    if ty.is_vector() {
        return place.error("data is written as scalars");
    }
    let mut bytes = Vec::new();
    for element in parts {
        bytes.extend(&Token::new(&element).bits(ty)?.to_le_bytes()[..ty.natural_align() as usize]);
    }
    Ok(bytes)
}
