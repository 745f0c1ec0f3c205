#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(module) = hopt_ir::llvm::import(text, "fuzz.ll") {
        hopt_fuzz::check(module);
    }
});
