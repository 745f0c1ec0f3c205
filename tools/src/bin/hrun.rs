//! `hrun`: runs a module's `@main` in the interpreter or the JIT.

fn main() -> std::process::ExitCode {
    hopt::commands::hrun()
}
