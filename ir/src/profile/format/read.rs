//! Reading a profile. Time and memory are linear in the file, whatever it holds.

use super::*;
use crate::Name;
use crate::profile::{BlockProfile, EdgeProfile, LoopProfile, Sections, SiteProfile};

type Result<T> = std::result::Result<T, FormatError>;

impl Profile {
    /// How many bytes [`Self::stated_length`] needs.
    pub const HEADER_BYTES: usize = HEADER_BYTES;

    /// The length that a file claims to have, if it starts like a profile.
    pub fn stated_length(start: &[u8]) -> Option<u64> {
        let length = start.get(HEADER_BYTES - 8..HEADER_BYTES).filter(|_| start.starts_with(MAGIC))?;
        Some(u64::from_le_bytes(length.try_into().ok()?))
    }

    /// Reads the bytes of a `.hprof` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut file = check_envelope(bytes)?;
        let (mut descriptions, mut counters) = (Vec::new(), None);
        while !file.is_done() {
            let (start, tag) = (file.offset, file.take(8)?);
            let length = file.word()?;
            let payload = file.split(length)?;
            file.take(length.wrapping_neg() % 8)?;
            if tag == FUNCTION_TAG {
                descriptions.push(payload);
            } else if tag == COUNTERS_TAG && counters.replace(payload).is_some() {
                return Err(error(start, "a second section of counters"));
            }
        }
        let mut counters = counters.ok_or_else(|| error(file.offset, "the counters are missing"))?;
        let functions = descriptions.iter_mut().map(|description| description.function(&mut counters));
        let mut functions = functions.collect::<Result<Vec<_>>>()?;
        for counter in functions.iter_mut().flat_map(|function| &mut function.sites).flat_map(|site| &mut site.counters)
        {
            *counter = counters.word()?;
        }
        if !counters.is_done() {
            return Err(error(counters.offset, "more counters than the functions need"));
        }
        Ok(Self { functions })
    }
}

/// Checks the header and the checksum, and returns the sections between them.
fn check_envelope(bytes: &[u8]) -> Result<Reader<'_>> {
    if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
        return Err(error(0, "not a profile of hopt's"));
    }
    if bytes.len() < HEADER_BYTES + CHECKSUM_BYTES {
        return Err(error(bytes.len(), "the profile is cut off within its header"));
    }
    let mut file = Reader { rest: &bytes[MAGIC.len()..], offset: MAGIC.len() };
    let version = file.word()?;
    if version != VERSION {
        return Err(error(MAGIC.len(), format!("the profile is of version {version}, and this hopt reads {VERSION}")));
    }
    let length = file.word()?;
    if length > bytes.len() as u64 {
        return Err(error(bytes.len(), format!("the profile is cut off: it should have {length} bytes")));
    }
    if length < bytes.len() as u64 {
        return Err(error(length as usize, "the profile is corrupt: it should end here"));
    }
    let end = bytes.len() - CHECKSUM_BYTES;
    let sections = file.split((end - HEADER_BYTES) as u64)?;
    if file.word()? != crc32fast::hash(&bytes[..end]).into() {
        return Err(error(end, "the profile is corrupt: its checksum does not match"));
    }
    Ok(sections)
}

fn error(offset: usize, message: impl Into<String>) -> FormatError {
    FormatError { offset, message: message.into() }
}

struct Reader<'a> {
    rest: &'a [u8],
    /// Where `rest` starts in the file.
    offset: usize,
}

impl<'a> Reader<'a> {
    /// Reads a function's section, and takes its sums from `counters`. Later versions may add to the section's end.
    fn function(&mut self, counters: &mut Self) -> Result<FunctionProfile> {
        let start = self.offset;
        let mut function = FunctionProfile {
            name: self.text()?,
            unit: self.text()?,
            file: self.text()?,
            is_local: self.number()? != 0,
            line: self.small()?,
            entries: counters.word()?,
            blocks: self.list(|this| this.block(counters))?,
            loops: self.list(|this| {
                Ok(LoopProfile { header: this.small()?, line: this.small()?, trips: this.trips(counters)? })
            })?,
            sites: self.list(Self::site)?,
        };
        let targets = function.blocks.iter().flat_map(|block| &block.edges).map(|edge| edge.target);
        let headers = function.loops.iter().map(|lp| lp.header);
        let named = targets.chain(headers).chain(function.sites.iter().map(|site| site.block)).max();
        if named.unwrap_or(0) as usize >= function.blocks.len() {
            return Err(error(start, format!("{:?} refers to a block that it does not have", function.name)));
        }
        if !flow::derive_counts(&mut function) {
            return Err(error(start, format!("the counters of {:?} do not determine its edges", function.name)));
        }
        Ok(function)
    }

    fn block(&mut self, counters: &mut Self) -> Result<BlockProfile> {
        let (line, is_open) = (self.small()?, self.number()? != 0);
        let edges = self.list(|this| {
            let code = this.small()?;
            let is_derived = code & 1 != 0;
            Ok(EdgeProfile { target: code >> 1, count: if is_derived { 0 } else { counters.word()? }, is_derived })
        })?;
        Ok(BlockProfile { line, is_open, edges })
    }

    fn trips(&mut self, counters: &mut Self) -> Result<Trips> {
        let start = self.offset;
        match self.number()? {
            TRIPS_UNCOUNTED => Ok(Trips::Uncounted),
            TRIPS_KNOWN => Ok(Trips::Known(self.number()?)),
            TRIPS_COUNTED => {
                let sizes = Sections { linear: self.small()?, exponential: self.small()?, modulo: self.small()? };
                if !sizes.is_valid() {
                    return Err(error(start, "a histogram has a section of an impossible size"));
                }
                Ok(Trips::Counted(sizes, (0..sizes.counters()).map(|_| counters.word()).collect::<Result<_>>()?))
            }
            other => Err(error(start, format!("unknown kind of loop record {other}"))),
        }
    }

    fn site(&mut self) -> Result<SiteProfile> {
        Ok(SiteProfile { kind: self.text()?, block: self.small()?, line: self.small()?, ..SiteProfile::default() })
    }

    /// Every item takes at least a byte, so a false length runs out of input before it runs out of memory.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    fn text(&mut self) -> Result<Name> {
        let (start, length) = (self.offset, self.number()?);
        str::from_utf8(self.take(length)?).map(Name::from).map_err(|_| error(start, "a name is not UTF-8"))
    }

    fn small(&mut self) -> Result<u32> {
        let start = self.offset;
        self.number()?.try_into().map_err(|_| error(start, "a number does not fit in 32 bits"))
    }

    /// Unsigned LEB128.
    fn number(&mut self) -> Result<u64> {
        let (start, mut number) = (self.offset, 0u128);
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            number |= u128::from(byte & 0x7f) << shift;
            if let (true, Ok(number)) = (byte < 0x80, number.try_into()) {
                return Ok(number);
            }
        }
        Err(error(start, "a number does not fit in 64 bits"))
    }

    fn word(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into().expect("eight bytes were taken")))
    }

    fn split(&mut self, length: u64) -> Result<Self> {
        Ok(Self { offset: self.offset, rest: self.take(length)? })
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(length).ok().and_then(|length| self.rest.split_off(..length));
        let taken = taken.ok_or_else(|| error(self.offset, "a section ends before its contents do"))?;
        self.offset += taken.len();
        Ok(taken)
    }

    fn is_done(&self) -> bool {
        self.rest.is_empty()
    }
}
