//! Lua, built as its own makefile would: file by file, and through a static library.

use super::{Usage, Workshop, measure, require};
use crate::Outcome;
use crate::process::{check_all, expect_output, output};
use crate::programs::{ROOT, find_programs};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const RUNS: usize = 3;
const MIN_SPEED_UP: f64 = 1.6;
const MAX_WARM_SHARE: f64 = 1.0 / 3.0;
/// Functions with the files that they are in. Each in turn gets some more code.
const EDITED: [(&str, &str); 6] = [
    ("lstrlib.c", "str_rep"),
    ("ldo.c", "luaD_growstack"),
    ("ltable.c", "luaH_free"),
    ("lgc.c", "luaC_fullgc"),
    ("lapi.c", "lua_gettop"),
    ("lvm.c", "luaV_execute"),
];

struct Lua<'w> {
    workshop: &'w Workshop,
    directory: PathBuf,
    main: PathBuf,
    sources: Vec<PathBuf>,
    flags: Vec<OsString>,
}

impl<'w> Lua<'w> {
    fn new(workshop: &'w Workshop, name: &str) -> Outcome<Self> {
        let program = find_programs(&["real/lua.c".into()])?.pop().ok_or("Lua is not among the programs")?;
        let (sources, flags): (Vec<_>, _) =
            program.library.into_iter().partition(|word| word.to_string_lossy().ends_with(".c"));
        let sources = sources.into_iter().map(PathBuf::from).collect();
        Ok(Self { workshop, directory: workshop.directory(name)?, main: program.source, sources, flags })
    }

    /// The objects at `-O2`.
    fn plain(workshop: &'w Workshop) -> Outcome<Self> {
        let lua = Self::new(workshop, "lua")?;
        if !lua.directory.join("liblua.a").exists() {
            lua.compile_all("-O2")?;
        }
        Ok(lua)
    }

    /// The object is named after the source.
    fn compile(&self, source: &Path, options: &str) -> Outcome {
        let mut command = self.workshop.hcc(&self.directory, &format!("-flto -w -ffp-contract=off -c {options}"));
        output(command.arg(format!("-I{ROOT}/bench")).args(&self.flags).arg(source)).map(drop)
    }

    fn compile_all(&self, options: &str) -> Outcome {
        let files: Vec<&PathBuf> = self.sources.iter().chain([&self.main]).collect();
        check_all(&files, "files", |source| self.compile(source, options))?;
        self.archive()
    }

    fn archive(&self) -> Outcome {
        let objects =
            self.sources.iter().map(|source| Path::new(source.file_name().unwrap_or_default()).with_extension("o"));
        output(Command::new("ar").args(["rc", "liblua.a"]).args(objects).current_dir(&self.directory))?;
        output(Command::new("ranlib").arg("liblua.a").current_dir(&self.directory)).map(drop)
    }

    fn link(&self, options: &str) -> Outcome<(Usage, String)> {
        measure(&mut self.workshop.hcc(&self.directory, &format!("-flto lua.o -L. -llua -lm {options}")))
    }

    fn program(&self, input: &str) -> Command {
        let mut command = Command::new(self.directory.join("a.out"));
        command.arg(input);
        command
    }

    fn check(&self) -> Outcome {
        expect_output(&mut self.program("ref"), &fs::read_to_string(self.main.with_extension("expected"))?)
    }

    fn clear_cache(&self) {
        // There may be none yet.
        let _ = fs::remove_dir_all(self.directory.join("cache"));
    }
}

pub(super) fn builds(workshop: &Workshop) -> Outcome {
    let plain = Lua::plain(workshop)?;
    plain.link("")?;
    plain.check()?;
    let trained = Lua::new(workshop, "lua-trained")?;
    trained.compile_all("-O1 -fprofile-generate=runs")?;
    trained.link("-fprofile-generate=runs")?;
    output(&mut trained.program("train"))?;
    trained.compile_all("-O3 -fprofile-use=runs")?;
    trained.link("")?;
    trained.check().inspect(|()| println!("Lua is right through a static library, with and without a profile"))
}

pub(super) fn times(workshop: &Workshop) -> Outcome {
    let lua = Lua::plain(workshop)?;
    let (mut best, mut outputs) = ([f64::MAX; 4], Vec::new());
    for _ in 0..RUNS {
        lua.clear_cache();
        let mut link = |options| -> Outcome<Usage> {
            let (usage, _) = lua.link(options)?;
            outputs.push(fs::read(lua.directory.join("a.out"))?);
            Ok(usage)
        };
        let (cold, warm, two) =
            (link("-flto=1 -flto-cache=cache")?, link("-flto=1 -flto-cache=cache")?, link("-flto=2")?);
        let round = [cold.seconds, two.seconds, cold.processor_seconds, warm.processor_seconds];
        best = std::array::from_fn(|column| best[column].min(round[column]));
    }
    let [one, two, cold, warm] = best;
    println!("one job {one:.2} s, two jobs {two:.2} s: {:.2} times as fast", one / two);
    println!("processor time with a cold cache {cold:.2} s, with a warm one {warm:.2} s: {:.0}%", 100.0 * warm / cold);
    require(outputs.iter().all(|bytes| *bytes == outputs[0]), "the links give different bytes")?;
    require(one / two >= MIN_SPEED_UP && warm / cold <= MAX_WARM_SHARE, "a link is slower than it should be")
}

pub(super) fn edits(workshop: &Workshop) -> Outcome {
    let lua = Lua::plain(workshop)?;
    let link = || lua.link("-flto-cache=cache -fopt-info").map(|linked| linked.1);
    lua.clear_cache();
    link()?;
    let mut is_stable = true;
    for (file, function) in EDITED {
        let original = lua.sources.iter().find(|source| source.ends_with(file)).ok_or("a file of Lua is missing")?;
        let (mut text, copy) = (fs::read_to_string(original)?, lua.directory.join(file));
        let start = text.match_indices(&format!(" {function} (")).find_map(|(at, _)| {
            let end = at + text[at..].find('\n')?;
            text[..end].ends_with('{').then_some(end)
        });
        text.insert_str(start.ok_or("a function of Lua is missing")?, "\nif ((size_t)L == 54321) *(int *)L = 7;");
        // Only the contents may differ, so Clang is given the copy under the original's name.
        fs::write(&copy, text)?;
        lua.compile(original, &format!("-O2 -Xclang -remap-file -Xclang {};{file}", original.display()))?;
        lua.archive()?;
        let remarks = link();
        lua.compile(original, "-O2")?;
        lua.archive()?;

        let remarks = remarks?;
        let partitions = |wanted: &dyn Fn(&str) -> bool| {
            let about = remarks.lines().filter_map(|line| line.split_once("lto: partition ")?.1.split_once(' '));
            about.filter(|line| wanted(line.1)).map(|line| line.0).collect::<std::collections::BTreeSet<_>>()
        };
        let holding = partitions(&|text| text.split(' ').any(|word| word.strip_prefix('@') == Some(function)));
        let (compiled, all) = (partitions(&|text| text == "is compiled"), partitions(&|_| true));
        println!(
            "{function}: {} of {} partitions are compiled again, and {} hold it",
            compiled.len(),
            all.len(),
            holding.len()
        );
        is_stable &= !compiled.is_empty() && compiled.is_subset(&holding);
    }
    require(is_stable, "an edit has rebuilt a partition that does not hold it")
}
