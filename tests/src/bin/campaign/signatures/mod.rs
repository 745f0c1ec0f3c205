//! Functions with random signatures are called both ways between objects from hcc and from gcc.
//!
//! Gcc and clang themselves disagree on a few corners of the ABI. Since clang decides for hcc how aggregates are
//! passed, hcc must follow clang in those.

mod program;
mod types;

use crate::Outcome;
use crate::process::{check_all, install_hcc, output};
use hopt_ir::Level;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many signatures to try
    #[arg(long, default_value_t = 2000)]
    count: u64,
    /// How many signatures go into one program
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Where to keep the programs that fail
    #[arg(long, default_value = "target/signatures")]
    keep: PathBuf,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let tools = tempfile::tempdir()?;
    let (hcc, gcc, disputed) = (install_hcc(tools.path())?, Path::new("gcc"), AtomicUsize::new(0));
    let version = output(Command::new(&hcc).arg("--version"))?;
    let clang = Path::new(version.lines().find_map(|line| line.strip_prefix("Parser: ")).ok_or("hcc names no parser")?);
    let seeds: Vec<u64> = (args.seed..args.seed.saturating_add(args.count)).collect();
    let batches: Vec<_> = seeds.chunks(args.batch.into()).enumerate().collect();
    check_all(&batches, "programs", |&(index, seeds)| {
        let level = if index & 1 == 0 { Level::Baseline } else { hopt_codegen_x86::host_level() };
        let build = Build { level, optimization: if index & 2 == 0 { "-O2" } else { "-O0" } };
        let suspects = build.failures(seeds, &hcc, gcc)?;
        let (peers_differ, unlike_clang) =
            (build.failures(&suspects, clang, gcc)?, build.failures(&suspects, &hcc, clang)?);
        let is_wrong = |seed: &&u64| !peers_differ.contains(seed) || unlike_clang.contains(seed);
        let wrong: Vec<u64> = suspects.iter().filter(is_wrong).copied().collect();
        disputed.fetch_add(suspects.len() - wrong.len(), Ordering::Relaxed);
        let Some(first) = wrong.first() else { return Ok(()) };
        let kept = args.keep.join(format!("{first}.c"));
        fs::create_dir_all(&args.keep)?;
        fs::write(&kept, build.source(&wrong))?;
        Err(format!("{}: signatures {wrong:?} at {} -march={level}", kept.display(), build.optimization).into())
    })?;
    let disputed = disputed.into_inner();
    println!(
        "{} signatures agree with gcc; {disputed} more agree with clang, which differs from gcc",
        seeds.len() - disputed
    );
    Ok(())
}

struct Build {
    level: Level,
    optimization: &'static str,
}

impl Build {
    fn source(&self, seeds: &[u64]) -> String {
        program::source(seeds, hopt_ir::Target::new(self.level).vector_bytes())
    }

    /// The seeds whose calls between the two compilers go wrong in either direction.
    fn failures(&self, seeds: &[u64], first: &Path, second: &Path) -> Outcome<Vec<u64>> {
        if seeds.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("calls.c"), self.source(seeds))?;
        let compile = |compiler: &Path, options: &[&str]| {
            let mut command = Command::new(compiler);
            command.args(["-w", "-Wno-psabi", "calls.c"]).arg(format!("-march={}", self.level)).args(options);
            output(command.current_dir(scratch.path()))
        };
        compile(first, &[self.optimization, "-DSELF=first", "-DPEER=second", "-c"])?;
        compile(second, &["-DSELF=second", "-DPEER=first", "-DMAIN", "calls.o", "-o", "calls"])?;
        let printed = output(Command::new("prlimit").args(["--core=0", "./calls"]).current_dir(scratch.path()))?;
        Ok(printed.lines().map(str::parse).collect::<Result<BTreeSet<u64>, _>>()?.into_iter().collect())
    }
}
