//! Goes through the inputs of a link as the linker will, to learn which units take part and who sees their symbols.
//!
//! It errs on the side of seeing too much: what it cannot read may refer to anything.

mod archive;
mod command;
mod file;
mod table;

pub(super) use command::Product;

use super::is_runtime_function;
use super::object::MARKER;
use super::program::Program;
use crate::{Error, output};
use archive::Archive;
use command::{Command, Item, Mode};
use file::{Contents, Extent, Library, NativeSymbol};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use table::{Strength, Table};

/// Where linkers look after the directories that they are given.
const DEFAULT_DIRECTORIES: &str =
    "/usr/local/lib/x86_64-linux-gnu:/usr/local/lib64:/lib64:/usr/lib64:/usr/local/lib:/lib:/usr/lib";
const MAX_SCRIPT_DEPTH: usize = 32;

/// The arguments of the linker itself.
pub(crate) struct LinkLine {
    pub(crate) words: Vec<OsString>,
    /// The user's files and options. The rest are the compiler driver's.
    pub(crate) own: Range<usize>,
}

impl LinkLine {
    /// Whether it names a unit, or an archive that has any. Only its own `-L` directories are searched.
    pub(crate) fn has_units(&self) -> bool {
        let command = Command::parse(&self.words);
        let has_units = |path| match Extent::of_file(path).and_then(|file| file.read()) {
            Ok(Contents::Unit(..)) => true,
            Ok(Contents::Archive(archive)) => archive.symbols.contains_key(MARKER),
            Ok(_) => false,
            // The full reading says what is wrong with it.
            Err(_) => true,
        };
        command.items.iter().any(|item| match item {
            Item::Input { name, mode, .. } => command.find(name, *mode, None).is_some_and(has_units),
            _ => false,
        })
    }
}

/// How the user's part of the line changes, once the units are compiled.
#[derive(Default)]
pub(super) struct Rewrite {
    /// The words that name units or their archives, by where they start and end, with the native members to keep.
    replaced: BTreeMap<(usize, usize), Vec<Extent>>,
    /// The symbols for which native members were taken. They still are, although the reference may be optimized away.
    required: Vec<String>,
    /// The native archives that are replaced. They follow all else, for the calls that compiling adds.
    moved: Vec<PathBuf>,
}

impl Rewrite {
    /// The user's part of `line`, with `objects` in the place of the first unit. Members are copied to `scratch`.
    pub(super) fn apply(&self, line: &LinkLine, objects: Vec<PathBuf>, scratch: &Path) -> Result<Vec<OsString>, Error> {
        let mut words: Vec<OsString> = self.required.iter().map(|name| format!("--undefined={name}").into()).collect();
        let (mut objects, mut position) = (objects.into_iter().map(OsString::from), line.own.start);
        for (&(start, end), members) in &self.replaced {
            words.extend_from_slice(&line.words[position..start]);
            words.extend(objects.by_ref());
            for member in members {
                let name = member.label.rsplit(['/', '(']).next().unwrap_or_default().trim_end_matches(')');
                let copy = scratch.join(format!("member-{}-{name}", words.len()));
                output::write(Some(&copy), &member.bytes(u64::MAX)?)?;
                words.push(copy.into());
            }
            position = end;
        }
        words.extend(objects.chain(line.words[position..line.own.end].iter().cloned()));
        words.extend(self.moved.iter().map(OsString::from));
        Ok(words)
    }
}

/// Reads the indexes and symbol tables of all inputs.
pub(super) fn resolve(line: &LinkLine) -> Result<(Program, Product, Rewrite), Error> {
    let mut command = Command::parse(&line.words);
    command.directories.extend(std::env::split_paths(DEFAULT_DIRECTORIES));
    let mut scan = Scan {
        command: &command,
        own: line.own.clone(),
        table: Table::new(&command),
        rewrite: Rewrite::default(),
        archives: Vec::new(),
        libraries: FxHashSet::default(),
    };
    scan.items(&command.items, None, 0)?;
    // Some linkers also go back to earlier archives, and those that do not would fail here.
    scan.search_archives(0)?;
    let Scan { table, mut rewrite, archives, .. } = scan;
    archives.into_iter().for_each(|open| open.hand_over(&table, &mut rewrite));
    Ok((table.finish(&command), command.product, rewrite))
}

struct Scan<'c> {
    command: &'c Command,
    own: Range<usize>,
    table: Table,
    rewrite: Rewrite,
    archives: Vec<OpenArchive>,
    /// The shared libraries that have been read because others need them.
    libraries: FxHashSet<PathBuf>,
}

struct OpenArchive {
    archive: Archive,
    /// The words that name it, if they are the user's.
    place: Option<(usize, usize)>,
    taken: FxHashSet<u64>,
    /// How many of the wanted symbols have been looked up in it.
    searched: usize,
    /// How many were wanted when the linker first left it.
    passed: usize,
    /// The native members that were taken, each with the symbol that it was taken for.
    natives: Vec<(Extent, Option<String>)>,
}

impl OpenArchive {
    /// Has the linker take the native members that the scan took, and no others.
    fn hand_over(self, table: &Table, rewrite: &mut Rewrite) {
        let Some(place) = self.place else { return };
        // The units move ahead of the archive, which would then offer what they got from a later input.
        let is_offered = |&entry: &u32| {
            self.archive.symbols.get(table.state(entry).0).is_some_and(|member| !self.taken.contains(member))
        };
        let has_units = self.archive.symbols.contains_key(MARKER);
        let (members, reasons): (Vec<_>, Vec<_>) = self.natives.into_iter().unzip();
        if has_units || table.wanted[self.passed..].iter().any(is_offered) {
            rewrite.moved.extend((!has_units).then(|| self.archive.path().to_owned()));
            rewrite.replaced.entry(place).or_default().extend(members);
        } else {
            rewrite.required.extend(reasons.into_iter().flatten());
        }
    }
}

impl Scan<'_> {
    fn items(&mut self, items: &[Item], beside: Option<&Path>, depth: usize) -> Result<(), Error> {
        let mut groups = Vec::new();
        for item in items {
            match item {
                Item::StartGroup => groups.push(self.archives.len()),
                Item::EndGroup => groups.pop().map_or(Ok(()), |first| self.search_archives(first))?,
                Item::Input { name, mode, words } => match self.command.find(name, *mode, beside) {
                    Some(path) => {
                        let is_own = !words.is_empty() && self.own.start <= words.start && words.end <= self.own.end;
                        self.input(Extent::of_file(path)?, *mode, is_own.then_some((words.start, words.end)), depth)?;
                    }
                    None => self.table.has_unknown_references = true,
                },
            }
        }
        Ok(())
    }

    fn input(&mut self, file: Extent, mode: Mode, place: Option<(usize, usize)>, depth: usize) -> Result<(), Error> {
        match file.read()? {
            Contents::Archive(archive) => self.archive(archive, mode, place),
            Contents::Library(library) => self.library(&file, library, mode),
            Contents::Script(_) if depth == MAX_SCRIPT_DEPTH => {
                Err(Error::input(format!("the linker script `{}` includes itself", file.label)))
            }
            Contents::Script(text) => {
                let (items, symbols) = command::script(&text, mode);
                symbols.iter().for_each(|name| self.table.mention(name));
                self.items(&items, file.path.parent(), depth + 1)
            }
            contents => {
                if self.object(&file, contents)? {
                    self.rewrite.replaced.extend(place.map(|place| (place, Vec::new())));
                }
                Ok(())
            }
        }
    }

    /// Says whether it is a unit.
    fn object(&mut self, file: &Extent, contents: Contents) -> Result<bool, Error> {
        match contents {
            Contents::Unit(index, bodies) => {
                let symbols = self.table.program.add(*index, file.label.clone(), file.path.clone(), bodies)?;
                return self.table.add_unit(symbols).map(|()| true);
            }
            Contents::Object(symbols) => self.table.add_native(&file.label, &symbols)?,
            _ => self.table.has_unknown_references = true,
        }
        Ok(false)
    }

    fn archive(&mut self, archive: Archive, mode: Mode, place: Option<(usize, usize)>) -> Result<(), Error> {
        if archive.symbols.contains_key(MARKER) {
            // Any code may come to call these, and by then it is too late to take a unit.
            let offered = archive.symbols.keys().filter(|name| is_runtime_function(name));
            offered.collect::<BTreeSet<_>>().into_iter().for_each(|name| self.table.require(name));
        }
        let (number, members) = (self.archives.len(), if mode.is_whole { archive.members()? } else { Vec::new() });
        let (taken, natives) = Default::default();
        self.archives.push(OpenArchive { archive, place, taken, searched: 0, passed: 0, natives });
        members.into_iter().try_for_each(|member| self.take(number, member, None))?;
        self.search_archives(number)?;
        self.archives[number].passed = self.table.wanted.len();
        Ok(())
    }

    /// Takes members from the archives from `first` on, until none has a symbol that is wanted.
    fn search_archives(&mut self, first: usize) -> Result<(), Error> {
        while self.archives[first..].iter().any(|open| open.searched < self.table.wanted.len()) {
            for number in first..self.archives.len() {
                while self.archives[number].searched < self.table.wanted.len() {
                    self.search(number)?;
                }
            }
        }
        Ok(())
    }

    fn search(&mut self, number: usize) -> Result<(), Error> {
        let open = &mut self.archives[number];
        let fresh = &self.table.wanted[std::mem::replace(&mut open.searched, self.table.wanted.len())..];
        let offer = |&entry: &u32| match self.table.state(entry) {
            (name, Strength::Undefined | Strength::Common) => Some((*open.archive.symbols.get(name)?, entry)),
            _ => None,
        };
        let mut offers: Vec<(u64, u32)> = fresh.iter().filter_map(offer).collect();
        offers.sort_unstable();
        for (member, entry) in offers {
            let (open, (name, strength)) = (&self.archives[number], self.table.state(entry));
            let is_needed = match strength {
                _ if open.taken.contains(&member) => false,
                Strength::Common => defines_outright(&open.archive.member(member)?.read()?, name),
                _ => strength == Strength::Undefined,
            };
            if is_needed {
                self.take(number, member, Some(name.to_owned()))?;
            }
        }
        Ok(())
    }

    fn take(&mut self, number: usize, member: u64, reason: Option<String>) -> Result<(), Error> {
        let open = &mut self.archives[number];
        open.taken.insert(member);
        let (file, is_hidden) = (open.archive.member(member)?, self.command.hides(open.archive.path()));
        let first_symbol = self.table.program.graph.symbols.len();
        if !self.object(&file, file.read()?)? {
            self.archives[number].natives.push((file, reason));
        } else if is_hidden {
            self.table.hide_definitions(first_symbol);
        }
        Ok(())
    }

    /// An executable exports whatever a library defines or refers to, or one that that library needs.
    fn library(&mut self, file: &Extent, library: Library, mode: Mode) -> Result<(), Error> {
        let helps =
            |symbol: &NativeSymbol| symbol.strength != Strength::Undefined && self.table.is_missing(&symbol.name);
        if !mode.is_as_needed || library.symbols.iter().any(helps) {
            self.table.add_native(&file.label, &library.symbols)?;
        }
        let environment = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let mut pending = vec![(file.path.clone(), library)];
        while let Some((path, library)) = pending.pop() {
            library.symbols.iter().for_each(|symbol| self.table.mention(&symbol.name));
            let origin = Path::new(".").join(path).with_file_name("").display().to_string();
            let own = library
                .run_paths
                .iter()
                .map(|path| path.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into());
            let given = self.command.run_paths.iter().chain(&self.command.directories).cloned();
            let directories: Vec<PathBuf> = own.chain(std::env::split_paths(&environment)).chain(given).collect();
            for name in &library.needed {
                match directories.iter().map(|directory| directory.join(name)).find(|path| path.is_file()) {
                    Some(path) if self.libraries.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) => {
                        if let Contents::Library(needed) = Extent::of_file(path.clone())?.read()? {
                            pending.push((path, needed));
                        }
                    }
                    Some(_) => {}
                    None => self.table.has_unknown_references = true,
                }
            }
        }
        Ok(())
    }
}

/// Whether an object has a definition of `name` that replaces a tentative one.
fn defines_outright(contents: &Contents, name: &str) -> bool {
    match contents {
        Contents::Object(symbols) => {
            symbols.iter().any(|symbol| symbol.strength == Strength::Strong && symbol.name == name)
        }
        Contents::Unit(index, _) => index.graph.definitions.iter().any(|definition| {
            let binding = index.graph.symbols[definition.symbol as usize].binding;
            binding == super::index::Binding::Strong && index.graph.name(definition.symbol) == name
        }),
        _ => false,
    }
}
