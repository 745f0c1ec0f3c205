//! Arrays, and addresses within them.

use super::kernel::{CALLS, Index, Input, Kernel, Spans};
use hopt_ir::{Access, AliasTag, Flags, Opcode, ParamAttrs, TagStep, Type, Value};

/// How far from zero a subscript may be.
const SUBSCRIPT_LIMIT: i64 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Parameter,
    Global,
    Stack,
}

/// A pointer, and the elements around it that the kernel may touch.
#[derive(Clone, Debug)]
pub(super) struct Array {
    /// For a global or a stack slot, a placeholder until the layout is known.
    pub(super) base: Value,
    pub(super) ty: Type,
    pub(super) home: Home,
    pub(super) attrs: ParamAttrs,
    /// Arrays with the same number lie in one object, and may overlap.
    pub(super) object: usize,
    /// For each call, the first and last element.
    pub(super) touched: [Option<(i64, i64)>; CALLS],
    pub(super) is_written: bool,
}

impl Array {
    pub(super) fn stride(&self) -> i64 {
        self.ty.natural_align().into()
    }
}

/// A pointer that an enclosing loop moves through an array.
#[derive(Clone, Copy, Debug)]
pub(super) struct Walker {
    pub(super) array: usize,
    pub(super) pointer: Value,
    pub(super) spans: Spans,
}

/// One element of an array, from which its neighbours can be reached.
#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub(super) array: usize,
    pointer: Value,
    /// The subscript that is still to be added to `pointer`.
    subscript: Option<Value>,
    spans: Spans,
}

impl Element {
    /// The one at `subscript` from `pointer`, which together lie within `spans` of the array's base.
    pub(super) fn new(array: usize, pointer: Value, subscript: Value, spans: Spans) -> Self {
        Self { array, pointer, subscript: Some(subscript), spans }
    }
}

impl Kernel {
    pub(super) fn declare_arrays(&mut self) {
        let usual = self.element_type();
        let restricted = self.dice.pick(&[0, 0, 30, 100, 100]);
        for number in 0..self.dice.between(2, 4) as usize {
            let ty = if self.dice.percent(65) { usual } else { self.element_type() };
            let home = self.dice.weighted(&[(12, Home::Parameter), (2, Home::Global), (1, Home::Stack)]);
            let is_restricted = home == Home::Parameter && self.dice.percent(restricted);
            let attrs = if is_restricted { ParamAttrs::NO_ALIAS } else { ParamAttrs::NONE };
            let is_plain = |ty| [Type::I8, Type::I16, Type::I32, Type::I64].contains(&ty);
            let may_overlap = |other: &&Array| {
                (other.ty == ty || !self.style.tagged && is_plain(ty) && is_plain(other.ty))
                    && (other.attrs | attrs) == ParamAttrs::NONE
                    && (home == Home::Parameter && other.home != Home::Stack)
            };
            let partners: Vec<usize> = self.arrays.iter().filter(may_overlap).map(|other| other.object).collect();
            let object = self.dice.pick_any(partners).filter(|_| self.dice.percent(65)).unwrap_or(number);
            let base = match home {
                Home::Parameter => self.input(Type::PTR, Input::Array(number)),
                _ => self.func.placeholder(Type::PTR),
            };
            self.arrays.push(Array { base, ty, home, attrs, object, touched: [None; CALLS], is_written: false });
        }
    }

    fn element_type(&mut self) -> Type {
        if self.dice.percent(20) {
            self.float_type()
        } else {
            Some(self.int_type()).filter(|ty| ty.bits() % 8 == 0).unwrap_or(Type::I32)
        }
    }

    pub(super) fn any_array(&mut self) -> usize {
        self.dice.below(self.arrays.len())
    }

    /// An array whose element type `accepts`; the one that a pointer walks through is the likeliest.
    pub(super) fn array_where(&mut self, accepts: impl Fn(Type) -> bool) -> Option<usize> {
        let walked = self.scope.walkers.last().map(|walker| [walker.array; 3]).into_iter().flatten();
        self.dice.pick_any((0..self.arrays.len()).chain(walked).filter(|&array| accepts(self.arrays[array].ty)))
    }

    /// `pointer` moved by `index` elements of `array`.
    pub(super) fn advance(&mut self, array: usize, pointer: Value, index: Value) -> Value {
        let stride = self.arrays[array].stride();
        let moved = self.at().ptradd(pointer, index, stride);
        self.promise(moved)
    }

    /// An element that the innermost loop does not move, if `invariant`; else most likely one that it does.
    pub(super) fn element(&mut self, array: usize, invariant: bool) -> Element {
        let walker = self.scope.walkers.iter().rfind(|walker| walker.array == array).copied();
        if let Some(Walker { pointer, spans, .. }) = walker.filter(|_| !invariant && self.dice.percent(85)) {
            return Element { array, pointer, subscript: None, spans };
        }
        let mut indexes = self.scope.indexes.clone();
        if invariant {
            indexes.pop();
        }
        let ty = self.dice.pick(&[Type::I32, Type::I64, Type::I64]);
        let irregular = !invariant && self.dice.percent(if self.style.tame { 3 } else { 12 });
        let (subscript, spans) = match self.affine(&indexes, ty) {
            Some((subscript, spans)) if !irregular && spans.is_within(SUBSCRIPT_LIMIT) => (Some(subscript), spans),
            _ if irregular => {
                let (mask, data) = (self.dice.pick(&[3, 7, 15]), self.integer(ty, 0));
                (Some(self.at().binary_int(Opcode::And, data, mask)), Spans([(0, mask); CALLS]))
            }
            _ => (None, Spans::exactly([0; CALLS])),
        };
        Element { array, pointer: self.arrays[array].base, subscript, spans }
    }

    /// The first element of the record that the innermost loop is at, where each record has `fields` elements.
    pub(super) fn record(&mut self, array: usize, fields: i64) -> Option<Element> {
        let (subscript, spans) = self.multiple(*self.scope.indexes.last()?, Type::I64, [fields; CALLS], false);
        spans.is_within(SUBSCRIPT_LIMIT).then(|| Element::new(array, self.arrays[array].base, subscript, spans))
    }

    /// A sum of multiples of the last one or two of `indexes`, either of which may be the one with unit stride.
    fn affine(&mut self, indexes: &[Index], ty: Type) -> Option<(Value, Spans)> {
        let (&inner, others) = indexes.split_last()?;
        let outer = others.last().copied().filter(|_| self.dice.percent(65));
        let (column, row) = match outer {
            Some(outer) if self.dice.percent(25) => (outer, Some(inner)),
            _ => (inner, outer),
        };
        let (mut sum, mut spans) = match self.dice.below(if self.style.tame { 14 } else { 7 }) {
            0 => {
                let factor = self.dice.pick(&[-1, -1, 2, 2, 3, 4, -2, 0]);
                self.multiple(column, ty, [factor; CALLS], false)
            }
            1 => {
                let factors = self.per_call(|dice| dice.pick(&[1, 1, 1, 1, 1, 0, -1, 2, 3]));
                self.multiple(column, ty, factors, true)
            }
            _ => self.multiple(column, ty, [1; CALLS], false),
        };
        if let Some(row) = row {
            let lengths = column.spans.0.map(|(low, high)| high - low + 1);
            let (term, term_spans) = match self.dice.below(4) {
                0 => self.multiple(row, ty, [1; CALLS], false),
                1 => self.multiple(row, ty, [lengths.into_iter().fold(1, i64::max); CALLS], false),
                _ => self.multiple(row, ty, lengths, true),
            };
            (sum, spans) = (self.binary(Opcode::Add, term, sum), spans.plus(term_spans));
        } else if self.dice.percent(12) {
            let offsets = self.per_call(|dice| dice.between(-4, 9));
            let offset = self.number(ty, offsets.map(i128::from));
            (sum, spans) = (self.binary(Opcode::Add, sum, offset), spans.plus(Spans::exactly(offsets)));
        }
        Some((sum, spans))
    }

    fn multiple(&mut self, index: Index, ty: Type, factors: [i64; CALLS], is_symbolic: bool) -> (Value, Spans) {
        let value = self.resize(index.value, ty, index.signed);
        let product = if is_symbolic {
            let factor = self.number(ty, factors.map(i128::from));
            self.binary(Opcode::Mul, value, factor)
        } else if factors[0] == 1 {
            value
        } else {
            self.binary_int(Opcode::Mul, value, factors[0])
        };
        (product, index.spans.times(factors))
    }

    /// The address of `count` elements that start `offset` after `element`. The array grows to hold them.
    pub(super) fn address(&mut self, element: Element, offset: i64, count: i64, write: bool) -> Value {
        let array = &mut self.arrays[element.array];
        array.is_written |= write;
        for call in (0..CALLS).filter(|&call| self.scope.reached[call]) {
            let (low, high) = (element.spans.0[call].0 + offset, element.spans.0[call].1 + offset + count - 1);
            let (old_low, old_high) = array.touched[call].unwrap_or((low, high));
            array.touched[call] = Some((low.min(old_low), high.max(old_high)));
        }
        let (mut pointer, mut offset) = (element.pointer, offset);
        if let Some(mut subscript) = element.subscript {
            if offset != 0 && self.dice.percent(70) {
                subscript = self.binary_int(Opcode::Add, subscript, std::mem::take(&mut offset));
            }
            let subscript = self.resize(subscript, Type::I64, true);
            pointer = self.advance(element.array, pointer, subscript);
        }
        let rest = self.func.int(Type::I64, offset);
        if offset == 0 { pointer } else { self.advance(element.array, pointer, rest) }
    }

    pub(super) fn access(&self, array: usize) -> Access {
        let ty = self.arrays[array].ty;
        let mut access = Access::aligned(ty.natural_align());
        if self.style.tagged && ty != Type::I8 {
            access.tag = AliasTag::new(vec![TagStep { name: ty.to_string().into(), offset: 0 }]);
        }
        access
    }

    pub(super) fn load(&mut self, element: Element, offset: i64) -> Value {
        let (ty, access) = (self.arrays[element.array].ty, self.access(element.array));
        let address = self.address(element, offset, 1, false);
        let value = self.at().load(ty, address, access);
        if !self.style.tame && self.dice.percent(2) { self.at().flagged(value, Flags::VOLATILE) } else { value }
    }

    pub(super) fn store(&mut self, value: Value, element: Element, offset: i64) {
        let (address, access) = (self.address(element, offset, 1, true), self.access(element.array));
        let store = self.at().store(value, address, access);
        if !self.style.tame && self.dice.percent(2) {
            self.func.set_flags(store, Flags::VOLATILE);
        }
    }

    /// Zero, or the distance to a neighbour.
    pub(super) fn offset(&mut self) -> i64 {
        self.dice.pick(&[0, 0, 0, 0, 0, 0, 1, -1, 2, -3])
    }

    pub(super) fn load_from(&mut self, array: usize) -> Value {
        let invariant = self.dice.percent(20);
        let (element, offset) = (self.element(array, invariant), self.offset());
        self.load(element, offset)
    }
}
