//! Tests of selection, allocation and emission, on small functions.

mod control;
mod listings;
mod operations;

use hopt_codegen_x86::{Jit, Options, host_level};
use hopt_ir::{Level, Module, Target};

fn parse(text: &str) -> Module {
    hopt_ir::text::parse("test.hir", text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn options(level: Level) -> Options {
    let mut options = Options::new(Target::new(level));
    options.check_allocation = true;
    options
}

/// `module` loaded once for each level that this machine runs.
fn load(module: &Module) -> impl Iterator<Item = (Level, Jit)> {
    let levels = Level::ALL.iter().copied().filter(|&level| level <= host_level());
    levels.map(|level| (level, Jit::new(module, &options(level)).unwrap_or_else(|error| panic!("{error}"))))
}

/// Calls the function `name`, which takes one address and returns an `i64`, on `data`.
fn call<T>(jit: &Jit, name: &str, data: &mut T) -> i64 {
    let address = jit.address(name).expect("the module defines the function");
    // SAFETY: every function that the tests call has this signature, and stays within `data`.
    unsafe { std::mem::transmute::<*mut u8, extern "C" fn(*mut T) -> i64>(address)(data) }
}
