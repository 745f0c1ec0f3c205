//! Generates well-defined programs that are mostly loops.
//!
//! proptest draws a [`Recipe`]: trees of statements, each with a seed for its details. Shrinking
//! deletes statements, and leaves the others much as they were.
//!
//! A program is a few *kernels* that `@main` calls with different arguments, and then writes all
//! its variables to standard output. Three things keep it defined:
//!
//! - the generator knows the arguments of each call, so it simulates each loop's counter, and knows
//!   the range of each subscript. The arrays are made last, exactly as large as the accesses need;
//! - flags such as `nsw` are set at random, and a trial run removes those that do not hold;
//! - nothing depends on an address, on a NaN's bits or on the order of a sum that may be regrouped.

mod arrays;
mod branches;
mod counter;
mod dice;
mod expression;
mod kernel;
mod layout;
mod leaves;
mod loops;
mod nests;
mod program;
mod promises;
mod records;
mod tangles;
mod vectors;

pub(crate) use dice::Dice;

use hopt_ir::Module;
use proptest::collection::vec;
use proptest::prelude::*;

/// The outline of a program.
#[derive(Clone, Debug)]
pub struct Recipe {
    kernels: Vec<Statement>,
}

#[derive(Clone, Debug)]
struct Statement {
    form: Form,
    seed: u64,
    body: Vec<Statement>,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Leaf,
    Loop,
    Branch,
    Nest,
}

impl Recipe {
    /// Draws recipes, of which `nests` in a hundred are affine nests.
    pub fn strategy(nests: u32) -> impl Strategy<Value = Self> {
        let leaf = || compound(Form::Leaf, Just(Vec::new()));
        let nested = |inner: BoxedStrategy<Statement>, loops: u32| {
            let body = |most| vec(inner.clone(), 1..=most);
            prop_oneof![
                12 => leaf(),
                3 => compound(Form::Branch, body(2)),
                loops => compound(Form::Loop, body(2)),
            ]
            .boxed()
        };
        let inner = nested(nested(nested(leaf(), 2), 3), 5);
        let top = prop_oneof![
            1 => inner.clone(),
            4 => compound(Form::Loop, vec(leaf(), 1..=1)),
            2 => compound(Form::Loop, vec(compound(Form::Branch, vec(leaf(), 1..=2)), 1..=1)),
            2 => compound(Form::Loop, vec(compound(Form::Loop, vec(leaf(), 1..=1)), 1..=1)),
            2 => compound(Form::Loop, vec(inner.clone(), 1..=1)),
            4 => compound(Form::Loop, vec(inner.clone(), 1..=3)),
            2 => compound(Form::Loop, vec(compound(Form::Loop, vec(inner, 1..=2)), 1..=1)),
        ];
        let kernel = compound(Form::Leaf, vec(top, 1..=2));
        let general = prop_oneof![4 => vec(kernel.clone(), 1..=1), 1 => vec(kernel, 1..=2)];
        let nest = || compound(Form::Nest, Just(Vec::new()));
        let affine = vec(compound(Form::Leaf, prop_oneof![6 => vec(nest(), 1..=1), 1 => vec(nest(), 1..=2)]), 1..=1);
        prop_oneof![100 - nests => general, nests => affine].prop_map(|kernels| Self { kernels })
    }

    /// The program. An error is a fault of the generator or the interpreter.
    pub fn build(&self) -> Result<Module, String> {
        // Few programs leave a NaN in memory, so other details soon give one that does not.
        for salt in 0..100 {
            let mut program = program::Program::new(&self.kernels, salt);
            if promises::keep_those_that_hold(&mut program)? {
                return Ok(program.module);
            }
        }
        Err("every variant of the program stores a NaN".into())
    }
}

fn compound(form: Form, body: impl Strategy<Value = Vec<Statement>> + 'static) -> BoxedStrategy<Statement> {
    (any::<u64>().no_shrink(), body).prop_map(move |(seed, body)| Statement { form, seed, body }).boxed()
}
