//! `hprof`: shows, compares and merges profiles.

fn main() -> std::process::ExitCode {
    hopt::commands::hprof()
}
