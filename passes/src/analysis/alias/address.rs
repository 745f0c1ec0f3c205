//! An address as a root plus a linear sum of indexes.

use hopt_ir::{Builder, Flags, Function, Name, Opcode, SymbolKind, SymbolTable, Type, Value};
use smallvec::SmallVec;

/// The most `ptradd`s, and the most operations of one index, that are looked through.
const MAX_STEPS: usize = 8;

/// What an address is measured from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    Value(Value),
    Symbol(Name),
}

impl Root {
    /// The root of a pointer that is not a `ptradd`, and the pointer's distance from it.
    pub(super) fn of(func: &Function, symbols: &SymbolTable, pointer: Value) -> (Self, i64) {
        let Some((name, offset)) = func.as_address(pointer) else { return (Self::Value(pointer), 0) };
        match func.symbol_at(pointer, symbols).filter(|symbol| !symbol.is_replaceable()).map(|symbol| &symbol.kind) {
            Some(SymbolKind::Alias { target, offset: start }) => {
                (Self::Symbol(target.clone()), offset.wrapping_add(*start))
            }
            _ => (Self::Symbol(name.clone()), offset),
        }
    }
}

/// An integer extended to 64 bits, times a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub(crate) index: Value,
    /// How an index of fewer than 64 bits is extended.
    pub(crate) signed: bool,
    pub(crate) scale: i64,
}

/// `root + offset + terms`, modulo 2^64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) root: Root,
    pub(crate) offset: i64,
    pub(crate) terms: SmallVec<[Term; 2]>,
    /// Whether the sum also holds in the integers.
    pub(super) exact: bool,
}

impl Address {
    pub(crate) fn new(func: &Function, symbols: &SymbolTable, pointer: Value) -> Self {
        let mut address = Self { root: Root::Value(pointer), offset: 0, terms: SmallVec::new(), exact: true };
        address.set_root(func, symbols, pointer);
        address
    }

    /// Measures the same offset and terms from `pointer`.
    pub(crate) fn set_root(&mut self, func: &Function, symbols: &SymbolTable, mut pointer: Value) {
        for _ in 0..MAX_STEPS {
            let Some((base, index, scale)) = func.as_ptradd(pointer) else { break };
            self.exact &= func.def_op(pointer).is_some_and(|op| func.flags(op).contains(Flags::INBOUNDS));
            self.add_term(func, Term { index, signed: true, scale });
            pointer = base;
        }
        let (root, offset) = Root::of(func, symbols, pointer);
        self.root = root;
        self.add_offset(offset, 1);
    }

    /// Adds `term`, with the constants in its index taken out.
    pub(crate) fn add_term(&mut self, func: &Function, mut term: Term) {
        for _ in 0..MAX_STEPS {
            if let Some(constant) = extended(func, term.index, term.signed) {
                return self.add_offset(constant, term.scale);
            }
            let Some(inner) = self.look_through(func, term) else { break };
            term = inner;
        }
        self.merge_term(term);
    }

    fn look_through(&mut self, func: &Function, term: Term) -> Option<Term> {
        let op = func.def_op(term.index)?;
        let (opcode, flags, index) = (func.opcode(op), func.flags(op), *func.operands(op).first()?);
        let factor = match opcode {
            Opcode::SExt if term.signed => return Some(Term { index, ..term }),
            Opcode::ZExt => return Some(Term { index, signed: term.signed && flags.contains(Flags::NNEG), ..term }),
            Opcode::Add | Opcode::Or => 1,
            Opcode::Mul => extended(func, func.operand(op, 1), term.signed)?,
            Opcode::Shl => 1 << func.as_bits(func.operand(op, 1)).filter(|&amount| amount < 63)?,
            _ => return None,
        };
        let constant = extended(func, func.operand(op, 1), term.signed)?;
        let never_wraps = flags.intersects(Flags::DISJOINT | if term.signed { Flags::NSW } else { Flags::NUW });
        if !never_wraps && (opcode == Opcode::Or || func.ty(index) != Type::I64) {
            return None;
        }
        let scale = term.scale.checked_mul(factor)?;
        if matches!(opcode, Opcode::Add | Opcode::Or) {
            self.add_offset(constant, scale);
        }
        self.exact &= never_wraps;
        Some(Term { index, scale, ..term })
    }

    fn add_offset(&mut self, count: i64, scale: i64) {
        let sum = i128::from(self.offset) + i128::from(count) * i128::from(scale);
        self.exact &= i64::try_from(sum).is_ok();
        self.offset = sum as i64;
    }

    fn merge_term(&mut self, term: Term) {
        match self.terms.iter_mut().find(|known| (known.index, known.signed) == (term.index, term.signed)) {
            Some(known) => {
                self.exact &= known.scale.checked_add(term.scale).is_some();
                known.scale = known.scale.wrapping_add(term.scale);
            }
            None => self.terms.push(term),
        }
        self.terms.retain(|term| term.scale != 0);
    }

    /// `self - other`, which has the same root. Only indexes that are `stable` are the same in both.
    pub(super) fn minus(&self, other: &Self, stable: impl Fn(Value) -> bool) -> Self {
        let mut difference = Self { exact: self.exact && other.exact, ..self.clone() };
        difference.add_offset(other.offset, -1);
        for &term in &other.terms {
            let negated = Term { scale: term.scale.wrapping_neg(), ..term };
            if stable(term.index) { difference.merge_term(negated) } else { difference.terms.push(negated) }
        }
        difference
    }

    /// The bytes from `other` to this address, if they are a constant.
    pub(crate) fn distance_from(&self, other: &Self) -> Option<i64> {
        let same_terms = self.terms.len() == other.terms.len() && self.terms.iter().all(|t| other.terms.contains(t));
        (same_terms && self.root == other.root).then(|| self.offset.wrapping_sub(other.offset))
    }

    /// The root and the indexes.
    pub(crate) fn values(&self) -> impl Iterator<Item = Value> {
        let root = if let Root::Value(root) = self.root { Some(root) } else { None };
        root.into_iter().chain(self.terms.iter().map(|term| term.index))
    }

    /// Computes the address.
    pub(crate) fn build(&self, builder: &mut Builder<'_>) -> Value {
        let mut pointer = match &self.root {
            Root::Value(root) => *root,
            Root::Symbol(name) => builder.func.address(name.clone(), 0),
        };
        for term in &self.terms {
            let index = builder.resize(term.index, Type::I64, term.signed);
            pointer = builder.ptradd(pointer, index, term.scale);
        }
        builder.offset(pointer, self.offset)
    }
}

fn extended(func: &Function, value: Value, signed: bool) -> Option<i64> {
    if signed { func.as_int(value) } else { func.as_bits(value)?.try_into().ok() }
}
