//! `hcc`: a C compiler that takes the options of gcc and clang.

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // A compilation is short, and soon needs again the pages that it frees.
    #[cfg(feature = "mimalloc")]
    // SAFETY: no other thread reads the options yet, and -1 is the documented value for "never".
    unsafe {
        mimalloc::sys::mi_option_set(mimalloc::sys::mi_option_purge_delay, -1);
    }
    hopt::commands::hcc()
}
