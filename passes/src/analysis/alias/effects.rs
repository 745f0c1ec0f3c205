//! What an operation may do to a location.

use super::{Address, Aliases, Location, Place, argument_attrs};
use hopt_ir::{Effects, Function, FunctionAttrs, Op, Opcode, ParamAttrs, Value};
use smallvec::SmallVec;

const MEMORY: Effects = Effects::READS.with(Effects::WRITES);

/// The memory that one operation may read and write.
#[derive(Clone, Debug, Default)]
pub(crate) struct Footprint {
    /// What it does through its operands. The destination of a store or copy comes first.
    pub(crate) places: SmallVec<[(Place, Effects); 1]>,
    /// What it does to whatever other code can reach.
    pub(crate) shared: Effects,
    /// What it does even to objects whose address has not escaped.
    pub(crate) anywhere: Effects,
}

impl Aliases<'_> {
    /// Whether `op` may read or write `location`: a subset of `READS` and `WRITES`.
    ///
    /// An atomic access or a fence counts as both for all that other threads can reach. A volatile
    /// access affects its own bytes alone; its `PINNED` effect is what keeps it in order.
    pub(crate) fn effects_on(&self, func: &Function, op: Op, location: &Location) -> Effects {
        self.effects_in_loop(func, op, location, |_| true)
    }

    /// [`Self::effects_on`], for `op` and `location` in any two iterations of a loop.
    pub(crate) fn effects_in_loop(
        &self,
        func: &Function,
        op: Op,
        location: &Location,
        is_invariant: impl Fn(Value) -> bool,
    ) -> Effects {
        let footprint = self.footprint(func, op);
        if footprint.is_empty() {
            return Effects::NONE;
        }
        let place = self.place(func, location);
        let found = [Effects::READS, Effects::WRITES].into_iter();
        found
            .filter(|&effect| self.touches(func, &footprint, effect, &place, &is_invariant))
            .fold(Effects::NONE, Effects::with)
    }

    /// Whether an operation with this footprint may have `effect`, a read or a write, on `place`.
    pub(crate) fn touches(
        &self,
        func: &Function,
        footprint: &Footprint,
        effect: Effects,
        place: &Place,
        stable: &dyn Fn(Value) -> bool,
    ) -> bool {
        let through_operand =
            |(other, effects): &(Place, Effects)| effects.contains(effect) && self.overlap(func, other, place, stable);
        let reached = footprint.anywhere.contains(effect)
            || (footprint.shared.contains(effect) && !place.objects.iter().all(|object| self.is_hidden(func, object)))
            || footprint.places.iter().any(through_operand);
        reached && !(effect == Effects::WRITES && self.is_constant(place))
    }

    pub(crate) fn footprint(&self, func: &Function, op: Op) -> Footprint {
        let effects = func.effects(op, self.symbols) & MEMORY;
        let mut footprint = Footprint::default();
        if effects == Effects::NONE {
            return footprint;
        }
        let mut add = |Location { pointer, size, tag }, effects| {
            footprint.places.push((self.place_at(func, Address::new(func, self.symbols, pointer), size, tag), effects));
        };
        let whole = |index| Location::new(func.operand(op, index), None);
        let range =
            |index| Location { size: func.as_bits(func.operand(op, 2)).map(|size| size as u64), ..whole(index) };
        match func.opcode(op) {
            Opcode::Load | Opcode::Store => {
                add(Location::of(func, op).expect("it is a load or store"), effects);
                footprint.shared = if effects == MEMORY { MEMORY } else { Effects::NONE };
            }
            opcode @ (Opcode::MaskedLoad | Opcode::MaskedStore) => {
                let tag = func.access(op).and_then(|access| access.tag.clone());
                add(Location { tag, ..whole(usize::from(opcode == Opcode::MaskedStore)) }, effects);
            }
            Opcode::MemSet => add(range(0), Effects::WRITES),
            Opcode::MemCpy | Opcode::MemMove => {
                add(range(0), Effects::WRITES);
                add(range(1), Effects::READS);
            }
            Opcode::VaStart | Opcode::LifetimeStart | Opcode::LifetimeEnd => add(whole(0), Effects::WRITES),
            Opcode::AtomicRmw | Opcode::CmpXchg => {
                add(whole(0), MEMORY);
                footprint.shared = MEMORY;
            }
            Opcode::Call => return self.call_footprint(func, op, effects),
            // Their pointer operands have escaped.
            Opcode::Fence | Opcode::Asm | Opcode::Dialect => footprint.shared = effects,
            _ => footprint.anywhere = effects,
        }
        footprint
    }

    fn call_footprint(&self, func: &Function, call: Op, effects: Effects) -> Footprint {
        let attrs = func.call_attrs(call, self.symbols);
        let mut footprint = Footprint::default();
        if attrs.contains(FunctionAttrs::RETURNS_TWICE) {
            footprint.anywhere = MEMORY;
        } else if !attrs.contains(FunctionAttrs::ARGUMENT_MEMORY) {
            footprint.shared = effects;
        }
        for (index, &argument) in func.operands(call)[1..].iter().enumerate() {
            if func.ty(argument).is_ptr() {
                let read_only = argument_attrs(func, self.symbols, call, index).contains(ParamAttrs::READ_ONLY);
                let effects = if read_only { effects.without(Effects::WRITES) } else { effects };
                footprint.places.push((self.place(func, &Location::new(argument, None)), effects));
            }
        }
        // A fresh object is not the one that the same call gave before.
        if super::is_allocation(func, self.symbols, call) && func.results(call).len() == 1 {
            footprint.places.push((self.place(func, &Location::new(func.result(call), None)), Effects::WRITES));
        }
        footprint
    }
}

impl Footprint {
    pub(crate) fn is_empty(&self) -> bool {
        self.places.is_empty() && self.shared | self.anywhere == Effects::NONE
    }
}
