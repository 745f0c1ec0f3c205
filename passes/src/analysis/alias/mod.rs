//! Basic and type-based alias analysis.
//!
//! Two accesses are told apart by their distance from a common root, by the objects that they lie
//! in, or by their source types. Every query takes bounded time. The only thing that is remembered
//! is which objects escape, so the answers stay right while a pass moves, copies and deletes code.

mod address;
mod effects;
mod objects;

pub(crate) use address::{Address, Root, Term};
pub(crate) use effects::Footprint;
pub(crate) use objects::{argument_attrs, captures, derived_uses, is_allocation};

use hopt_ir::{AliasTag, Entity, Flags, Function, FunctionAttrs, Op, Opcode, SymbolTable, Value};
use objects::{Mark, Object, Objects, extent, objects};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};

/// A range of memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    /// Where it starts.
    pub(crate) pointer: Value,
    /// Its bytes. Without a size it is any part of the object, before or after `pointer`.
    pub(crate) size: Option<u64>,
    /// The source type that is accessed.
    pub(crate) tag: Option<AliasTag>,
}

impl Location {
    /// A range without a type.
    pub(crate) fn new(pointer: Value, size: Option<u64>) -> Self {
        Self { pointer, size, tag: None }
    }

    /// The same bytes, whatever their type.
    ///
    /// A store may give memory a new type. So types show only that a load does not read what an earlier store wrote.
    /// To move a store before another access, or to run an access again, ask without them.
    pub(crate) fn untyped(self) -> Self {
        Self { tag: None, ..self }
    }

    /// What a `load` or `store` accesses.
    pub(crate) fn of(func: &Function, op: Op) -> Option<Self> {
        let (pointer, ty) = func.accessed(op)?;
        Some(Self { pointer, size: Some(ty.bytes()), tag: func.access(op)?.tag.clone() })
    }
}

/// How two locations relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alias {
    /// They share no byte, or neither is written.
    No,
    /// Nothing is known, or they overlap in part.
    May,
    /// They are the same bytes.
    Must,
}

/// A [`Location`] with its pointer analysed, for a pass that asks about it many times.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) address: Address,
    pub(crate) size: Option<u64>,
    pub(crate) tag: Option<AliasTag>,
    objects: Objects,
    mark: Option<Mark>,
}

impl Place {
    /// The values that must not be computed anew between two accesses that are compared as of one moment.
    pub(crate) fn values(&self) -> impl Iterator<Item = Value> {
        self.address.values().chain(self.mark.map(|mark| mark.scope))
    }
}

/// Answers questions about the memory of one function. It costs nothing to create.
#[derive(Debug)]
pub(crate) struct Aliases<'s> {
    symbols: &'s SymbolTable,
    escapes: RefCell<FxHashMap<Value, bool>>,
    returns_twice: OnceCell<bool>,
}

impl<'s> Aliases<'s> {
    /// An analysis for one function of the module with these symbols.
    pub(crate) fn new(symbols: &'s SymbolTable) -> Self {
        Self { symbols, escapes: RefCell::default(), returns_twice: OnceCell::new() }
    }

    /// How two locations relate at one moment, when each SSA value is one number.
    pub(crate) fn alias(&self, func: &Function, first: &Location, second: &Location) -> Alias {
        let (first, second) = (self.place(func, first), self.place(func, second));
        if first.size.is_some() && first.size == second.size && first.address.distance_from(&second.address) == Some(0)
        {
            Alias::Must
        } else if self.overlap(func, &first, &second, &|_| true) {
            Alias::May
        } else {
            Alias::No
        }
    }

    /// Whether `first` in any iteration of a loop may overlap `second` in the same or any other.
    pub(crate) fn may_alias_in_loop(
        &self,
        func: &Function,
        first: &Location,
        second: &Location,
        is_invariant: impl Fn(Value) -> bool,
    ) -> bool {
        self.overlap(func, &self.place(func, first), &self.place(func, second), &is_invariant)
    }

    /// Whether `size` bytes at `pointer` can be loaded wherever `pointer` is available.
    pub(crate) fn is_readable(&self, func: &Function, pointer: Value, size: u64) -> bool {
        self.enclosing_extent(func, pointer, size).is_some()
    }

    /// Whether a store of `size` bytes at `pointer` cannot trap or change another object. Another thread may see
    /// it unless it is private.
    pub(crate) fn is_writable(&self, func: &Function, pointer: Value, size: u64) -> bool {
        // Outside its lifetime, a slot's memory may belong to another.
        let has_lifetime = |slot| func.users(slot).any(|user| func.opcode(user) == Opcode::LifetimeStart);
        self.enclosing_extent(func, pointer, size).is_some_and(|extent| extent.writable)
            && !matches!(Address::new(func, self.symbols, pointer).root, Root::Value(slot) if has_lifetime(slot))
    }

    /// Whether `pointer` points into objects that no other thread can reach while the function runs.
    pub(crate) fn is_private(&self, func: &Function, pointer: Value) -> bool {
        let owned = |object: &Object| match *object {
            Object::Local(local) => self.is_hidden(func, object) && !is_restrict(func, self.symbols, local),
            _ => false,
        };
        self.place(func, &Location::new(pointer, None)).objects.iter().all(owned)
    }

    /// Whether `place` lies in the function's own stack slots, which die when it returns.
    pub(crate) fn is_in_frame(&self, func: &Function, place: &Place) -> bool {
        place.objects.iter().all(|object| match *object {
            Object::Local(local) => extent(func, self.symbols, &Root::Value(local)).is_some(),
            _ => false,
        })
    }

    /// Whether `place` lies in what the function's parameters point to.
    pub(crate) fn is_in_arguments(&self, func: &Function, place: &Place) -> bool {
        place.objects.iter().all(|object| match *object {
            Object::Local(local) => func.def_op(local).is_none(),
            _ => *object == Object::Parameter,
        })
    }

    /// Whether `place` lies in constants.
    pub(crate) fn is_constant(&self, place: &Place) -> bool {
        place.objects.iter().all(|object| match object {
            Object::Global(Root::Symbol(name)) => {
                self.symbols.get(name).and_then(|symbol| symbol.variable()).is_some_and(|variable| variable.constant)
            }
            _ => false,
        })
    }

    pub(crate) fn place(&self, func: &Function, location: &Location) -> Place {
        self.place_at(func, Address::new(func, self.symbols, location.pointer), location.size, location.tag.clone())
    }

    pub(crate) fn place_at(
        &self,
        func: &Function,
        address: Address,
        size: Option<u64>,
        tag: Option<AliasTag>,
    ) -> Place {
        let (objects, mark) = objects(func, self.symbols, &address.root);
        Place { address, size, tag, objects, mark }
    }

    fn enclosing_extent(&self, func: &Function, pointer: Value, size: u64) -> Option<objects::Extent> {
        let address = Address::new(func, self.symbols, pointer);
        let end = u64::try_from(address.offset).ok()?.checked_add(size)?;
        let extent = extent(func, self.symbols, &address.root).filter(|extent| end <= extent.size)?;
        // A variable index, or an `inbounds` step from or to outside, may be poison where the access did not run.
        let is_inside = |pointer| {
            u64::try_from(Address::new(func, self.symbols, pointer).offset).is_ok_and(|offset| offset <= extent.size)
        };
        let is_defined = |step: Op| {
            let [base, index] = func.operand_array(step);
            let promises = func.flags(step).contains(Flags::INBOUNDS);
            func.as_int(index).is_some() && (!promises || is_inside(base) && is_inside(func.result(step)))
        };
        let step_to = |pointer| func.defined_by(pointer, Opcode::PtrAdd);
        let mut steps = std::iter::successors(step_to(pointer), |&step| step_to(func.operand(step, 0)));
        steps.all(is_defined).then_some(extent)
    }

    /// Whether the places may share a byte. A value is the same in both only if it is `stable`.
    pub(crate) fn overlap(
        &self,
        func: &Function,
        first: &Place,
        second: &Place,
        stable: &dyn Fn(Value) -> bool,
    ) -> bool {
        let same_root = first.address.root == second.address.root;
        if same_root
            && let (Some(first_size), Some(second_size)) = (first.size, second.size)
            && !matches!(first.address.root, Root::Value(root) if !stable(root))
            && let Some(known) = overlap_at(&first.address.minus(&second.address, stable), first_size, second_size)
        {
            return known;
        }
        if first.tag.as_ref().zip(second.tag.as_ref()).is_some_and(|(first, second)| !first.may_alias(second)) {
            return false;
        }
        if let (Some(one), Some(other)) = (first.mark, second.mark)
            && (one.scope == other.scope && one.group != other.group && stable(one.scope))
        {
            return false;
        }
        let meet = |one, other| {
            self.may_be_same(func, one, other) && self.fits(func, first, other) && self.fits(func, second, one)
        };
        same_root || first.objects.iter().any(|one| second.objects.iter().any(|other| meet(one, other)))
    }

    fn may_be_same(&self, func: &Function, one: &Object, other: &Object) -> bool {
        use Object::*;
        match (one, other) {
            (Unknown, _) | (_, Unknown) => true,
            (Local(_) | Global(_), Local(_) | Global(_)) => one == other,
            (Local(_), Parameter) | (Parameter, Local(_)) => false,
            (Global(Root::Symbol(name)), Parameter | Foreign) | (Parameter | Foreign, Global(Root::Symbol(name))) => {
                !self.symbols.get(name).and_then(|symbol| symbol.variable()).is_some_and(|variable| variable.unaliased)
            }
            _ => !self.is_hidden(func, one) && !self.is_hidden(func, other),
        }
    }

    /// An access cannot lie in an object that is smaller than it.
    fn fits(&self, func: &Function, access: &Place, object: &Object) -> bool {
        let extent = match object {
            Object::Local(local) if access.tag.is_some() => extent(func, self.symbols, &Root::Value(*local)),
            Object::Global(root) if access.tag.is_some() => extent(func, self.symbols, root),
            _ => None,
        };
        extent.zip(access.size).is_none_or(|(extent, size)| !extent.complete || size <= extent.size)
    }

    /// Whether `object` can be reached only through addresses computed from it.
    fn is_hidden(&self, func: &Function, object: &Object) -> bool {
        let &Object::Local(local) = object else { return false };
        // Any call may `longjmp` back to code that reads the object.
        if *self.returns_twice.get_or_init(|| calls_returns_twice(func, self.symbols)) {
            return false;
        }
        !*self.escapes.borrow_mut().entry(local).or_insert_with(|| {
            derived_uses(func, local).is_none_or(|uses| uses.into_iter().any(|used| captures(func, self.symbols, used)))
        })
    }
}

fn is_restrict(func: &Function, symbols: &SymbolTable, local: Value) -> bool {
    func.def_op(local).is_none() && extent(func, symbols, &Root::Value(local)).is_none()
}

/// Whether `func` calls something like `setjmp`, and so has edges that its CFG does not show.
pub(crate) fn calls_returns_twice(func: &Function, symbols: &SymbolTable) -> bool {
    let mut calls =
        (0..func.op_capacity()).map(Op::new).filter(|&op| func.opcode(op) == Opcode::Call && func.is_live(op));
    calls.any(|call| func.call_attrs(call, symbols).contains(FunctionAttrs::RETURNS_TWICE))
}

/// Whether `size` bytes at `distance` overlap `other_size` bytes at zero, if that can be told.
fn overlap_at(distance: &Address, size: u64, other_size: u64) -> Option<bool> {
    let (offset, size, other_size) = (i128::from(distance.offset), i128::from(size), i128::from(other_size));
    if distance.terms.is_empty() {
        return Some(-size < offset && offset < other_size);
    }
    // Of a sum that may wrap, only the residues modulo powers of two are known.
    let period = distance.terms.iter().fold(0, |period, term| gcd(period, term.scale.unsigned_abs()));
    let period = i128::from(if distance.exact { period } else { 1 << period.trailing_zeros() });
    let residue = offset.rem_euclid(period);
    let interleaved = residue >= other_size && residue + size <= period;
    let unsigned = |sign| distance.exact && distance.terms.iter().all(|t| !t.signed && t.scale.signum() == sign);
    (interleaved || (unsigned(1) && offset >= other_size) || (unsigned(-1) && offset <= -size)).then_some(false)
}

fn gcd(mut first: u64, mut second: u64) -> u64 {
    while second != 0 {
        (first, second) = (second, first % second);
    }
    first
}
