//! Attributes of functions, calls and parameters. Those that are only hints may be dropped.

use super::lexer::{Kind, unescape_text};
use super::types::Ty;
use super::{Error, Lazy, Reader, Result};
use crate::{FunctionAttrs, Name, Param, ParamAttrs, Passing, Type};

/// What may follow the parameters of a function, or the arguments of a call.
#[derive(Clone, Default)]
pub(super) struct CallAttrs {
    pub(super) attrs: FunctionAttrs,
    pub(super) section: Option<Name>,
    pub(super) align: Option<u32>,
    pub(super) is_naked: bool,
    pub(super) has_avx: bool,
}

/// The attributes of one parameter or result.
#[derive(Clone, Copy)]
pub(super) struct ValueAttrs {
    passing: Passing,
    attrs: ParamAttrs,
    pub(super) align: Option<u32>,
}

impl ValueAttrs {
    /// The parameter for one part of the value.
    pub(super) fn param(self, ty: Type) -> Param {
        let mut param = Param::new(ty);
        let extends = matches!(self.passing, Passing::SignExtend | Passing::ZeroExtend);
        if ty.is_ptr() && !extends {
            (param.passing, param.attrs) = (self.passing, self.attrs);
        } else if extends && ty.is_int() && ty.bits() < 32 {
            param.passing = self.passing;
        }
        param
    }
}

impl Reader<'_> {
    pub(super) fn value_attrs(&mut self) -> Result<ValueAttrs> {
        let mut found = ValueAttrs { passing: Passing::Direct, attrs: ParamAttrs::NONE, align: None };
        while let Some(word) = self.lexer.keyword(|word| is_value_attribute(word).then_some(word)) {
            match word {
                "signext" => found.passing = Passing::SignExtend,
                "zeroext" => found.passing = Passing::ZeroExtend,
                "sret" => found.passing = Passing::StructReturn,
                "noalias" => found.attrs |= ParamAttrs::NO_ALIAS,
                "nocapture" => found.attrs |= ParamAttrs::NO_CAPTURE,
                "readonly" | "readnone" => found.attrs |= ParamAttrs::READ_ONLY,
                "align" => found.align = Some(self.lexer.alignment()?),
                "captures" if self.captures_nothing() => found.attrs |= ParamAttrs::NO_CAPTURE,
                "byval" => {
                    self.lexer.expect(b'(')?;
                    let ty = self.ty()?;
                    self.lexer.expect(b')')?;
                    found.passing = Passing::ByValue { size: ty.size(), align: ty.align() };
                }
                "nest" | "inalloca" | "preallocated" | "swiftself" | "swifterror" | "swiftasync" => {
                    return Err(Error::unsupported(format_args!("a `{word}` parameter")));
                }
                _ => {}
            }
            self.skip_attribute_arguments()?;
        }
        if let (Passing::ByValue { align, .. }, Some(stated)) = (&mut found.passing, found.align) {
            *align = stated;
        }
        Ok(found)
    }

    fn captures_nothing(&self) -> bool {
        let mut ahead = self.lexer.clone();
        ahead.eat(b'(') && ahead.eat_word("none") && ahead.at(b')')
    }

    fn skip_attribute_arguments(&mut self) -> Result<()> {
        if self.lexer.at(b'(') { self.lexer.skip_group() } else { Ok(()) }
    }

    /// Accepts the conventions that differ from C's only where both sides are in one module.
    pub(super) fn calling_convention(&mut self) -> Result<()> {
        match self.lexer.keyword(|word| (word.ends_with("cc") || word.starts_with("cc")).then_some(word)) {
            None | Some("ccc" | "fastcc" | "coldcc" | "x86_64_sysvcc") => Ok(()),
            Some(other) => Err(Error::unsupported(format_args!("the calling convention `{other}`"))),
        }
    }

    /// Reads attributes up to the end of the line, or to whatever is not one.
    pub(super) fn call_attrs(&mut self) -> Result<CallAttrs> {
        let mut found = CallAttrs::default();
        while self.lexer.on_same_line() {
            match self.lexer.token.kind {
                Kind::Hash => {
                    let group = self.attribute_group()?;
                    found.attrs |= group.attrs;
                    found.is_naked |= group.is_naked;
                    found.has_avx |= group.has_avx;
                }
                Kind::String => match self.lexer.next().text {
                    key if key.starts_with("no-builtin") => found.attrs |= FunctionAttrs::NO_BUILTIN,
                    "target-features" if self.lexer.eat(b'=') => {
                        found.has_avx = self.lexer.next().text.split(',').any(|feature| feature == "+avx");
                    }
                    _ => {}
                },
                Kind::Word => self.call_attribute(&mut found)?,
                _ => break,
            }
            if self.lexer.eat(b'=') {
                self.lexer.next();
            }
        }
        Ok(found)
    }

    fn attribute_group(&mut self) -> Result<CallAttrs> {
        let name = self.lexer.next();
        match self.attribute_groups.get(name.text).cloned() {
            Some(Lazy::Read(group)) => Ok(group),
            Some(Lazy::At(offset)) => {
                let group = self.elsewhere(offset, |reader| {
                    reader.lexer.expect(b'{')?;
                    let group = reader.call_attrs()?;
                    reader.lexer.expect(b'}').map(|()| group)
                })?;
                self.attribute_groups.insert(name.text, Lazy::Read(group.clone()));
                Ok(group)
            }
            None => Err(Error::malformed(format!("the attributes `#{}` are not defined", name.text)).at(name.offset)),
        }
    }

    fn call_attribute(&mut self, found: &mut CallAttrs) -> Result<()> {
        match self.lexer.next().text {
            "memory" => found.attrs |= self.memory_effects()?,
            "section" => found.section = Some(self.section()?),
            "align" if !self.lexer.at(b'=') => found.align = Some(self.lexer.alignment()?),
            "naked" => found.is_naked = true,
            "personality" => drop(self.typed_constant()?),
            word @ ("prefix" | "prologue" | "gc") => {
                return Err(Error::unsupported(format_args!("the `{word}` of a function")));
            }
            "minsize" => found.attrs |= FunctionAttrs::OPTIMIZE_SIZE,
            "optnone" | "noduplicate" => found.attrs |= FunctionAttrs::NO_INLINE,
            word => found.attrs |= FunctionAttrs::from_name(word).unwrap_or_default(),
        }
        self.skip_attribute_arguments()
    }

    pub(super) fn section(&mut self) -> Result<Name> {
        Ok(unescape_text(self.lexer.require(Kind::String, "the name of a section")?).into())
    }

    /// Reads the rest of `memory(read, argmem: readwrite)`.
    fn memory_effects(&mut self) -> Result<FunctionAttrs> {
        let mut promised = FunctionAttrs::NO_READ | FunctionAttrs::NO_WRITE | FunctionAttrs::ARGUMENT_MEMORY;
        self.lexer.expect(b'(')?;
        let mut is_first = true;
        while self.lexer.has_item(b')', std::mem::take(&mut is_first))? {
            let in_arguments = self.lexer.take(Kind::Label) == Some("argmem");
            let broken = match self.lexer.require(Kind::Word, "a kind of access")? {
                "none" => continue,
                "read" => FunctionAttrs::NO_READ,
                "write" => FunctionAttrs::NO_WRITE,
                _ => FunctionAttrs::NO_READ | FunctionAttrs::NO_WRITE,
            };
            promised = promised.without(if in_arguments { broken } else { broken | FunctionAttrs::ARGUMENT_MEMORY });
        }
        Ok(promised)
    }
}

/// The parameters for a value of type `ty`.
pub(super) fn params_of(ty: &Ty, attrs: ValueAttrs) -> Result<impl Iterator<Item = Param> + use<>> {
    Ok(ty.parts()?.into_iter().map(move |(ty, _)| attrs.param(ty)))
}

#[rustfmt::skip]
fn is_value_attribute(word: &str) -> bool {
    matches!(
        word,
        "noundef" | "signext" | "zeroext" | "noext" | "inreg" | "sret" | "byval" | "byref" | "align" | "alignstack"
            | "noalias" | "nocapture" | "captures" | "nofree" | "readonly" | "readnone" | "writeonly" | "writable"
            | "nonnull" | "dereferenceable" | "dereferenceable_or_null" | "range" | "nofpclass" | "initializes"
            | "returned" | "immarg" | "elementtype" | "allocalign" | "allocptr" | "dead_on_unwind" | "dead_on_return"
            | "nest" | "inalloca" | "preallocated" | "swiftself" | "swifterror" | "swiftasync"
    )
}
