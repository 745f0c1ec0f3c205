//! Gives the sections of an image addresses, and fills in what depends on them.
//!
//! One mapping holds, each from a page boundary: the thunks, stubs and code; the global offset table and the
//! constants; and the variables, the large ones last. Thread-local sections form a template outside it.

use super::memory::{Mapping, PAGE};
use super::runtime::{Runtime, ThreadLocals};
use crate::code::RelocationKind;
use crate::image::{
    Content, DEFAULT_PRIORITY, Field, Fixup, Image, LARGE_SECTION, Place, Section, Target, is_in_family,
};
use hopt_ir::{Diagnostic, Linkage, Name, SourcePosition};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use std::ffi::CString;
use std::io;

/// `jmp [rip + entry]`, padded.
const STUB_BYTES: u64 = 8;
/// Room for an address, or for the two words that describe a thread-local variable.
const ENTRY_BYTES: u64 = 16;

pub(super) struct Loaded {
    /// It starts with the thunks.
    pub(super) memory: Mapping,
    /// The offset of each section: in the mapping, or in a thread's block if it is thread-local.
    starts: Vec<u64>,
    /// What the entries for the host's thread-local variables point to.
    host_names: Vec<CString>,
}

impl Loaded {
    pub(super) fn offset(&self, place: Place) -> u64 {
        self.starts[place.section].wrapping_add(place.offset)
    }

    fn address(&self, place: Place) -> u64 {
        self.memory.at(self.offset(place)) as u64
    }

    /// The functions in the sections of `family`, in the order in which a linker would list them.
    pub(super) fn function_array(&self, image: &Image, family: &str) -> Vec<u64> {
        let named = image.sections.iter().enumerate().filter(|(_, (name, _))| is_in_family(name, family));
        let mut arrays: Vec<_> = named.filter(|(_, (_, section))| !section.thread_local).collect();
        let priority = |name: &str| name.rsplit('.').next().and_then(|digits| digits.parse::<u32>().ok());
        arrays.sort_by_key(|(_, (name, _))| priority(name).unwrap_or(DEFAULT_PRIORITY + 1));
        let entries = arrays.into_iter().flat_map(|(section, (_, array))| {
            (0..array.size / 8).map(move |index| Place { section, offset: 8 * index })
        });
        // SAFETY: the entry lies in a section of the mapping, all of which is readable.
        entries.map(|entry| unsafe { (self.address(entry) as *const u64).read_unaligned() }).collect()
    }
}

/// Hands out offsets.
#[derive(Default)]
struct Cursor {
    size: u64,
    align: u64,
}

impl Cursor {
    fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let start = self.size.next_multiple_of(align);
        (self.size, self.align) = (start + size, self.align.max(align));
        start
    }

    fn place(&mut self, image: &Image, starts: &mut [u64], wanted: impl Fn(&str, &Section) -> bool) {
        for (start, (name, section)) in starts.iter_mut().zip(&image.sections) {
            if wanted(name, section) {
                *start = self.reserve(section.size, section.align);
            }
        }
    }
}

struct Loader<'i> {
    image: &'i Image<'i>,
    loaded: Loaded,
    /// The symbols that have an entry and a stub.
    symbols: IndexSet<&'i Name, FxBuildHasher>,
    addresses: Vec<u64>,
    stubs: u64,
    entries: u64,
}

/// Loads `image`. A symbol that it does not define comes from `given`, else from the runtime, else from `find`.
pub(super) fn load(
    image: &Image,
    runtime: &Runtime,
    mut given: impl FnMut(&str) -> Option<u64>,
    mut find: impl FnMut(&str) -> Option<u64>,
) -> Result<Loaded, Diagnostic> {
    let thunks = runtime.thunks();
    let symbols: IndexSet<_, _> = image.referenced_symbols().collect();
    let mut starts = vec![0; image.sections.len()];
    let (mut main, mut per_thread) = (Cursor::default(), Cursor::default());
    main.reserve(thunks.bytes.len() as u64, PAGE);
    let stubs = main.reserve(symbols.len() as u64 * STUB_BYTES, STUB_BYTES);
    main.place(image, &mut starts, |_, section| section.executable && !section.thread_local);
    let entries = main.reserve(symbols.len() as u64 * ENTRY_BYTES, PAGE);
    let is_data = |section: &Section| !section.executable && !section.thread_local;
    let is_constant = |name: &str, section: &Section| !section.writable || name == ".data.rel.ro";
    main.place(image, &mut starts, |name, section| is_data(section) && is_constant(name, section));
    let variables = main.reserve(0, PAGE);
    main.place(image, &mut starts, |name, s| is_data(s) && !is_constant(name, s) && name != LARGE_SECTION);
    main.place(image, &mut starts, |name, section| is_data(section) && name == LARGE_SECTION);
    per_thread.place(image, &mut starts, |_, section| section.thread_local && !section.zeroed);
    let mut template = vec![0; per_thread.size as usize];
    per_thread.place(image, &mut starts, |_, section| section.thread_local && section.zeroed);

    let mut memory = Mapping::new(main.size, main.align).map_err(refused)?;
    memory.write(0, &thunks.bytes);
    let loaded = Loaded { memory, starts, host_names: Vec::new() };
    let mut loader = Loader { image, loaded, symbols, addresses: Vec::new(), stubs, entries };
    let thunk_base = loader.loaded.memory.at(0) as u64;
    loader.bind_symbols(|name| {
        let replaced = || Some(thunk_base + thunks.replacements.iter().find(|thunk| thunk.0 == name)?.1);
        let handle = || (name == "__dso_handle").then(|| runtime.handle() as u64);
        given(name).or_else(replaced).or_else(handle).or_else(|| find(name))
    })?;
    loader.copy_sections(&mut template)?;

    if image.sections.values().any(|section| section.thread_local) {
        let storage = ThreadLocals::new(template, per_thread.size, per_thread.align).map_err(refused)?;
        runtime.thread_locals.get_or_init(|| storage);
    }
    let mut loaded = loader.loaded;
    loaded.memory.protect(0..entries, libc::PROT_READ | libc::PROT_EXEC).map_err(refused)?;
    loaded.memory.protect(entries..variables, libc::PROT_READ).map_err(refused)?;
    Ok(loaded)
}

fn refused(error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot load the module: {error}"), None)
}

impl Loader<'_> {
    /// Finds every symbol, and writes its entry and its stub.
    fn bind_symbols(&mut self, mut find: impl FnMut(&str) -> Option<u64>) -> Result<(), Diagnostic> {
        for index in 0..self.symbols.len() {
            let name = self.symbols[index];
            let words = self.entry_for(name, &mut find).ok_or_else(|| undefined(self.image, name))?;
            let (entry, stub) = (self.entries + index as u64 * ENTRY_BYTES, self.stubs + index as u64 * STUB_BYTES);
            let [a, b, c, d] = ((entry - (stub + 6)) as u32).to_le_bytes();
            self.loaded.memory.write(entry, words.map(u64::to_le_bytes).as_flattened());
            self.loaded.memory.write(stub, &[0xff, 0x25, a, b, c, d, 0xcc, 0xcc]);
            self.addresses.push(words[0]);
        }
        Ok(())
    }

    fn entry_for(&mut self, name: &str, find: &mut impl FnMut(&str) -> Option<u64>) -> Option<[u64; 2]> {
        if let Some(definition) = self.image.definitions.get(name) {
            return Some(match definition.content {
                Content::ThreadLocal => [0, self.loaded.offset(definition.place)],
                _ => [self.loaded.address(definition.place), 0],
            });
        }
        let symbol = self.image.module.symbols.get(name);
        let if_weak = || symbol.is_some_and(|symbol| symbol.linkage == Linkage::Weak).then_some(0);
        let address = self.section_bound(name).or_else(|| find(name)).or_else(if_weak)?;
        if symbol.and_then(|symbol| symbol.variable()).is_some_and(|variable| variable.thread_local) {
            self.loaded.host_names.push(CString::new(name).ok()?);
            return Some([self.loaded.host_names.last()?.as_ptr() as u64, 0]);
        }
        Some([address, 0])
    }

    /// The symbols `__start_NAME` and `__stop_NAME`, which linkers define for a section.
    fn section_bound(&self, name: &str) -> Option<u64> {
        let start = name.strip_prefix("__start_");
        let (section, _, found) = self.image.sections.get_full(start.or_else(|| name.strip_prefix("__stop_"))?)?;
        Some(self.loaded.address(Place { section, offset: if start.is_some() { 0 } else { found.size } }))
    }

    fn copy_sections(&mut self, template: &mut [u8]) -> Result<(), Diagnostic> {
        for (index, section) in self.image.sections.values().enumerate().filter(|(_, section)| !section.zeroed) {
            let start = self.loaded.starts[index];
            let mut write = |memory: &mut Mapping, offset: u64, bytes: &[u8]| match section.thread_local {
                true => template[(start + offset) as usize..][..bytes.len()].copy_from_slice(bytes),
                false => memory.write(start + offset, bytes),
            };
            write(&mut self.loaded.memory, 0, &section.bytes);
            for fixup in &section.fixups {
                let value = self.target_address(fixup).wrapping_add_signed(fixup.addend);
                if fixup.field == Field::Pointer {
                    write(&mut self.loaded.memory, fixup.offset, &value.to_le_bytes());
                } else {
                    let distance = value.wrapping_sub(self.loaded.memory.at(start + fixup.offset) as u64) as i64;
                    let too_far = |_| Diagnostic::new("the module's code and data span more than 2 GiB", None);
                    write(
                        &mut self.loaded.memory,
                        fixup.offset,
                        &i32::try_from(distance).map_err(too_far)?.to_le_bytes(),
                    );
                }
            }
        }
        Ok(())
    }

    fn target_address(&self, fixup: &Fixup) -> u64 {
        let name = match &fixup.target {
            Target::Place(place) => return self.loaded.address(*place),
            Target::Symbol(name) => name,
        };
        let index = self.symbols.get_index_of(name).expect("every referenced symbol is listed");
        let slot = |table: u64, bytes: u64| self.loaded.memory.at(table + index as u64 * bytes) as u64;
        match fixup.field {
            Field::Code(RelocationKind::Call) if !self.image.definitions.contains_key(name) => {
                slot(self.stubs, STUB_BYTES)
            }
            Field::Pointer | Field::Code(RelocationKind::Call | RelocationKind::Relative) => self.addresses[index],
            Field::Code(RelocationKind::Got | RelocationKind::TlsGeneralDynamic) => slot(self.entries, ENTRY_BYTES),
            Field::Code(RelocationKind::TlsInitialExec | RelocationKind::TlsLocalExec) => {
                unreachable!("the JIT asks for the general model")
            }
        }
    }
}

fn undefined(image: &Image, name: &Name) -> Diagnostic {
    Diagnostic::new(format!("undefined symbol `{name}`"), first_use(image, name))
}

fn first_use(image: &Image, name: &Name) -> Option<SourcePosition> {
    image.functions.iter().map(|function| function.source).find_map(|func| {
        let is_name = |&value| func.as_address(value).is_some_and(|address| address.0 == name);
        let user = func.all_ops().into_iter().find(|&op| func.operands(op).iter().any(is_name))?;
        func.position(func.loc(user))
    })
}
