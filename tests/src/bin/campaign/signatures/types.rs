//! Random C types, each with one value.

use proptest::prelude::Rng;
use proptest::test_runner::TestRng;
use std::fmt::Write;

/// Integers and their bits. The first four are promoted when passed to `...`.
const INTEGERS: [(&str, u32); 10] = [
    ("_Bool", 1),
    ("signed char", 8),
    ("unsigned char", 8),
    ("short", 16),
    ("int", 32),
    ("unsigned", 32),
    ("long", 64),
    ("unsigned long", 64),
    ("__int128", 128),
    ("unsigned __int128", 128),
];
const FLOATS: [&str; 6] = ["float", "float", "double", "double", "long double", "__float128"];
const LANES: [(&str, u32); 6] =
    [("signed char", 1), ("short", 2), ("int", 4), ("long", 8), ("float", 4), ("double", 8)];

/// A type, and the scalars that make up its value.
pub(super) struct Sample {
    pub(super) ty: String,
    /// What follows the variable's name to reach each scalar, what precedes it, and the scalar's value.
    pub(super) leaves: Vec<Leaf>,
}

pub(super) struct Leaf {
    prefix: &'static str,
    path: String,
    pub(super) value: String,
}

impl Leaf {
    /// The scalar as part of `variable`.
    pub(super) fn of(&self, variable: &str) -> String {
        format!("{}{variable}{}", self.prefix, self.path)
    }

    fn new(prefix: &'static str, path: String, value: String) -> Self {
        Self { prefix, path, value }
    }

    fn inside(self, step: &str) -> Self {
        Self { path: format!("{step}{}", self.path), ..self }
    }
}

pub(super) struct Types {
    pub(super) random: TestRng,
    /// What makes its names differ from those of other signatures.
    pub(super) id: u64,
    pub(super) widest_vector: u32,
    pub(super) definitions: String,
}

impl Types {
    pub(super) fn below(&mut self, limit: u32) -> u32 {
        self.random.next_u32() % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// Any type. `bias` is tried more often than the other kinds, so that one class of registers runs out.
    pub(super) fn sample(&mut self, bias: u32, variadic: bool) -> Sample {
        let kind = if self.below(2) == 0 { bias } else { self.below(10) };
        let sample = self.of_kind(kind, 2);
        let is_promoted = sample.ty == "float" || INTEGERS[..4].iter().any(|integer| integer.0 == sample.ty);
        if variadic && is_promoted { self.sample(bias, variadic) } else { sample }
    }

    fn of_kind(&mut self, kind: u32, depth: u32) -> Sample {
        let scalar = |ty: &str, value| Sample { ty: ty.into(), leaves: vec![Leaf::new("", String::new(), value)] };
        match kind {
            0 | 1 => {
                let (ty, bits) = self.pick(&INTEGERS);
                scalar(ty, self.integer(ty, bits))
            }
            2 | 3 => scalar(self.pick(&FLOATS), self.number()),
            4 if self.below(3) == 0 => scalar("void *", self.integer("void *", 64)),
            4 => {
                let leaves =
                    ["__real__ ", "__imag__ "].map(|part| Leaf::new(part, String::new(), self.number())).into();
                Sample { ty: format!("_Complex {}", self.pick(&FLOATS[..5])), leaves }
            }
            5 => {
                let (lane, size) = self.pick(&LANES);
                let bytes = self.pick(&[4, 8, 16, 16, self.widest_vector]).max(2 * size);
                let leaves = (0..bytes / size)
                    .map(|at| Leaf::new("", format!("[{at}]"), format!("{}", self.below(250) as i32 - 125)));
                Sample {
                    leaves: leaves.collect(),
                    ty: self.define(&format!("{lane} __attribute__((vector_size({bytes})))")),
                }
            }
            _ => self.aggregate(depth),
        }
    }

    fn integer(&mut self, ty: &str, bits: u32) -> String {
        let (low, high) = (self.random.next_u64(), self.random.next_u64());
        match bits {
            1 => (low & 1).to_string(),
            ..=64 => format!("({ty}){low:#x}"),
            _ => format!("({ty})((unsigned __int128){high:#x} << 64 | {low:#x})"),
        }
    }

    /// One that every format holds exactly.
    fn number(&mut self) -> String {
        format!("{}.25", self.below(200_000) as i32 - 100_000)
    }

    fn define(&mut self, text: &str) -> String {
        let name = format!("t{}_{}", self.id, self.definitions.len());
        writeln!(self.definitions, "typedef {text} {name};").expect("strings grow");
        name
    }

    fn aggregate(&mut self, depth: u32) -> Sample {
        let (is_union, count) = (self.below(5) == 0, self.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 6]));
        let (mut members, mut leaves) = (String::new(), Vec::new());
        for index in 0..count {
            let (declaration, own) = self.member(&format!("m{index}"), depth);
            members += &format!("{declaration}; ");
            if !is_union {
                leaves.extend(own);
            } else if self.below(index + 1) == 0 {
                leaves = own;
            }
        }
        let attribute = match self.below(16) {
            0 | 1 => "__attribute__((packed)) ".into(),
            2 => format!("__attribute__((aligned({}))) ", self.pick(&[16, 16, 32, 64])),
            _ => String::new(),
        };
        Sample {
            ty: self.define(&format!("{} {attribute}{{ {members}}}", if is_union { "union" } else { "struct" })),
            leaves,
        }
    }

    fn member(&mut self, name: &str, depth: u32) -> (String, Vec<Leaf>) {
        if self.below(8) == 0 {
            let (ty, bits) = self.pick(&[("unsigned char", 8), ("unsigned", 32), ("unsigned long", 64)]);
            let width = 1 + self.below(bits);
            let value = format!("{:#x}", self.random.next_u64() >> (64 - width));
            return (format!("{ty} {name} : {width}"), vec![Leaf::new("", format!(".{name}"), value)]);
        }
        let kind = self.pick(&[0, 0, 0, 2, 2, 2, 2, 4, 5, if depth == 0 { 2 } else { 6 }]);
        let Sample { ty, leaves } = self.of_kind(kind, depth.saturating_sub(1));
        if self.below(6) != 0 {
            return (format!("{ty} {name}"), leaves.into_iter().map(|leaf| leaf.inside(&format!(".{name}"))).collect());
        }
        // The elements take turns with the values, so that neighbours differ.
        let length = 1 + self.below(4) as usize;
        let elements = (0..length).flat_map(|at| leaves.iter().map(move |leaf| (at, leaf)));
        let elements = elements.map(|(at, leaf)| {
            let value = if at % 2 == 0 { leaf.value.clone() } else { "0".into() };
            Leaf::new(leaf.prefix, leaf.path.clone(), value).inside(&format!(".{name}[{at}]"))
        });
        (format!("{ty} {name}[{length}]"), elements.collect())
    }
}
