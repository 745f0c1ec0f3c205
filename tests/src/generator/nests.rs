//! Affine nests as C programs have them, and near misses that no nest transform may touch unguarded.
//!
//! Each shape suits some transforms. What spoils it is drawn separately: neighbours in every direction
//! (crossed dependences), rows that spill into the next, triangular bounds, empty ranges, a result that
//! the next loop needs, and any other statement. Whether the arrays overlap is the kernel's choice.

use super::arrays::Element;
use super::counter::{Counter, Reading, Source, Test};
use super::kernel::{CALLS, Index, Kernel, Spans};
use hopt_ir::{IntPredicate, Opcode, Type, Value};

/// A number of rows or columns.
#[derive(Clone, Copy)]
struct Extent {
    values: [i64; CALLS],
    is_symbolic: bool,
}

impl Extent {
    fn source(self, more: i64) -> Source {
        let values = self.values.map(|value| i128::from(value + more));
        if self.is_symbolic { Source::Argument(values) } else { Source::Constant(values[0]) }
    }
}

/// What the loops and subscripts of one nest have in common.
#[derive(Clone, Copy)]
struct Grid {
    /// That of the counters.
    ty: Type,
    test: Test,
    extents: [Extent; 3],
    /// The distance between rows.
    pitch: Extent,
    /// Whether a row has an address of its own, as in `a[i][j]`, or a subscript is `i * n + j`.
    has_rows: bool,
    /// The chance that a subscript is that of a neighbour.
    neighbours: usize,
}

/// The subscripts of an element: its row if it has one, and its column.
type Place = (Option<Index>, Index);

impl Kernel {
    pub(super) fn nest(&mut self) {
        type Shape = fn(&mut Kernel, Grid);
        let shapes: [(usize, (Shape, i64)); 7] = [
            (5, (Self::sweeps, 40)),
            (4, (Self::mixed_loop, 40)),
            (2, (Self::repeated_sweeps, 12)),
            (2, (Self::plane_sweeps, 10)),
            (6, (Self::plane, 12)),
            (2, (Self::solid, 6)),
            (5, (Self::product, 9)),
        ];
        let (shape, longest) = self.dice.weighted(&shapes);
        let grid = self.grid(longest);
        self.scoped(|this| {
            this.scope.in_nest = true;
            shape(this, grid);
        });
    }

    fn grid(&mut self, longest: i64) -> Grid {
        let (is_symbolic, is_square) = (self.dice.percent(80), self.dice.percent(45));
        let mut extents = [(); 3].map(|()| {
            let values = self.per_call(|dice| {
                let shortest = if dice.percent(25) { -1 } else { 3 };
                dice.between(shortest, longest)
            });
            Extent { values: if is_symbolic { values } else { [values[0].max(2); CALLS] }, is_symbolic }
        });
        if is_square {
            extents = [extents[0]; 3];
        }
        let slack = self.dice.weighted(&[(6, 0), (3, 4), (1, -1), (1, -3)]);
        let widest = |call: usize| extents.iter().map(|extent| extent.values[call]).fold(0, i64::max) + slack;
        let pitch = if is_square && slack == 0 {
            extents[0]
        } else if is_symbolic && self.dice.percent(75) {
            Extent { values: std::array::from_fn(widest), is_symbolic }
        } else {
            Extent { values: [(0..CALLS).map(widest).fold(1, i64::max); CALLS], is_symbolic: false }
        };
        Grid {
            ty: self.dice.pick(&[Type::I32, Type::I32, Type::I64]),
            test: self.dice.pick(&[Test::Top, Test::Top, Test::Guarded]),
            extents,
            pitch,
            has_rows: self.dice.percent(40),
            neighbours: self.dice.pick(&[0, 0, 15, 50]),
        }
    }

    /// A loop over one dimension, mostly from zero and upward. It is `irregular` percent likely to differ from that.
    fn along(&mut self, grid: Grid, dimension: usize, irregular: usize, mut body: impl FnMut(&mut Self, Index)) {
        let (extent, outer) = (grid.extents[dimension], self.scope.indexes.last().copied());
        let (mut start, mut bound) = (Source::Constant(0), extent.source(0));
        let (mut step, mut predicate) = (1, IntPredicate::Slt);
        match (self.dice.percent(irregular).then(|| self.dice.below(10)), outer) {
            (None, _) => {}
            (Some(0 | 1), Some(outer)) => bound = Source::Outer(outer),
            (Some(2), Some(outer)) => (bound, predicate) = (Source::Outer(outer), IntPredicate::Sle),
            (Some(3 | 4), Some(outer)) => start = Source::Outer(outer),
            (Some(5), _) => (start, bound, step, predicate) = (bound, start, -1, IntPredicate::Sgt),
            (Some(6), _) => step = 2,
            (Some(7), _) => bound = extent.source(self.dice.between(-2, 2)),
            (Some(8), _) => predicate = IntPredicate::Sle,
            (Some(_), _) => start = Source::Constant(self.dice.between(1, 2).into()),
        }
        let (ty, test, step) = (grid.ty, grid.test, Source::Constant(step));
        let counter = Counter { ty, start, bound, step, predicate, test, reading: Reading::Signed };
        self.loop_with(&counter, &mut |this| {
            let index = *this.scope.indexes.last().expect("the counter is small");
            body(this, index);
        });
    }

    fn cell(&mut self, grid: Grid, array: usize, (row, column): Place) -> Element {
        let mut neighbour = |index: Index| {
            let distance = if self.dice.percent(grid.neighbours) { self.dice.pick(&[1, -1, 1, -1, 2, -2]) } else { 0 };
            let value = if distance == 0 { index.value } else { self.binary_int(Opcode::Add, index.value, distance) };
            (value, index.spans.plus(Spans::exactly([distance; CALLS])))
        };
        let (row, (column, spans)) = (row.map(&mut neighbour), neighbour(column));
        let base = self.arrays[array].base;
        let Some((row, row_spans)) = row else { return Element::new(array, base, column, spans) };
        let spans = spans.plus(row_spans.times(grid.pitch.values));
        let pitch = self.source(grid.pitch.source(0), grid.ty);
        if grid.has_rows {
            let [row, pitch] = [row, pitch].map(|factor| self.resize(factor, Type::I64, true));
            let first = self.binary(Opcode::Mul, row, pitch);
            Element::new(array, self.advance(array, base, first), column, spans)
        } else {
            let first = self.binary(Opcode::Mul, row, pitch);
            Element::new(array, base, self.binary(Opcode::Add, first, column), spans)
        }
    }

    /// An element of `array` as a `ty`.
    fn fetch_cell(&mut self, grid: Grid, array: usize, place: Place, ty: Type) -> Value {
        let cell = self.cell(grid, array, place);
        let value = self.load(cell, 0);
        self.convert(value, ty)
    }

    /// A function of one to three elements at `places`, which avoid the array `written` more often than not.
    fn formula(&mut self, grid: Grid, places: &[Place], ty: Type, written: Option<usize>) -> Value {
        let column = self.dice.pick(places).1.value;
        let mut value = self.dice.percent(30).then(|| self.convert(column, ty));
        for _ in 0..self.dice.between(1, 3) {
            let (array, place) = (self.any_array(), self.dice.pick(places));
            let array = if Some(array) == written { self.any_array() } else { array };
            let term = self.fetch_cell(grid, array, place, ty);
            value = Some(value.map_or(term, |value| self.combine(value, term)));
        }
        value.expect("there is a term")
    }

    /// One statement that mostly writes at the first of `places`, and reads at any.
    fn assignment(&mut self, grid: Grid, places: &[Place]) {
        let (array, place) = (self.any_array(), if self.dice.percent(85) { places[0] } else { self.dice.pick(places) });
        let ty = self.arrays[array].ty;
        let value = match self.dice.below(24) {
            0 => return self.leaf(),
            1..=3 => return self.total(grid, places),
            4 | 5 => self.func.zero(ty),
            6 | 7 => {
                let from = self.any_array();
                self.fetch_cell(grid, from, place, ty)
            }
            8 | 9 => {
                let (old, zero) = (self.formula(grid, places, Type::I32, None), self.func.zero(Type::I32));
                let is_wanted = self.compare(IntPredicate::Sgt, old, zero);
                return self.only_if(is_wanted, |this| this.assignment(grid, places));
            }
            _ => self.formula(grid, places, ty, Some(array)),
        };
        let cell = self.cell(grid, array, place);
        let offset = self.dice.weighted(&[(5, None), (4, Some(0)), (1, Some(-1))]);
        let old = offset.filter(|_| self.func.as_constant(value).is_none()).map(|offset| self.load(cell, offset));
        let value = old.map_or(value, |old| self.combine(old, value));
        self.store(value, cell, 0);
    }

    /// Adds to one of the kernel's variables. A sum of floats has no flags, so it must keep its order.
    fn total(&mut self, grid: Grid, places: &[Place]) {
        let number = self.dice.pick(&self.scope.writable);
        let (ty, reduction) = (self.variables[number].ty, self.variables[number].reduction);
        if ty.is_float() && reduction.is_some() {
            return;
        }
        let (term, old) = (self.formula(grid, places, ty, None), self.read(number));
        let new = match reduction {
            Some(opcode) => self.reduce_step(opcode, old, term),
            None => self.combine(old, term),
        };
        self.assign(number, new);
    }

    fn assignments(&mut self, grid: Grid, places: &[Place], most: i64) {
        (0..self.dice.between(1, most)).for_each(|_| self.assignment(grid, places));
    }

    /// Loops in a row, over about the same range.
    fn sweeps(&mut self, grid: Grid) {
        for _ in 0..self.dice.between(2, 4) {
            self.along(grid, 0, 25, |this, index| this.assignments(grid, &[(None, index)], 2));
            if self.dice.percent(8) {
                self.leaf();
            }
        }
    }

    /// One loop with several statements, some of them recurrences.
    fn mixed_loop(&mut self, grid: Grid) {
        self.along(grid, 0, 25, |this, index| {
            let recurrence = this.dice.percent(60).then(|| this.dice.below(3));
            for position in 0..3 {
                if recurrence != Some(position) {
                    this.assignment(grid, &[(None, index)]);
                    continue;
                }
                let array = this.any_array();
                let cell = this.cell(grid, array, (None, index));
                let (last, term) = (this.load(cell, -1), this.convert(index.value, this.arrays[array].ty));
                let next = this.combine(last, term);
                this.store(next, cell, 0);
            }
        });
    }

    /// Time steps around sweeps.
    fn repeated_sweeps(&mut self, grid: Grid) {
        self.along(grid, 1, 10, |this, _| {
            for _ in 0..this.dice.between(1, 2) {
                this.along(grid, 0, 15, |this, index| this.assignment(grid, &[(None, index)]));
            }
        });
    }

    /// Two nests in a row.
    fn plane_sweeps(&mut self, grid: Grid) {
        for _ in 0..2 {
            self.along(grid, 0, 15, |this, row| {
                this.along(grid, 1, 10, |this, column| this.assignment(grid, &[(Some(row), column)]));
            });
        }
    }

    /// Two loops that walk by row or by column, at times with statements between them.
    fn plane(&mut self, grid: Grid) {
        let (by_column, is_perfect) = (self.dice.percent(60), self.dice.percent(70));
        self.along(grid, 0, 15, |this, outer| {
            let beside = |this: &mut Self| {
                if !is_perfect && this.dice.percent(60) {
                    this.assignment(grid, &[(None, outer)]);
                }
            };
            beside(this);
            this.along(grid, 1, 35, |this, inner| {
                let [usual, other] = if by_column { [inner, outer] } else { [outer, inner] };
                let usual_place = (Some(usual), other);
                let odd_place = this.dice.pick(&[usual_place, (Some(other), usual), (None, inner), (None, outer)]);
                this.assignments(grid, &[usual_place, usual_place, odd_place], 2);
            });
            beside(this);
        });
    }

    /// Three loops, any two of which index each array.
    fn solid(&mut self, grid: Grid) {
        self.along(grid, 0, 10, |this, i| {
            this.along(grid, 1, 25, |this, j| {
                this.along(grid, 2, 25, |this, k| {
                    let pairs = [(i, j), (i, k), (k, j), (j, k), (k, i), (j, i)];
                    let places = [(); 3].map(|()| this.dice.pick(&pairs)).map(|(row, column)| (Some(row), column));
                    this.assignment(grid, &places);
                });
            });
        });
    }

    /// A matrix times a matrix or a vector.
    fn product(&mut self, grid: Grid) {
        let (of_matrices, transposed) = (self.dice.percent(65), self.dice.percent(30));
        self.along(grid, 0, 10, |this, i| {
            if of_matrices {
                this.along(grid, 1, 25, |this, j| {
                    let factors = |k| [(Some(i), k), if transposed { (Some(j), k) } else { (Some(k), j) }];
                    this.dot_product(grid, (Some(i), j), factors);
                });
            } else {
                this.dot_product(grid, (None, i), |k| {
                    [if transposed { (Some(i), k) } else { (Some(k), i) }, (None, k)]
                });
            }
        });
    }

    /// Sums products into `place`, in memory or in an accumulator that is set before the loop and stored after it.
    fn dot_product(&mut self, grid: Grid, place: Place, factors: impl Fn(Index) -> [Place; 2]) {
        let (result, count) = (self.any_array(), self.arrays.len());
        let sources = [(); 2].map(|()| if self.dice.percent(92) { 1 + self.dice.below(count - 1) } else { 0 });
        let (ty, cell) = (self.arrays[result].ty, self.cell(grid, result, place));
        let [add, multiply] = if ty.is_float() { [Opcode::FAdd, Opcode::FMul] } else { [Opcode::Add, Opcode::Mul] };
        let (in_memory, is_cleared, slot) = (self.dice.percent(45), self.dice.percent(70), self.values.len());
        let first = if is_cleared { self.func.zero(ty) } else { self.load(cell, 0) };
        if in_memory && is_cleared {
            self.store(first, cell, 0);
        }
        self.values.push(first);
        self.along(grid, 2, 20, |this, k| {
            let places = factors(k);
            let [left, right] =
                [0, 1].map(|side| this.fetch_cell(grid, (result + sources[side]) % count, places[side], ty));
            let term = this.binary(multiply, left, right);
            if in_memory {
                let old = this.load(cell, 0);
                let new = this.binary(add, old, term);
                this.store(new, cell, 0);
            } else {
                this.values[slot] = this.binary(add, this.values[slot], term);
            }
        });
        let sum = self.values.pop().expect("the accumulator is the last value");
        if !in_memory {
            let factor = self.dice.percent(30).then(|| self.literal(ty));
            let sum = factor.map_or(sum, |factor| self.combine(sum, factor));
            self.store(sum, cell, 0);
        }
    }
}
