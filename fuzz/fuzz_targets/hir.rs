#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    match hopt_ir::text::parse("fuzz.hir", text) {
        Ok(module) => hopt_fuzz::check(module),
        Err(error) => assert!(error.position.is_some(), "an error has no place: {error}"),
    }
});
