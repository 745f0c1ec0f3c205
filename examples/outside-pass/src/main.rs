//! `my-opt`: all of `hopt`, with this crate's passes.

fn main() -> std::process::ExitCode {
    hopt::commands::hopt_with("my-opt", outside_pass::registry())
}
