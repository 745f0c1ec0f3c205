//! `hopt-reduce`: shrinks a module while a command keeps failing on it.

fn main() -> std::process::ExitCode {
    hopt::commands::hopt_reduce()
}
