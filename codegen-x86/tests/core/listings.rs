//! Pins the code for the files in `listings`. One whose name ends in `-v3` is compiled for that level.

use crate::{options, parse};
use hopt_ir::Level;

#[test]
fn listings() {
    insta::glob!("listings/*.hir", |path| {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let level = if name.ends_with("-v3") { Level::V3 } else { Level::Baseline };
        let module = parse(&std::fs::read_to_string(path).unwrap());
        let listing = hopt_codegen_x86::disassemble(&module, &options(level)).unwrap();
        let is_code = |line: &&str| !line.trim_start().starts_with(['.', '#']) || line.ends_with(':');
        let code: Vec<&str> = listing.lines().filter(is_code).collect();
        insta::with_settings!({snapshot_path => "listings", prepend_module_to_snapshot => false, snapshot_suffix => "", omit_expression => true}, {
            insta::assert_snapshot!(name, code.join("\n").trim());
        });
    });
}
