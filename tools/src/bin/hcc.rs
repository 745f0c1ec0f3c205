//! `hcc`: a C compiler that takes the options of gcc and clang.

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hopt::commands::hcc()
}
