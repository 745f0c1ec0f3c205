//! Inline assembly, by way of the system assembler.
//!
//! Each operand is pinned to a register, the text is filled in and assembled, and the back end gets opaque bytes
//! with fixed registers. A memory operand becomes an address in a register; flags and x87 operands become a few
//! instructions around the text.

mod assembler;
mod constraint;
mod pin;
mod register;
mod statement;
mod template;

use hopt_codegen_x86::Options;
use hopt_ir::{Attr, Diagnostic, Linkage, Module, Opcode, Target};
use std::sync::Arc;

/// Like [`hopt_codegen_x86::emit_object`], for a module that may hold assembly in or outside its functions.
pub(crate) fn emit_object(module: &mut Module, options: &Options) -> Result<Vec<u8>, Diagnostic> {
    encode(module, &options.target)?;
    if module.assembly.trim().is_empty() {
        return hopt_codegen_x86::emit_object(module, options);
    }
    // One run of the assembler sees both, so each may use the other's local symbols.
    let object = assembler::assemble(&hopt_codegen_x86::disassemble(module, options)?);
    object.map_err(|error| Diagnostic::new(format!("module-level assembly: {error}"), None))
}

/// Like [`hopt_codegen_x86::disassemble`], for a module that may hold assembly.
pub(crate) fn listing(module: &mut Module, options: &Options) -> Result<String, Diagnostic> {
    encode(module, &options.target)?;
    hopt_codegen_x86::disassemble(module, options)
}

/// Gives every `asm` operation its machine code. Afterwards the module is fit only for the back end.
pub(crate) fn encode(module: &mut Module, target: &Target) -> Result<(), Diagnostic> {
    let (mut places, mut texts) = (Vec::new(), Vec::new());
    for (index, func) in module.functions.values_mut().enumerate() {
        let linkage = module.symbols.get(func.name()).map(|symbol| symbol.linkage);
        let is_asm = |&block: &_| func.ops(block).any(|op| func.opcode(op) == Opcode::Asm);
        if linkage == Some(Linkage::AvailableExternally) || !func.all_blocks().iter().any(is_asm) {
            continue;
        }
        func.remove_unreachable_blocks();
        for op in func.all_ops() {
            let Attr::Asm(asm) = func.attr(op).clone() else { continue };
            if asm.encoded.is_none() {
                let position = func.position(func.loc(op));
                let pinned = statement::rewrite(func, op, &asm, target, texts.len());
                let (op, text) = pinned.map_err(|error| Diagnostic::new(about(func.name(), &error), position))?;
                places.push((index, op));
                texts.push(text);
            }
        }
    }
    let code = assembler::encode_statements(&texts).map_err(|(statement, error)| {
        let (index, op) = places[statement];
        let func = &module.functions[index];
        Diagnostic::new(about(func.name(), &error), func.position(func.loc(op)))
    })?;
    for ((index, op), bytes) in places.into_iter().zip(code) {
        if let Attr::Asm(asm) = module.functions[index].attr_mut(op) {
            Arc::make_mut(asm).encoded.get_or_insert_default().bytes = bytes;
        }
    }
    Ok(())
}

fn about(function: &str, error: &str) -> String {
    format!("inline assembly in `{function}`: {error}")
}
