//! Csmith's programs print a checksum of their state, which must be the same from hcc as from gcc.

use crate::Outcome;
use crate::process::{check_all, expect_output, install_hcc, limited, output};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Nearly all programs end within milliseconds or never.
const REFERENCE_SECONDS: u32 = 1;
const CPU_SECONDS: u32 = 120;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to try
    #[arg(long, default_value_t = 2000)]
    count: u64,
    /// Where to keep the programs that fail
    #[arg(long, default_value = "target/csmith")]
    keep: PathBuf,
    /// The directory of csmith.h
    #[arg(long, default_value = "/usr/include/csmith")]
    include: PathBuf,
    /// More options for hcc, such as `--verify-each`
    #[arg(last = true)]
    options: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let tools = tempfile::tempdir()?;
    let (hcc, endless) = (install_hcc(tools.path())?, AtomicUsize::new(0));
    let seeds: Vec<u64> = (args.seed..args.seed.saturating_add(args.count)).collect();
    check_all(&seeds, "programs", |&seed| {
        let scratch = tempfile::tempdir()?;
        let case = Case { args, hcc: &hcc, seed, directory: scratch.path() };
        let Some(expected) = case.generate()? else {
            endless.fetch_add(1, Ordering::Relaxed);
            return Ok(());
        };
        case.check(&expected).or_else(|error| {
            let kept = args.keep.join(format!("{seed}.c"));
            fs::create_dir_all(&args.keep)?;
            fs::copy(scratch.path().join("random.c"), &kept)?;
            fs::write(kept.with_extension("txt"), format!("{error}\n"))?;
            Err(format!("{}: {error}", kept.display()).into())
        })
    })?;
    let endless = endless.into_inner();
    println!(
        "{} programs agree with gcc; {endless} more were left out, since they run too long",
        seeds.len() - endless
    );
    Ok(())
}

struct Case<'c> {
    args: &'c Args,
    hcc: &'c Path,
    seed: u64,
    directory: &'c Path,
}

impl Case<'_> {
    /// Writes the program, and returns what it prints if it ends.
    fn generate(&self) -> Outcome<Option<String>> {
        // Half the programs are small, which makes them cheap and their failures easy to read.
        let functions = if self.seed.is_multiple_of(2) { "4" } else { "10" };
        let options = ["--seed", &self.seed.to_string(), "--max-funcs", functions, "-o", "random.c"];
        output(Command::new("csmith").args(options).current_dir(self.directory))?;
        self.compile(Command::new("gcc").arg("-O0"))?;
        Ok(output(&mut self.program(REFERENCE_SECONDS)).ok())
    }

    fn compile(&self, compiler: &mut Command) -> Outcome {
        compiler.arg("-I").arg(std::path::absolute(&self.args.include)?).args(["-w", "random.c", "-o", "random"]);
        output(compiler.current_dir(self.directory)).map(drop)
    }

    fn program(&self, seconds: u32) -> Command {
        limited(&self.directory.join("random"), seconds)
    }

    /// The seed picks the level and the target, so that a campaign covers all at the price of three builds each.
    fn check(&self, expected: &str) -> Outcome {
        let level = ["-O2", "-O3", "-O2", "-O0", "-O3", "-Os", "-O1"][(self.seed % 7) as usize];
        let target = if self.seed.is_multiple_of(3) { "-march=x86-64" } else { "-march=native" };
        for options in [&[level][..], &["-O1", "-fprofile-generate=profile"], &["-O3", "-fprofile-use=profile"]] {
            self.compile(limited(self.hcc, CPU_SECONDS).args(options).arg(target).args(&self.args.options))?;
            let ran = expect_output(self.program(10 * REFERENCE_SECONDS).current_dir(self.directory), expected);
            ran.map_err(|error| format!("built with {} {target}, {error}", options.join(" ")))?;
        }
        Ok(())
    }
}
