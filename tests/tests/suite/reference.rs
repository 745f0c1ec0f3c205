//! The IR reference keeps up with the IR.

use hopt_ir::{Linkage, Opcode};

#[test]
fn every_operation_and_linkage_is_documented() {
    let reference = include_str!("../../../docs/ir.md");
    let opcodes = Opcode::ALL.iter().filter(|&&opcode| opcode != Opcode::Dialect).map(|opcode| opcode.name());
    let linkages = Linkage::ALL.iter().filter(|&&linkage| linkage != Linkage::External).map(|linkage| linkage.name());
    let is_missing =
        |name: &&str| ![format!("`{name}`"), format!("`{name} ")].iter().any(|form| reference.contains(form));
    assert_eq!(opcodes.chain(linkages).filter(is_missing).collect::<Vec<_>>(), [""; 0], "docs/ir.md lacks these");
}
