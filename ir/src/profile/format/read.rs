//! Reading a profile. Time and memory are linear in the file, whatever it holds.

use super::*;
use crate::Name;
use crate::profile::{BlockProfile, CallProfile, EdgeProfile, LoopProfile, Sections, SiteProfile};

type Result<T> = std::result::Result<T, FormatError>;

impl Profile {
    /// How many bytes [`Self::stated_length`] needs.
    #[doc(hidden)]
    pub const HEADER_BYTES: usize = HEADER_BYTES;

    /// The length that a file claims to have, if it starts like a profile.
    #[doc(hidden)]
    pub fn stated_length(start: &[u8]) -> Option<u64> {
        let length = start.get(HEADER_BYTES - 8..HEADER_BYTES).filter(|_| start.starts_with(MAGIC))?;
        Some(u64::from_le_bytes(length.try_into().ok()?))
    }

    /// Reads the bytes of a `.hprof` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (mut file, version) = check_envelope(bytes)?;
        let (mut descriptions, mut traces, mut counters) = (Vec::new(), Vec::new(), None);
        while !file.is_done() {
            let (start, tag) = (file.offset, file.take(8)?);
            let length = file.word()?;
            let mut payload = file.split(length)?;
            file.take(length.wrapping_neg() % 8)?;
            if tag == FUNCTION_TAG {
                descriptions.push(payload);
            } else if tag == TRACE_TAG {
                traces.push(payload.grammar()?);
            } else if tag == COUNTERS_TAG && counters.replace(payload).is_some() {
                return Err(error(start, "a second section of counters"));
            }
        }
        let mut counters = counters.ok_or_else(|| error(file.offset, "the counters are missing"))?;
        let functions = descriptions.iter_mut().map(|description| description.function(&mut counters, version));
        let mut functions = functions.collect::<Result<Vec<_>>>()?;
        for counter in functions.iter_mut().flat_map(|function| &mut function.sites).flat_map(|site| &mut site.counters)
        {
            *counter = counters.word()?;
        }
        for function in functions.iter_mut().filter(|_| version > 1) {
            function.first_run = counters.word()?;
        }
        functions.iter_mut().try_for_each(|function| counters.path_table(function))?;
        if !counters.is_done() {
            return Err(error(counters.offset, "more counters than the functions need"));
        }
        Ok(Self { functions, traces })
    }
}

/// Checks the header and the checksum, and returns the sections between them, and the version.
fn check_envelope(bytes: &[u8]) -> Result<(Reader<'_>, u64)> {
    if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
        return Err(error(0, "not a profile of hopt's"));
    }
    if bytes.len() < HEADER_BYTES + CHECKSUM_BYTES {
        return Err(error(bytes.len(), "the profile is cut off within its header"));
    }
    let mut file = Reader { rest: &bytes[MAGIC.len()..], offset: MAGIC.len() };
    let version = file.word()?;
    if !(1..=VERSION).contains(&version) {
        return Err(error(
            MAGIC.len(),
            format!("the profile is of version {version}, and this hopt reads 1 to {VERSION}"),
        ));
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
    Ok((sections, version))
}

/// How many paths `function` has. Fails if it has a count for any other.
fn check_paths(function: &FunctionProfile, offset: usize) -> Result<u64> {
    let last = function.paths.as_ref().and_then(|paths| paths.counts.last());
    let total = PathNumbering::new(function).map(|numbering| numbering.total());
    let total = total.filter(|&total| last.is_none_or(|entry| entry.0 < total));
    total.ok_or_else(|| error(offset, format!("the paths of {:?} do not fit its blocks", function.name)))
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
    fn function(&mut self, counters: &mut Self, version: u64) -> Result<FunctionProfile> {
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
            ..FunctionProfile::default()
        };
        let targets = function.blocks.iter().flat_map(|block| &block.edges).map(|edge| edge.target);
        let headers = function.loops.iter().map(|lp| lp.header);
        let named = targets.chain(headers).chain(function.sites.iter().map(|site| site.block)).max();
        if named.unwrap_or(0) as usize >= function.blocks.len() {
            return Err(error(start, format!("{:?} refers to a block that it does not have", function.name)));
        }
        if version > 1 {
            function.blocks.iter_mut().try_for_each(|block| self.contents(block, function.sites.len()))?;
            self.paths(&mut function, counters)?;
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
        Ok(BlockProfile { line, is_open, edges, ..BlockProfile::default() })
    }

    fn contents(&mut self, block: &mut BlockProfile, sites: usize) -> Result<()> {
        (block.ends_paths, block.instructions, block.fingerprint) = (self.number()? != 0, self.small()?, self.small()?);
        block.lines = self.list(Self::small)?;
        block.calls = self.list(|this| {
            let call = CallProfile { callee: this.text()?, line: this.small()?, site: this.small()?.checked_sub(1) };
            match call.site.is_some_and(|site| site as usize >= sites) {
                true => Err(error(this.offset, "a call refers to a site that its function does not have")),
                false => Ok(call),
            }
        })?;
        Ok(())
    }

    /// Reads the counts of the paths, unless they are in a table.
    fn paths(&mut self, function: &mut FunctionProfile, counters: &mut Self) -> Result<()> {
        let start = self.offset;
        let Some(place) = self.small()?.checked_sub(1) else { return Ok(()) };
        let &storage = PATH_STORAGES.get(place as usize).ok_or_else(|| error(start, "unknown kind of path record"))?;
        let paths = function.paths.insert(PathProfile::default());
        match storage {
            PathStorage::Table => paths.storage = storage,
            PathStorage::Listed => {
                paths.lost = self.number()?;
                paths.add(self.list(|this| Ok((this.number()?, this.number()?)))?);
            }
            PathStorage::Array | PathStorage::ArrayForEdges => {
                let numbers = 0..check_paths(function, start)?;
                let counts = numbers.map(|number| Ok((number, counters.word()?))).collect::<Result<Vec<_>>>()?;
                function.paths.get_or_insert_default().add(counts);
            }
        }
        if storage == PathStorage::ArrayForEdges {
            function.derive_edges_from_paths();
        }
        check_paths(function, start).map(drop)
    }

    fn path_table(&mut self, function: &mut FunctionProfile) -> Result<()> {
        let Some(paths) = function.paths.as_mut().filter(|paths| paths.storage == PathStorage::Table) else {
            return Ok(());
        };
        let (start, mut counts) = (self.offset, Vec::new());
        for _ in 0..=PathProfile::TABLE_SLOTS {
            match (self.word()?, self.word()?) {
                (0, count) => paths.lost = paths.lost.saturating_add(count),
                (key, count) => counts.push((key - 1, count)),
            }
        }
        paths.add(counts);
        paths.storage = PathStorage::Listed;
        check_paths(function, start).map(drop)
    }

    fn grammar(&mut self) -> Result<Grammar> {
        let (start, words) = (self.offset, self.list(Self::number)?);
        let unknown = || error(start, "a trace has a rule that is too short, or refers to what it does not have");
        let item = |this: &mut Self| match this.small()? {
            code if code & 1 != 0 => Ok(Item::Rule(code >> 1)),
            code => words.get(code as usize >> 1).map(|&word| Item::Word(word)).ok_or_else(unknown),
        };
        Grammar::new(self.list(|this| this.list(item))?).ok_or_else(unknown)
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
