//! Calls and inline assembly.

use super::Result;
use super::attributes::params_of;
use super::body::{Body, Values};
use super::intrinsics::Intrinsic;
use super::lexer::{Kind, unescape_text};
use crate::{Attr, CallSite, Flags, InlineAsm, Opcode, Signature, Type, Value};
use smallvec::SmallVec;
use std::sync::Arc;

enum Callee<'s> {
    Address(Value),
    /// The name after `llvm.`.
    Intrinsic(&'s str),
    Asm(InlineAsm),
}

#[derive(Default)]
struct Arguments<'s> {
    values: SmallVec<[Value; 8]>,
    /// The first `align` among them.
    align: Option<u32>,
    /// The first string among those that are metadata.
    note: Option<&'s str>,
}

impl<'s> Body<'_, 's> {
    pub(super) fn call(&mut self, flags: Flags) -> Result<Values> {
        self.reader.calling_convention()?;
        let result_attrs = self.reader.value_attrs()?;
        let result = self.reader.ty()?;
        let named_params = if self.reader.lexer.eat(b'(') { self.named_params()? } else { None };
        let callee = self.callee()?;
        let results = params_of(&result, result_attrs)?.collect();
        let mut signature = Signature { params: Vec::new(), results, variadic: named_params.is_some() };
        let args = self.arguments(&mut signature)?;
        let attrs = self.reader.call_attrs()?.attrs;
        if self.reader.lexer.at(b'[') {
            self.reader.lexer.skip_group()?;
        }
        let results: SmallVec<[Type; 2]> = signature.results.iter().map(|result| result.ty).collect();
        let flags = flags & Flags::FAST_MATH;
        let op = match callee {
            Callee::Intrinsic(name) => {
                let Arguments { ref values, align, note } = args;
                return self.intrinsic(&Intrinsic { name, args: values, results: &results, flags, align, note });
            }
            Callee::Asm(asm) => self.builder.op(Opcode::Asm, Attr::Asm(Arc::new(asm)), &args.values, &results),
            Callee::Address(address) => {
                let named_params = named_params.unwrap_or(signature.params.len() as u32);
                let op = self.builder.call(address, CallSite { signature, named_params, attrs }, &args.values);
                self.builder.func.set_flags(op, flags);
                op
            }
        };
        Ok(Values::from_slice(self.builder.func.results(op)))
    }

    /// Reads the parameters of a function type. If it is variadic, returns how many values they are.
    fn named_params(&mut self) -> Result<Option<u32>> {
        let (mut count, mut is_first) = (0u32, true);
        while self.reader.lexer.has_item(b')', std::mem::take(&mut is_first))? {
            if self.reader.lexer.eat_word("...") {
                return self.reader.lexer.expect(b')').map(|()| Some(count));
            }
            count = count.saturating_add(self.reader.ty()?.parts()?.len() as u32);
        }
        Ok(None)
    }

    fn callee(&mut self) -> Result<Callee<'s>> {
        let token = self.reader.lexer.token;
        if let Some(name) = token.text.strip_prefix("llvm.").filter(|_| token.kind == Kind::Global) {
            self.reader.lexer.next();
            Ok(Callee::Intrinsic(name))
        } else if self.reader.lexer.eat_word("asm") {
            self.inline_asm().map(Callee::Asm)
        } else {
            self.value(Type::PTR).map(Callee::Address)
        }
    }

    fn inline_asm(&mut self) -> Result<InlineAsm> {
        let lexer = &mut self.reader.lexer;
        let side_effects = lexer.eat_word("sideeffect");
        lexer.eat_word("alignstack");
        let intel_syntax = lexer.eat_word("inteldialect");
        lexer.eat_word("unwind");
        let template = unescape_text(lexer.require(Kind::String, "assembly text")?);
        lexer.expect(b',')?;
        let constraints = unescape_text(lexer.require(Kind::String, "constraints")?);
        Ok(InlineAsm { template, constraints, side_effects, intel_syntax, encoded: None })
    }

    fn arguments(&mut self, signature: &mut Signature) -> Result<Arguments<'s>> {
        self.reader.lexer.expect(b'(')?;
        let (mut args, mut is_first) = (Arguments::default(), true);
        while self.reader.lexer.has_item(b')', std::mem::take(&mut is_first))? {
            if self.reader.lexer.eat_word("metadata") {
                while !self.reader.lexer.at(b',') && !self.reader.lexer.at(b')') {
                    let token = self.reader.lexer.token;
                    args.note = args.note.or_else(|| match token.kind {
                        Kind::String => Some(token.text),
                        Kind::Metadata => self.reader.metadata.first_string(token.text.parse().ok()?),
                        _ => None,
                    });
                    self.reader.lexer.skip_group()?;
                }
                continue;
            }
            let (ty, attrs) = (self.reader.ty()?, self.reader.value_attrs()?);
            signature.params.extend(params_of(&ty, attrs)?);
            args.values.extend(self.operand(&ty)?);
            args.align = args.align.or(attrs.align);
        }
        Ok(args)
    }
}
