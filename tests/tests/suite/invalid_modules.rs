//! A front end's mistake comes back from every entry point as the verifier's error.

use hopt::driver::{self, Format};
use hopt::interp::{self, Interpreter};
use hopt::ir::{Builder, Function, Module, Signature, Type};
use hopt::passes::{Pipeline, Settings};
use hopt::x86::{self, Jit, Options};

fn module(build: fn(&mut Builder<'_>)) -> Module {
    let mut func = Function::new("f".into(), Signature::new(&[Type::F32], &[Type::I64]));
    let entry = func.entry();
    build(&mut Builder::at_end(&mut func, entry));
    let mut module = Module::default();
    module.define(func);
    module
}

fn check(module: &Module) {
    let (flaw, options) = (hopt::ir::verify(module).unwrap_err(), Options::default());
    let direct = [
        hopt::ir::llvm::export(module).err(),
        x86::emit_object(module, &options).err(),
        x86::disassemble(module, &options).err(),
        Jit::new(module, &options).err(),
    ];
    for error in direct {
        assert_eq!(error.expect("it is refused").message, flaw.message);
    }

    let error = Interpreter::new(module).call("f", &[0]).unwrap_err();
    assert_eq!((error.kind, &error.message), (interp::ErrorKind::InvalidModule, &flaw.message));

    let optimized = driver::optimize(&Pipeline::parse("dce").unwrap(), &mut module.clone(), &Settings::default());
    let emitted = driver::emit(&mut module.clone(), Format::Object, &options);
    for error in [optimized.unwrap_err(), emitted.unwrap_err()] {
        assert_eq!((error.kind(), error.message()), (hopt::ErrorKind::Input, flaw.message.as_str()));
    }
}

#[test]
fn a_block_without_a_terminator() {
    check(&module(|_| {}));
}

#[test]
fn a_result_of_the_wrong_type() {
    check(&module(|builder| {
        let float = builder.func.params()[0];
        builder.ret(&[float]);
    }));
}
