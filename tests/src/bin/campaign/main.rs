//! The long test campaigns, one command each.

mod bench;
mod calibrate;
mod csmith;
mod fidelity;
mod generated;
mod lto;
mod outlined;
mod process;
mod programs;
mod projects;
mod scaling;
mod signatures;

use clap::Parser;
use std::process::ExitCode;

/// That of hcc, which this binary stands in for.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What went wrong, in words for the person who runs the campaign.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Tests hopt for longer than CI does.
#[derive(Parser)]
enum Campaign {
    /// Run generated programs through random pipelines, and compare the interpreter with itself and with native code
    Generated(generated::Args),
    /// Check the cases that `generated` has written, as it does
    Replay(generated::Replay),
    /// Build the benchmarks, hazards and real programs with hcc, and check what they print
    Programs(programs::Args),
    /// Count the loops of the real programs again after all passes, and compare with the histograms that they kept
    Fidelity(fidelity::Args),
    /// Compare hcc with gcc on Csmith's random programs
    Csmith(csmith::Args),
    /// Build an autoconf project and a CMake project with CC=hcc, and run their tests
    Projects(projects::Args),
    /// Call functions with random signatures both ways between hcc and gcc
    Signatures(signatures::Args),
    /// Check that time and memory grow about linearly with the blocks in a function, and with the functions
    Scaling(scaling::Args),
    /// Measure link-time optimization: its scale, its jobs and its cache
    Lto(lto::Args),
    /// Time the benchmarks beside the peers, and print the table
    Bench(bench::Args),
    /// Time a large and a small nest on one thread and on two
    Threads(outlined::Args),
    /// Time a loop that tunes itself beside each of its variants, on two inputs
    SelfTuning(outlined::Args),
    /// Measure the time and memory that compiling takes, and the size of the code, beside a peer
    CompileTime(bench::compile_time::Args),
    /// Measure the speeds that the cost models go by
    Calibrate(calibrate::Args),
}

fn main() -> ExitCode {
    if process::is_hcc() {
        return hopt::commands::hcc();
    }
    let outcome = match Campaign::parse() {
        Campaign::Generated(args) => generated::run(&args),
        Campaign::Replay(args) => generated::replay(&args),
        Campaign::Programs(args) => programs::run(&args),
        Campaign::Fidelity(args) => fidelity::run(&args),
        Campaign::Csmith(args) => csmith::run(&args),
        Campaign::Projects(args) => projects::run(&args),
        Campaign::Signatures(args) => signatures::run(&args),
        Campaign::Scaling(args) => scaling::run(&args),
        Campaign::Lto(args) => lto::run(&args),
        Campaign::Bench(args) => bench::run(&args),
        Campaign::Threads(args) => outlined::threads(&args),
        Campaign::SelfTuning(args) => outlined::self_tuning(&args),
        Campaign::CompileTime(args) => bench::compile_time::run(&args),
        Campaign::Calibrate(args) => calibrate::run(&args),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
