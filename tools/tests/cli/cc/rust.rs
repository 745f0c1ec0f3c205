//! A `no_std` crate gives the same results through hopt as from rustc.

use super::{HOPT, Project, succeeds};

const CRATE: &str = include_str!("../../../../tests/language/no_std.rs");

/// Names the library of `core` for the linker, and handles its panics.
const RUNTIME: &str = "#![no_std]
unsafe extern \"C\" { safe fn abort() -> !; }
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { abort() }
#[unsafe(no_mangle)]
extern \"C\" fn rust_eh_personality() {}";

#[test]
fn a_no_std_crate_gives_rustcs_results() {
    let project = Project::new(&[("sample.rs", CRATE), ("runtime.rs", RUNTIME)]);
    let run = |program, arguments: &str| succeeds(&mut project.command(program, arguments));
    let rustc = |arguments: &str| run("rustc", &format!("--edition=2024 -Cpanic=abort {arguments}"));
    let link_and_run = |object: &str| {
        project.hcc(&format!("{object} libruntime.a -lm"));
        project.run("a.out")
    };
    rustc("--crate-type=staticlib runtime.rs");
    rustc("--crate-type=lib --emit=obj -O sample.rs");
    let expected = link_and_run("sample.o");
    for (rustc_options, level) in [("-g", "-O0"), ("-O -Cno-prepopulate-passes", "-O2"), ("-O", "-O3")] {
        rustc(&format!("--crate-type=lib --emit=llvm-ir {rustc_options} sample.rs"));
        run(HOPT, &format!("sample.ll {level} --emit=obj -o ours.o"));
        assert_eq!(link_and_run("ours.o"), expected, "rustc {rustc_options}, then hopt {level}");
    }
}
