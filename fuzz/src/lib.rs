//! What must hold of every module that a reader accepts.

use hopt_ir::lower::lower_regions;
use hopt_ir::{Module, text, verify};

/// Panics unless `module` verifies and prints to a fixed point, both as it is and with its regions lowered.
pub fn check(mut module: Module) {
    check_text(&module);
    if module.functions.values_mut().map(lower_regions).filter(|&changed| changed).count() > 0 {
        check_text(&module);
    }
}

fn check_text(module: &Module) {
    verify(module).unwrap_or_else(|error| panic!("the module does not verify: {error}"));
    let printed = module.to_string();
    let reread = text::parse("printed.hir", &printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    assert_eq!(printed, reread.to_string(), "printing is not a fixed point");
}
