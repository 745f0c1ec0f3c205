//! Reads an operation without regions. The grammar has one form for all of them; this picks it apart by opcode.

use super::attributes::{self, Attributes};
use super::body::BodyReader;
use super::draft::{Derivation, Links, Term, Typing};
use super::literal::{self, Literal, Token, alignment, number, string};
use super::syntax::{Node, NodeExt, Parts, Place, Result, Rule};
use crate::dialect::{self, DialectOp};
use crate::profile::Sections;
use crate::text::defaults;
use crate::text::typing::is_shared;
use crate::{
    Access, AtomicOrdering, Attr, CallSite, Flags, FloatPredicate, FunctionAttrs, InlineAsm, IntPredicate, Opcode,
    Param, RmwOperator, Shape, Signature, SymbolKind, Type,
};
use smallvec::{SmallVec, smallvec};

/// Stands in an `Access` for the default alignment until the types are known.
pub(super) const UNSET_ALIGN: u32 = 0;

/// The parts of an operation that have not been used yet. Those that its opcode has no use for are errors.
struct Written<'t> {
    opcode: Opcode,
    name: Node<'t>,
    modifiers: Vec<Node<'t>>,
    /// In the order of the text.
    clauses: Vec<Node<'t>>,
    attributes: Attributes<'t>,
}

impl<'t> Written<'t> {
    fn take(&mut self, rule: Rule) -> Option<Node<'t>> {
        let index = self.clauses.iter().position(|clause| clause.as_rule() == rule)?;
        Some(self.clauses.remove(index))
    }

    fn take_all(&mut self, rule: Rule) -> impl Iterator<Item = Node<'t>> {
        self.clauses.extract_if(.., move |clause| clause.as_rule() == rule)
    }

    fn missing<T>(&self, what: &str) -> Result<T> {
        self.name.error(format!("`{}` needs {what}", self.name.as_str()))
    }

    fn require(&mut self, rule: Rule, what: &str) -> Result<Node<'t>> {
        self.take(rule).map_or_else(|| self.missing(what), Ok)
    }

    fn modifier<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let index = self.modifiers.iter().position(|word| read(word.as_str()).is_some())?;
        read(self.modifiers.remove(index).as_str())
    }

    /// The modifier that is one of `choices`.
    fn choice<T: Copy>(&mut self, choices: &[T], name: impl Fn(T) -> &'static str) -> Result<T> {
        let chosen = self.modifier(|word| choices.iter().copied().find(|&choice| name(choice) == word));
        let names = || choices.iter().map(|&choice| name(choice)).collect::<Vec<_>>().join(", ");
        chosen.map_or_else(|| self.missing(&format!("one of: {}", names())), Ok)
    }

    fn ordering(&mut self) -> Result<AtomicOrdering> {
        self.choice(AtomicOrdering::ALL, AtomicOrdering::name)
    }

    /// The flags, which must be all the modifiers that are left.
    fn flags(&self) -> Result<Flags> {
        let allowed = self.opcode.allowed_flags();
        self.modifiers.iter().try_fold(Flags::NONE, |flags, word| {
            let flag = if word.as_str() == "fast" { Some(Flags::FAST_MATH) } else { Flags::from_name(word.as_str()) };
            match flag.filter(|&flag| allowed.contains(flag)) {
                Some(flag) => Ok(flags | flag),
                None => word.error(format!("`{}` is not a flag of `{}`", word.as_str(), self.name.as_str())),
            }
        })
    }

    /// The integer in the operand at `position`, which is a constant of the operation rather than a value.
    fn immediate<T: TryFrom<i128>>(&mut self, position: usize) -> Result<Option<T>> {
        let is_there = self.clauses.get(position).is_some_and(|clause| clause.as_rule() == Rule::operand);
        is_there.then(|| number(&self.clauses.remove(position).parts().required())).transpose()
    }

    /// The attribute of any operation but a call or one of a dialect.
    fn attr(&mut self) -> Result<Attr> {
        use Opcode::*;
        Ok(match self.opcode {
            ICmp => Attr::IntPredicate(self.choice(IntPredicate::ALL, IntPredicate::name)?),
            FCmp => Attr::FloatPredicate(self.choice(FloatPredicate::ALL, FloatPredicate::name)?),
            PtrAdd => Attr::Scale(self.immediate(2)?.unwrap_or(1)),
            Reduce => {
                Attr::Reduction(self.modifier(Opcode::from_name).map_or_else(|| self.missing("an operator"), Ok)?)
            }
            AtomicRmw => Attr::Rmw(self.choice(RmwOperator::ALL, RmwOperator::name)?, self.ordering()?),
            CmpXchg | Fence => Attr::Ordering(self.ordering()?),
            Switch => Attr::Cases([].into()),
            Alloca => self.slot()?,
            Load | Store | MaskedLoad | MaskedStore | DynamicAlloca => Attr::Access(Access {
                align: self.attributes.get("align", alignment)?.unwrap_or(UNSET_ALIGN),
                tag: self.attributes.get("tag", attributes::alias_tag)?,
                ordering: self.modifier(AtomicOrdering::from_name),
            }),
            Prefetch => Attr::Prefetch {
                write: self.attributes.has("write"),
                locality: self.attributes.get("locality", number)?.unwrap_or(defaults::LOCALITY),
            },
            ShuffleVector => match self.attributes.get("lanes", attributes::numbers)? {
                Some(lanes) if (1..=Type::MAX_LANES as usize).contains(&lanes.len()) => Attr::Shuffle(lanes.into()),
                _ => return self.missing(&format!("`{{lanes = [...]}}` with 1 to {} lanes", Type::MAX_LANES)),
            },
            ProfTrips => match self.attributes.get("sections", attributes::numbers)?.as_deref() {
                None => Attr::Sections(Sections::default()),
                Some(&[linear, exponential, modulo]) => Attr::Sections(Sections { linear, exponential, modulo }),
                Some(_) => return self.missing("the sizes of three sections"),
            },
            Asm => Attr::Asm(From::from(InlineAsm {
                template: self.attributes.get("template", string)?.unwrap_or_default(),
                constraints: self.attributes.get("constraints", string)?.unwrap_or_default(),
                side_effects: self.attributes.has("sideeffect"),
                intel_syntax: self.attributes.has("intel"),
                ..InlineAsm::default()
            })),
            _ => Attr::None,
        })
    }

    fn slot(&mut self) -> Result<Attr> {
        let size = match (self.take(Rule::ty), self.immediate(0)?) {
            (Some(ty), None) => literal::ty(ty)?.natural_align().into(),
            (None, Some(size)) => size,
            _ => return self.missing("a size in bytes, or a type"),
        };
        let align = self.attributes.get("align", alignment)?.unwrap_or(defaults::object_align(size));
        Ok(Attr::Slot { size, align })
    }

    /// The types of the results, given the positions of the operands in the draft.
    fn results(&mut self, attr: &Attr, operands: std::ops::Range<usize>) -> Result<SmallVec<[Typing; 2]>> {
        use Opcode::*;
        let opcode = self.opcode;
        let shared = operands.take(3).enumerate().filter(|&(index, _)| is_shared(opcode, index));
        let derived = |derivation| Typing::Inferred(derivation, shared.clone().map(|entry| entry.1).collect());
        let known = |results: &[Param]| results.iter().map(|result| Typing::Known(result.ty)).collect();
        let only = match (opcode, opcode.shape(), attr) {
            (_, _, Attr::Call(site)) => return Ok(known(&site.signature.results)),
            (Asm | Dialect, ..) => {
                return Ok(known(&self.take(Rule::arrow).map_or(Ok(Vec::new()), attributes::arrow)?));
            }
            (CmpXchg, ..) => return Ok(smallvec![derived(Derivation::Same), Typing::Known(Type::I1)]),
            (Phi | Load | MaskedLoad, ..) => Typing::Known(literal::ty(self.require(Rule::ty, "a type first")?)?),
            (Splat | MulAddPairs | SumAbsDiffs, ..) | (_, Shape::Cast, _) => {
                Typing::Known(literal::ty(self.require(Rule::converted, "`to` and a type")?.parts().required())?)
            }
            (PtrAdd | Alloca | DynamicAlloca | StackSave | TlsAddress | ReturnAddress | FrameAddress, ..) => {
                Typing::Known(Type::PTR)
            }
            (Restrict, ..) => Typing::Known(Type::PTR),
            (Scope, ..) => Typing::Known(Type::I64),
            (IsConstant, ..) => Typing::Known(Type::I1),
            (_, Shape::Compare | Shape::Overflow, _) => derived(Derivation::Mask),
            (ExtractElement | Reduce, ..) => derived(Derivation::Lane),
            (_, _, Attr::Shuffle(lanes)) => derived(Derivation::Lanes(lanes.len() as u32)),
            (Select | Freeze | InsertElement | AtomicRmw, ..) => derived(Derivation::Same),
            (_, Shape::Terminator | Shape::Other, _) => return Ok(SmallVec::new()),
            _ => derived(Derivation::Same),
        };
        Ok(smallvec![only])
    }

    fn links(&mut self) -> Result<Links<'t>> {
        let mut links = Links::default();
        links.labels.extend(self.take_all(Rule::label).map(|label| label.as_str()));
        if self.opcode == Opcode::Switch {
            for mut case in self.take(Rule::cases).into_iter().flat_map(NodeExt::parts).map(NodeExt::parts) {
                links.cases.push(Token::new(&case.required()));
                links.labels.push(case.required().as_str());
            }
        }
        let successors = links.labels.len();
        let weights = |node: &Node<'t>| match attributes::weights(node)? {
            weights if weights.len() == successors => Ok(weights),
            weights => node.error(format!("there are {successors} successors, but {} weights", weights.len())),
        };
        links.weights = self.attributes.get("weights", weights)?.unwrap_or_default();
        Ok(links)
    }
}

impl<'t> BodyReader<'t, '_> {
    pub(super) fn operation(&mut self, names: &[&'t str], mut parts: Parts<'t>) -> Result<()> {
        let name = parts.required();
        let built_in = Opcode::from_name(name.as_str()).filter(|&opcode| opcode != Opcode::Dialect);
        let opcode = built_in.unwrap_or(Opcode::Dialect);
        let modifiers = std::iter::from_fn(|| parts.optional(Rule::modifier)).collect();
        let mut written =
            Written { opcode, name, modifiers, clauses: parts.collect(), attributes: Attributes::default() };
        written.attributes = Attributes::from_dictionary(written.take(Rule::dictionary))?;

        let first_operand = self.draft.operands.len();
        let mut attr = if built_in.is_some() { written.attr()? } else { self.dialect_attr(&mut written)? };
        for operand in written.take_all(Rule::operand).take(if opcode == Opcode::Phi { 0 } else { usize::MAX }) {
            self.draft.push_operand(operand)?;
        }
        let links = match opcode {
            Opcode::Phi => Some(self.phi_entries(&mut written)?.into()),
            Opcode::Jump | Opcode::Branch | Opcode::Switch => Some(written.links()?.into()),
            _ => None,
        };
        if opcode == Opcode::Call {
            attr = Attr::Call(self.call_site(&mut written, first_operand)?.into());
        }
        let results = written.results(&attr, first_operand..self.draft.operands.len())?;
        let (flags, loc) = (written.flags()?, written.take(Rule::location));
        if let Some(extra) = written.clauses.first() {
            let hint =
                if extra.as_rule() == Rule::ty { "; a literal takes its type after it, as in `1 : i32`" } else { "" };
            return extra.error(format!(
                "`{}` does not take `{:.40}`{hint}",
                written.name.as_str(),
                extra.as_str().trim()
            ));
        }

        let op = self.append(opcode, attr, first_operand, links)?;
        self.draft.func.set_flags(op, flags);
        results.into_iter().for_each(|typing| self.draft.add_result(op, typing));
        self.draft.name_results(op, names)?;
        self.finish_op(op, written.attributes, loc)
    }

    fn dialect_attr(&self, written: &mut Written<'t>) -> Result<Attr> {
        let name = written.name.as_str();
        let Some(definition) = self.dialects.get(name) else {
            let hint = match name {
                "func" | "global" => "; the function above lacks its closing `}`",
                "ret" => "; it is spelled `return`",
                _ if name.contains('.') => "; no registered dialect defines it",
                _ => "",
            };
            return written.name.error(format!("unknown operation `{name}`{hint}"));
        };
        let literal = |node: Node<'_>| match node.as_rule() {
            Rule::string => string(&node).map(dialect::Literal::Text),
            _ => number(&node).map(dialect::Literal::Int),
        };
        let entries = written.attributes.drain().map(|entry| entry.and_then(|(key, value)| Ok((key, literal(value)?))));
        Ok(Attr::Dialect(DialectOp::new(definition.clone(), entries.collect::<Result<_>>()?).into()))
    }

    fn phi_entries(&mut self, written: &mut Written<'t>) -> Result<Links<'t>> {
        let mut links = Links::default();
        for mut entry in written.take_all(Rule::incoming).map(NodeExt::parts) {
            links.labels.push(entry.required().as_str());
            self.draft.push_operand(entry.required())?;
        }
        Ok(links)
    }

    /// Drafts the arguments. The types of the parameters that no declaration gives are filled in with the operands.
    fn call_site(&mut self, written: &mut Written<'t>, callee: usize) -> Result<CallSite> {
        let list = written.require(Rule::call_list, "a callee and its arguments in parentheses")?;
        let [callee] = &self.draft.operands[callee..] else { return list.error("a call has one callee") };
        let results = written.take(Rule::arrow).map(attributes::arrow).transpose()?;
        let declared = if results.is_none() { self.declaration(&callee.term, callee.place)? } else { None };
        let mut signature = Signature { results: results.unwrap_or_default(), ..Signature::default() };
        let (place, mut named) = (list.place(), None);
        for passed in list.parts() {
            let mut parts = passed.parts();
            let argument = parts.required();
            if argument.as_rule() == Rule::ellipsis {
                if named.replace(signature.params.len()).is_some() {
                    return argument.error("a call has at most one `...`");
                }
                continue;
            }
            let index = self.draft.push_operand(argument)?;
            let mut param = Attributes::from_settings(&mut parts)?.param(Type::PTR)?;
            if let Some(&expected) = declared.and_then(|declared| declared.params.get(signature.params.len())) {
                let operand = &mut self.draft.operands[index];
                let adds_nothing = [Param::new(Type::PTR), Param { ty: Type::PTR, ..expected }].contains(&param);
                if *operand.ty.get_or_insert(expected.ty) != expected.ty || !adds_nothing {
                    return operand.place.error("this argument differs from the callee's parameter");
                }
                param = expected;
            }
            signature.params.push(param);
        }
        if let Some(declared) = declared {
            let (wanted, given) = (declared.params.len(), signature.params.len());
            let declared_named = declared.variadic.then_some(wanted);
            if given < wanted || (given > wanted && !declared.variadic) || named.is_some() && named != declared_named {
                return place
                    .error(format!("the callee has {wanted} parameter(s), but {} are given", named.unwrap_or(given)));
            }
            (signature.results, named) = (declared.results.clone(), declared_named);
        }
        signature.variadic = named.is_some();
        let named_params = named.unwrap_or(signature.params.len()) as u32;
        Ok(CallSite {
            named_params,
            attrs: written.attributes.flags(FunctionAttrs::from_name),
            ..CallSite::new(signature)
        })
    }
}

impl<'m> BodyReader<'_, 'm> {
    /// The signature of `callee`, if it names a function.
    fn declaration(&self, callee: &Term<'_>, place: Place) -> Result<Option<&'m Signature>> {
        let Term::Literal(Literal::Address(name, 0)) = callee else { return Ok(None) };
        match self.symbols.get(name).map(|symbol| &symbol.kind) {
            Some(SymbolKind::Function { signature, .. }) => Ok(Some(signature)),
            Some(_) => Ok(None),
            None => place.error(format!("`@{name}` is not declared")),
        }
    }
}
