//! The ragged tables that the kernels run on.

/// Too many for a branch predictor to learn their lengths.
pub const ROWS: usize = 100_000;
/// Every cell is below this, so that it can serve as a subscript.
const CELL_BOUND: i32 = 4096;

/// How long the rows are.
#[derive(Clone, Copy)]
pub enum Shape {
    /// 1 to 8 cells, and 500 in one row of 200.
    Skewed,
    /// 1 to 4 cells.
    Tiny,
    /// Always 3 cells.
    Three,
}

impl Shape {
    pub const ALL: [(&str, Self); 3] =
        [("1-8, some 500", Self::Skewed), ("1-4", Self::Tiny), ("always 3", Self::Three)];
}

/// The bounds of the rows, two inputs and an output. The last three can be subscripted by a cell or by a row.
#[derive(Clone, PartialEq)]
pub struct Table([Vec<i32>; 4]);

impl Table {
    pub fn new(shape: Shape, seed: u64) -> Self {
        let mut state = seed;
        let mut below = |bound: i32| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (((state >> 32) * bound as u64) >> 32) as i32
        };
        let mut first = vec![0];
        for row in 0..ROWS {
            let length = match shape {
                Shape::Skewed if below(200) == 0 => 500,
                Shape::Skewed => 1 + below(8),
                Shape::Tiny => 1 + below(4),
                Shape::Three => 3,
            };
            first.push(first[row] + length);
        }
        let [left, right, output] = [(); 3].map(|()| (0..first[ROWS]).map(|_| below(CELL_BOUND)).collect());
        Self([first, left, right, output])
    }

    pub fn arrays(&mut self) -> [&mut [i32]; 4] {
        self.0.each_mut().map(Vec::as_mut_slice)
    }
}
