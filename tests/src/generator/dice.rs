//! Random choices that follow from a seed.

/// The SplitMix64 generator.
#[derive(Clone, Debug)]
pub(crate) struct Dice(u64);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    /// A number from `low` to `high`, both included.
    pub(crate) fn between(&mut self, low: i64, high: i64) -> i64 {
        low + self.below((high - low + 1) as usize) as i64
    }

    pub(crate) fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of `choices`, if there are any.
    pub(crate) fn pick_any<T: Clone>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.into_iter().collect();
        (!choices.is_empty()).then(|| self.pick(&choices))
    }

    /// One of `choices`, each as likely as its weight says.
    pub(crate) fn weighted<T: Clone>(&mut self, choices: &[(usize, T)]) -> T {
        let mut roll = self.below(choices.iter().map(|choice| choice.0).sum());
        let reached = |(weight, _): &&(usize, T)| roll.checked_sub(*weight).map(|rest| roll = rest).is_none();
        choices.iter().find(reached).expect("the roll is below the total").1.clone()
    }

    /// An integer of `width` bits, likely one at which arithmetic goes wrong. Its higher bits mean nothing.
    pub(crate) fn integer(&mut self, width: u32) -> i128 {
        let near = i128::from(self.between(-2, 2));
        match self.below(10) {
            0..=3 => self.between(0, 9).into(),
            4 => near,
            5 => self.between(-130, 260).into(),
            6 => (1i128 << (width - 1)).wrapping_add(near),
            7 => (1i128 << self.below(width as usize)).wrapping_add(near / 2),
            _ => i128::from(self.bits()) << 64 | i128::from(self.bits()),
        }
    }
}
