//! Writing a profile.

use super::*;
use crate::profile::BlockProfile;

impl Profile {
    /// The bytes of a `.hprof` file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.description();
        let values = self.functions.iter().flat_map(|function| &function.sites).flat_map(|site| site.counters);
        let first_runs = self.functions.iter().map(|function| function.first_run);
        let tables = self.functions.iter().filter_map(path_table).flatten();
        let sums = self.functions.iter().flat_map(summed_counters);
        bytes.extend(sums.chain(values).chain(first_runs).chain(tables).flat_map(u64::to_le_bytes));
        seal(bytes)
    }

    /// The start of [`Self::to_bytes`], up to the first counter. Of the counts, it holds only listed paths and traces.
    #[doc(hidden)]
    pub fn description(&self) -> Vec<u8> {
        let mut bytes = [*MAGIC, VERSION.to_le_bytes(), [0; 8]].concat();
        self.functions.iter().for_each(|function| section(&mut bytes, FUNCTION_TAG, |out| out.function(function)));
        self.traces.iter().for_each(|trace| section(&mut bytes, TRACE_TAG, |out| out.grammar(trace)));
        let counters = CounterLayout::of(&self.functions).bytes();
        bytes.extend(COUNTERS_TAG);
        bytes.extend((counters as u64).to_le_bytes());
        let length = (bytes.len() + counters + CHECKSUM_BYTES) as u64;
        bytes[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        bytes
    }
}

fn section(bytes: &mut Vec<u8>, tag: &[u8; 8], write: impl FnOnce(&mut Writer)) {
    let mut payload = Writer::default();
    write(&mut payload);
    bytes.extend(tag);
    bytes.extend((payload.0.len() as u64).to_le_bytes());
    bytes.extend(payload.0);
    bytes.resize(bytes.len().next_multiple_of(8), 0);
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn function(&mut self, function: &FunctionProfile) {
        [&function.name, &function.unit, &function.file].into_iter().for_each(|text| self.text(text));
        self.number(function.is_local);
        self.number(function.line);
        self.list(&function.blocks, |out, block| {
            out.number(block.line);
            out.number(block.is_open);
            out.list(&block.edges, |out, edge| out.number(u64::from(edge.target) << 1 | u64::from(edge.is_derived)));
        });
        self.list(&function.loops, |out, lp| {
            out.number(lp.header);
            out.number(lp.line);
            out.trips(&lp.trips);
        });
        self.list(&function.sites, |out, site| {
            out.text(&site.kind);
            out.number(site.block);
            out.number(site.line);
        });
        function.blocks.iter().for_each(|block| self.contents(block));
        self.paths(function.paths.as_ref());
    }

    fn contents(&mut self, block: &BlockProfile) {
        self.number(block.ends_paths);
        self.number(block.instructions);
        self.number(block.fingerprint);
        self.list(&block.lines, |out, &line| out.number(line));
        self.list(&block.calls, |out, call| {
            out.text(&call.callee);
            out.number(call.line);
            out.number(call.site.map_or(0, |site| u64::from(site) + 1));
        });
    }

    fn paths(&mut self, paths: Option<&PathProfile>) {
        let place = PATH_STORAGES.iter().position(|&storage| paths.is_some_and(|paths| paths.storage == storage));
        self.number(place.map_or(0, |place| place as u64 + 1));
        if let Some(paths) = paths.filter(|paths| paths.storage == PathStorage::Listed) {
            self.number(paths.lost);
            self.list(&paths.counts, |out, &(number, count)| [number, count].into_iter().for_each(|n| out.number(n)));
        }
    }

    fn grammar(&mut self, grammar: &Grammar) {
        let word = |item: &Item| if let Item::Word(word) = *item { Some(word) } else { None };
        let mut words: Vec<u64> = grammar.rules().iter().flatten().filter_map(word).collect();
        words.sort_unstable();
        words.dedup();
        self.list(&words, |out, &word| out.number(word));
        self.list(grammar.rules(), |out, rule| {
            out.list(rule, |out, &item| match item {
                Item::Word(word) => out.number(2 * words.partition_point(|&other| other < word) as u64),
                Item::Rule(rule) => out.number(2 * u64::from(rule) + 1),
            });
        });
    }

    fn trips(&mut self, trips: &Trips) {
        let numbers = match *trips {
            Trips::Uncounted => vec![TRIPS_UNCOUNTED],
            Trips::Known(count) => vec![TRIPS_KNOWN, count],
            Trips::Counted(sizes, _) => {
                vec![TRIPS_COUNTED, sizes.linear.into(), sizes.exponential.into(), sizes.modulo.into()]
            }
        };
        numbers.into_iter().for_each(|number| self.number(number));
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.number(items.len() as u64);
        items.iter().for_each(|item| write(self, item));
    }

    fn text(&mut self, text: &str) {
        self.number(text.len() as u64);
        self.0.extend(text.bytes());
    }

    /// Unsigned LEB128.
    fn number(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
    }
}
