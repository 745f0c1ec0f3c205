//! Reads what one input of a link defines and refers to, and none of its code.

use super::archive::{self, Archive};
use super::table::Strength;
use crate::Error;
use crate::lto::index::Index;
use crate::lto::object::{BODY_SECTION, INDEX_SECTION};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache, ReadRef, StringTable, elf};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// A larger file that is neither ELF nor an archive is data.
const MAX_SCRIPT_BYTES: u64 = 1 << 24;

/// A file, or a member of an archive.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    /// What messages call it.
    pub(super) label: String,
    pub(super) path: PathBuf,
    pub(super) start: u64,
    pub(super) size: u64,
}

pub(super) enum Contents {
    /// An object that was compiled with `-flto`, with the place of its bodies in the file.
    Unit(Box<Index>, Range<u64>),
    Object(Vec<NativeSymbol>),
    Library(Library),
    Archive(Archive),
    Script(String),
    /// Its references cannot be known: it is for another compiler's link-time optimizer, say.
    Opaque,
}

pub(super) struct NativeSymbol {
    pub(super) name: String,
    /// [`Strength::Undefined`] for a reference.
    pub(super) strength: Strength,
    pub(super) is_weak: bool,
}

/// A shared library.
#[derive(Default)]
pub(super) struct Library {
    pub(super) symbols: Vec<NativeSymbol>,
    /// The libraries that it needs, and where it looks for them.
    pub(super) needed: Vec<String>,
    pub(super) run_paths: Vec<String>,
}

impl Extent {
    pub(super) fn of_file(path: PathBuf) -> Result<Self, Error> {
        let size = path.metadata().map_err(|error| Error::io("read", &path, error))?.len();
        Ok(Self { label: path.display().to_string(), path, start: 0, size })
    }

    pub(super) fn open(&self) -> Result<File, Error> {
        File::open(&self.path).map_err(|error| Error::io("read", &self.path, error))
    }

    pub(super) fn cut_off(&self) -> Error {
        Error::input(format!("`{}` is cut off or damaged; build it again", self.label))
    }

    /// Its first `limit` bytes.
    pub(super) fn bytes(&self, limit: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; self.size.min(limit) as usize];
        self.open()?.read_exact_at(&mut bytes, self.start).map_err(|error| Error::io("read", &self.path, error))?;
        Ok(bytes)
    }

    pub(super) fn read(&self) -> Result<Contents, Error> {
        let magic = self.bytes(8)?;
        if magic.starts_with(&elf::ELFMAG) {
            let cache = ReadCache::new(self.open()?);
            self.read_elf(cache.range(self.start, self.size)).map_err(|_| self.cut_off())?
        } else if self.start == 0 && (magic == archive::MAGIC || magic == archive::THIN_MAGIC) {
            Archive::open(self.clone(), magic == archive::THIN_MAGIC).map(Contents::Archive)
        } else if elf::ELFMAG.starts_with(&magic) && self.path.extension().is_some_and(|end| end == "o") {
            Err(self.cut_off())
        } else if self.size > MAX_SCRIPT_BYTES {
            Ok(Contents::Opaque)
        } else {
            Ok(String::from_utf8(self.bytes(MAX_SCRIPT_BYTES)?).map_or(Contents::Opaque, Contents::Script))
        }
    }

    /// The outer error is in the ELF structure, and the inner in the index.
    fn read_elf<'d>(&self, data: impl ReadRef<'d>) -> object::Result<Result<Contents, Error>> {
        if data.read_bytes_at(4, 2).is_ok_and(|class_and_order| class_and_order != [2, 1]) {
            return Ok(Ok(Contents::Opaque));
        }
        let header = elf::FileHeader64::<LE>::parse(data)?;
        let (sections, is_shared) = (header.sections(LE, data)?, header.e_type(LE) == elf::ET_DYN);
        let named = |name: &str| sections.section_by_name(LE, name.as_bytes()).map(|found| found.1);
        if let (Some(index), Some(bodies), false) = (named(INDEX_SECTION), named(BODY_SECTION), is_shared) {
            let (offset, size) = (bodies.sh_offset(LE).min(self.size), bodies.sh_size(LE).min(self.size));
            let place = self.start + offset..self.start + (offset + size).min(self.size);
            let unit = Index::decode(index.data(LE, data)?).map(|index| Contents::Unit(Box::new(index), place));
            return Ok(unit.map_err(|problem| Error::input(format!("`{}` {problem}", self.label))));
        }

        let table = sections.symbols(LE, data, if is_shared { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB })?;
        // The table's own strings would take a system call each.
        let strings = if table.is_empty() { &[] } else { sections.section(table.string_section())?.data(LE, data)? };
        let strings = StringTable::<&[u8]>::new(strings);
        let mut symbols = Vec::new();
        for symbol in table.iter().filter(|symbol| !symbol.is_local()) {
            let name = String::from_utf8_lossy(symbol.name(LE, strings)?);
            let (name, has_version) = name.split_once('@').map_or((&*name, false), |sides| (sides.0, true));
            let strength = match () {
                () if symbol.is_undefined(LE) => Strength::Undefined,
                () if is_shared || has_version => Strength::Shared,
                () if symbol.is_common(LE) => Strength::Common,
                () if symbol.is_weak() => Strength::Weak,
                () => Strength::Strong,
            };
            symbols.push(NativeSymbol { name: name.into(), strength, is_weak: symbol.is_weak() });
        }
        if !is_shared {
            let is_gcc_lto = symbols.iter().any(|symbol| symbol.name == "__gnu_lto_slim");
            return Ok(Ok(if is_gcc_lto { Contents::Opaque } else { Contents::Object(symbols) }));
        }
        let (mut library, dynamic) = (Library { symbols, ..Library::default() }, sections.dynamic_table(LE, data)?);
        for entry in &dynamic {
            let text = || dynamic.string(entry).map(String::from_utf8_lossy);
            match entry.tag {
                elf::DT_NEEDED => library.needed.push(text()?.into()),
                elf::DT_RUNPATH | elf::DT_RPATH => library.run_paths.extend(text()?.split(':').map(String::from)),
                _ => {}
            }
        }
        Ok(Ok(Contents::Library(library)))
    }
}
