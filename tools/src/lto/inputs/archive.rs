//! Archives, ordinary and thin. Only the index and the headers of the wanted members are read.

use super::file::Extent;
use crate::Error;
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub(super) const MAGIC: &[u8] = b"!<arch>\n";
pub(super) const THIN_MAGIC: &[u8] = b"!<thin>\n";
const HEADER_BYTES: u64 = 60;

/// A member is known by the offset of its header.
pub(super) struct Archive {
    whole: Extent,
    is_thin: bool,
    long_names: Vec<u8>,
    first_member: u64,
    /// The first member that defines each symbol.
    pub(super) symbols: FxHashMap<Box<str>, u64>,
}

struct Header {
    name: Vec<u8>,
    size: u64,
}

impl Archive {
    pub(super) fn open(whole: Extent, is_thin: bool) -> Result<Self, Error> {
        let (file, first_member) = (whole.open()?, MAGIC.len() as u64);
        let mut archive = Self { whole, is_thin, long_names: Vec::new(), first_member, symbols: FxHashMap::default() };
        archive.read_tables(&file).ok_or_else(|| archive.whole.cut_off())?;
        Ok(archive)
    }

    pub(super) fn path(&self) -> &Path {
        &self.whole.path
    }

    fn read_tables(&mut self, file: &File) -> Option<()> {
        while self.first_member < self.whole.size {
            let (start, Header { name, size }) =
                (self.first_member + HEADER_BYTES, self.header(file, self.first_member)?);
            match &name[..] {
                b"/" => self.read_index(&self.bytes(file, start, size)?, 4)?,
                b"/SYM64/" => self.read_index(&self.bytes(file, start, size)?, 8)?,
                b"//" => self.long_names = self.bytes(file, start, size)?,
                _ => break,
            }
            self.first_member = (start + size).next_multiple_of(2);
        }
        Some(())
    }

    /// A count, that many offsets, and that many names.
    fn read_index(&mut self, bytes: &[u8], width: usize) -> Option<()> {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        let (count, rest) = bytes.split_at_checked(width)?;
        let (offsets, names) = rest.split_at_checked((number(count) as usize).checked_mul(width)?)?;
        for (offset, name) in offsets.chunks(width).zip(names.split(|&byte| byte == 0)) {
            self.symbols.entry(String::from_utf8_lossy(name).into()).or_insert(number(offset));
        }
        Some(())
    }

    fn bytes(&self, file: &File, start: u64, size: u64) -> Option<Vec<u8>> {
        let mut bytes = (start.checked_add(size)? <= self.whole.size).then(|| vec![0; size as usize])?;
        file.read_exact_at(&mut bytes, start).ok().map(|()| bytes)
    }

    fn header(&self, file: &File, offset: u64) -> Option<Header> {
        let bytes = self.bytes(file, offset, HEADER_BYTES).filter(|bytes| bytes.ends_with(b"`\n"))?;
        let size = std::str::from_utf8(&bytes[48..58]).ok()?.trim().parse().ok()?;
        Some(Header { name: bytes[..16].trim_ascii_end().to_vec(), size })
    }

    pub(super) fn members(&self) -> Result<Vec<u64>, Error> {
        let (file, mut members, mut offset) = (self.whole.open()?, Vec::new(), self.first_member);
        while offset < self.whole.size {
            members.push(offset);
            let size = self.header(&file, offset).ok_or_else(|| self.whole.cut_off())?.size;
            offset = (offset + HEADER_BYTES + if self.is_thin { 0 } else { size }).next_multiple_of(2);
        }
        Ok(members)
    }

    pub(super) fn member(&self, offset: u64) -> Result<Extent, Error> {
        let Header { name, size } = self.header(&self.whole.open()?, offset).ok_or_else(|| self.whole.cut_off())?;
        let long_name = || {
            let start = std::str::from_utf8(name.strip_prefix(b"/")?).ok()?.parse::<usize>().ok()?;
            self.long_names.get(start..)?.split(|&byte| byte == b'\n').next()
        };
        let name = long_name().unwrap_or(&name);
        let name = OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name));
        let (label, start) = (format!("{}({})", self.whole.label, name.display()), offset + HEADER_BYTES);
        if self.is_thin {
            Ok(Extent { label, ..Extent::of_file(self.whole.path.with_file_name("").join(name))? })
        } else if start + size > self.whole.size {
            Err(self.whole.cut_off())
        } else {
            Ok(Extent { label, path: self.whole.path.clone(), start, size })
        }
    }
}
