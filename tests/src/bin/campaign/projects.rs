//! Other people's projects, from Debian's source packages, must build with `CC=hcc` and pass their own tests.

use crate::Outcome;
use crate::process::{check_all, install_hcc, output};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

struct Project {
    /// The source package.
    name: &'static str,
    /// A binary package made from it, which tells where the sources are.
    binary: &'static str,
    /// Run in order in the unpacked sources; the last runs the tests.
    steps: &'static [&'static str],
}

const PROJECTS: [Project; 2] = [
    Project { name: "libogg", binary: "libogg0", steps: &["./configure", "make", "make check"] },
    Project {
        name: "cjson",
        binary: "libcjson1",
        steps: &[
            "cmake -B build -DCMAKE_BUILD_TYPE=Release -DENABLE_CJSON_UTILS=On",
            "cmake --build build",
            "ctest --test-dir build --no-tests=error",
        ],
    },
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take only these: libogg (autoconf and libtool), cjson (CMake)
    names: Vec<String>,
    /// Build in this new directory, and keep it
    #[arg(long)]
    keep: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let scratch = tempfile::tempdir()?;
    let root = std::path::absolute(args.keep.as_deref().unwrap_or(scratch.path()))?;
    fs::create_dir_all(&root)?;
    let hcc = install_hcc(&root)?;
    let is_wanted = |project: &&Project| args.names.is_empty() || args.names.iter().any(|name| name == project.name);
    let projects: Vec<&Project> = PROJECTS.iter().filter(is_wanted).collect();
    check_all(&projects, "projects", |project| {
        let sources = fetch(project, &root.join(project.name))?;
        for step in project.steps {
            output(Command::new("sh").args(["-c", step]).env("CC", &hcc).current_dir(&sources))?;
        }
        println!("{} builds and passes its tests", project.name);
        Ok(())
    })
}

/// Unpacks the sources under `directory`. apt gets lists of its own there, so the system's stay as they are.
fn fetch(project: &Project, directory: &Path) -> Outcome<PathBuf> {
    let origins = output(Command::new("apt-cache").args(["madison", project.binary]))?;
    let first = origins.lines().next().and_then(|line| line.rsplit('|').next()).unwrap_or("");
    let mut words = first.split_whitespace();
    let Some((mirror, (suite, component))) = words.next().zip(words.next().and_then(|word| word.rsplit_once('/')))
    else {
        return Err(format!("apt knows no package {}; run `apt-get update`", project.binary).into());
    };
    fs::create_dir_all(directory.join("lists/partial"))?;
    fs::write(directory.join("sources.list"), format!("deb-src {mirror} {suite} {component}\n"))?;
    let settings =
        [("Etc::SourceList", "sources.list"), ("Etc::SourceParts", "none"), ("State::Lists", "lists"), ("Cache", ".")];
    let settings = settings.map(|(name, file)| format!("-oDir::{name}={}", directory.join(file).display()));
    for action in [&["update"][..], &["source", "--download-only", project.name]] {
        output(Command::new("apt-get").args(&settings).args(action).current_dir(directory))?;
    }
    output(Command::new("sh").args(["-c", "dpkg-source -x ./*.dsc sources"]).current_dir(directory))?;
    Ok(directory.join("sources"))
}
