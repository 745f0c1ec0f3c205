//! The interpreter, through its public interface.

mod arithmetic;
mod errors;
mod programs;

use hopt_ir::Module;

fn parse(text: &str) -> Module {
    hopt_ir::text::parse("test.hir", text).unwrap_or_else(|error| panic!("{error}"))
}
