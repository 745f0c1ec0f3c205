//! The C programs under `tests/bench` and `tests/hazards` must print their `.expected` in every build.

use crate::Outcome;
use crate::process::{check_all, expect_output, install_hcc, limited, output};
use clap::ValueEnum;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const GROUPS: [&str; 9] = [
    "hazards",
    "bench/skewed",
    "bench/short",
    "bench/drift",
    "bench/nests",
    "bench/dense",
    "bench/classic",
    "bench/real",
    "bench/libraries",
];
pub(crate) const CPU_SECONDS: u32 = 300;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take only the programs whose path holds one of these, such as `hazards` or `lua`
    filters: Vec<String>,
    /// How to build each program
    #[arg(long, value_delimiter = ',', default_value = "o0,o2,profile")]
    builds: Vec<Build>,
    /// The versions of Clang to parse with
    #[arg(long, value_delimiter = ',', default_value = "19,22")]
    clang: Vec<u32>,
    /// More options for hcc, such as `-march=x86-64-v3`
    #[arg(last = true)]
    options: Vec<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Build {
    O0,
    O2,
    /// -O3, with a profile from the `train` input
    Profile,
}

pub(crate) struct Program {
    pub(crate) source: PathBuf,
    /// The flags and sources of the library that it calls.
    pub(crate) library: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let tools = tempfile::tempdir()?;
    let (hcc, programs) = (install_hcc(tools.path())?, find_programs(&args.filters)?);
    let variants = || args.clang.iter().flat_map(|&clang| args.builds.iter().map(move |&build| (clang, build)));
    let cases: Vec<_> = programs.iter().flat_map(|program| variants().map(move |variant| (program, variant))).collect();
    check_all(&cases, "builds", |&(program, (clang, build))| {
        let compiler = || {
            let mut command = limited(&hcc, CPU_SECONDS);
            command.env("HCC_CLANG", format!("clang-{clang}")).args(&args.options);
            command
        };
        let named = |error| format!("{} ({build:?}, Clang {clang}): {error}", program.source.display()).into();
        check(program, build, compiler).map_err(named)
    })?;
    println!("{} builds of {} programs print what they should", cases.len(), programs.len());
    Ok(())
}

fn check(program: &Program, build: Build, compiler: impl Fn() -> Command) -> Outcome {
    let scratch = tempfile::tempdir()?;
    let (binary, profiles) = (scratch.path().join("program"), scratch.path().join("profiles"));
    let compile = |options: &[&str]| {
        let mut command = compiler();
        command.args(options).args(["-w", "-ffp-contract=off", &format!("-I{ROOT}/bench")]).arg(&program.source);
        output(command.args(&program.library).arg("-o").arg(&binary).arg("-lm"))
    };
    match build {
        Build::O0 => compile(&["-O0"])?,
        Build::O2 => compile(&["-O2"])?,
        Build::Profile => {
            compile(&["-O3", &format!("-fprofile-generate={}", profiles.display())])?;
            output(limited(&binary, CPU_SECONDS).arg("train"))?;
            compile(&["-O3", &format!("-fprofile-use={}", profiles.display())])?
        }
    };
    let expected = fs::read_to_string(program.source.with_extension("expected"))?;
    expect_output(limited(&binary, CPU_SECONDS).arg("ref"), &expected)
}

/// The files in `directory` whose names are `pattern`, or end in what follows its `*`.
fn files(directory: &Path, pattern: &str) -> Outcome<Vec<PathBuf>> {
    let Some(end) = pattern.strip_prefix('*') else { return Ok(vec![directory.join(pattern)]) };
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
    paths.retain(|path| path.to_string_lossy().ends_with(end));
    paths.sort();
    Ok(paths)
}

pub(crate) fn find_programs(filters: &[String]) -> Outcome<Vec<Program>> {
    let mut programs = Vec::new();
    for group in GROUPS {
        for source in files(&Path::new(ROOT).join(group), "*.c")? {
            let name = source.strip_prefix(ROOT)?.to_string_lossy();
            if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
                programs.push(Program { library: library(&source.with_extension("with"))?, source });
            }
        }
    }
    Ok(programs)
}

/// A `.with` file names a crate that ships C sources, a directory in it, and then flags and files.
fn library(sidecar: &Path) -> Outcome<Vec<OsString>> {
    if !sidecar.exists() {
        return Ok(Vec::new());
    }
    let text = fs::read_to_string(sidecar)?;
    let [package, directory, ref words @ ..] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(format!("{} names no crate and directory", sidecar.display()).into());
    };
    let (root, mut arguments) = (fetch_crate(package)?.join(directory), Vec::new());
    for &word in words {
        match word {
            "-I." => arguments.extend(["-I".into(), root.clone().into()]),
            _ if word.starts_with('-') => arguments.push(word.into()),
            _ => arguments.extend(files(&root, word)?.into_iter().map(OsString::from)),
        }
    }
    Ok(arguments)
}

/// Has Cargo fetch `name@version`, and returns where it is.
fn fetch_crate(package: &str) -> Outcome<PathBuf> {
    let (name, version) = package.split_once('@').ok_or("a crate is written as NAME@VERSION")?;
    let scratch = tempfile::tempdir()?;
    let manifest = "[package]\nname = 'sources'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n[dependencies]";
    fs::write(scratch.path().join("Cargo.toml"), format!("{manifest}\n{name} = '={version}'\n"))?;
    let metadata = output(Command::new("cargo").args(["metadata", "-q", "--format-version=1"]).current_dir(&scratch))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let found = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == name);
    let directory = found.and_then(|package| Path::new(package["manifest_path"].as_str()?).parent());
    Ok(directory.ok_or_else(|| format!("Cargo did not fetch {package}"))?.into())
}
