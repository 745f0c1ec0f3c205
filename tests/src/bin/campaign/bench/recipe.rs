//! One way to build a benchmark: a compiler, a level, and whether it is trained first.

use crate::Outcome;
use crate::process::output;
use crate::programs::{Program, ROOT};
use std::fmt::{self, Display};
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

/// The name of the executable in a build's folder.
pub(super) const PROGRAM: &str = "program";
/// Without contraction, every build computes the same floating-point results.
pub(super) const COMMON_OPTIONS: [&str; 2] = ["-march=x86-64-v3", "-ffp-contract=off"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Compiler {
    Hcc,
    Gcc,
    Clang,
}

#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    text: String,
    compiler: Compiler,
    level: &'static str,
    is_trained: bool,
}

impl FromStr for Recipe {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("`{text}` does not start with hcc, gcc or clang and then -O2, -O3 or -pgo");
        let name = text.split_whitespace().next().and_then(|name| name.split_once('-')).ok_or_else(unknown)?;
        let compiler = match name.0 {
            "hcc" => Compiler::Hcc,
            "gcc" => Compiler::Gcc,
            "clang" => Compiler::Clang,
            _ => return Err(unknown()),
        };
        let level = match name.1 {
            "O2" => "-O2",
            "O3" | "pgo" => "-O3",
            _ => return Err(unknown()),
        };
        Ok(Self { text: text.trim().to_owned(), compiler, level, is_trained: name.1 == "pgo" })
    }
}

impl Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Recipe {
    /// The command of a peer.
    fn peer(&self) -> Option<Command> {
        let (variable, default) = match self.compiler {
            Compiler::Hcc => return None,
            Compiler::Gcc => ("GCC", "gcc"),
            Compiler::Clang => ("CLANG", "clang-22"),
        };
        Some(Command::new(std::env::var_os(variable).unwrap_or(default.into())))
    }

    /// The compiler's name and version. An error if it is not installed.
    pub(super) fn version(&self) -> Outcome<String> {
        let Some(mut peer) = self.peer() else { return Ok(format!("hcc {}", env!("CARGO_PKG_VERSION"))) };
        let (name, option) =
            if self.compiler == Compiler::Gcc { ("GCC", "-dumpfullversion") } else { ("Clang", "-dumpversion") };
        Ok(format!("{name} {}", output(peer.arg(option))?.trim()))
    }

    pub(super) fn is_trained(&self) -> bool {
        self.is_trained
    }

    /// The compiler with all options of the build but those for profiles.
    pub(super) fn compiler(&self, hcc: &Path) -> Command {
        let mut command = self.peer().unwrap_or_else(|| Command::new(hcc));
        command.args([self.level, "-w", &format!("-I{ROOT}/bench")]).args(COMMON_OPTIONS);
        command.args(self.text.split_whitespace().skip(1));
        command
    }

    pub(super) fn build(&self, hcc: &Path, program: &Program, folder: &Path) -> Outcome {
        std::fs::create_dir(folder)?;
        let (binary, profiles) = (folder.join(PROGRAM), folder.join("profiles"));
        let compile = |profiling: Option<&str>| {
            let mut command = self.compiler(hcc);
            command.args(profiling.map(|option| format!("{option}={}", profiles.display())));
            output(command.arg(&program.source).args(&program.library).arg("-o").arg(&binary).arg("-lm"))
        };
        if self.is_trained {
            compile(Some("-fprofile-generate"))?;
            output(Command::new(&binary).arg("train"))?;
            if let Some(mut clang) = self.peer().filter(|_| self.compiler == Compiler::Clang) {
                let merger = output(clang.arg("-print-prog-name=llvm-profdata"))?;
                let raw = std::fs::read_dir(&profiles)?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
                output(
                    Command::new(merger.trim()).args(["merge", "-o"]).arg(profiles.join("default.profdata")).args(raw),
                )?;
            }
        }
        compile(self.is_trained.then_some("-fprofile-use")).map(drop)
    }
}
