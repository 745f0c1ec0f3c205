//! Writing a profile.

use super::*;

impl Profile {
    /// The bytes of a `.hprof` file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.description();
        let values = self.functions.iter().flat_map(|function| &function.sites).flat_map(|site| site.counters);
        bytes.extend(self.functions.iter().flat_map(summed_counters).chain(values).flat_map(u64::to_le_bytes));
        seal(bytes)
    }

    /// The start of [`Self::to_bytes`], up to the first counter. It does not depend on the counts.
    pub fn description(&self) -> Vec<u8> {
        let mut bytes = [*MAGIC, VERSION.to_le_bytes(), [0; 8]].concat();
        for function in &self.functions {
            let mut payload = Writer::default();
            payload.function(function);
            bytes.extend(FUNCTION_TAG);
            bytes.extend((payload.0.len() as u64).to_le_bytes());
            bytes.extend(payload.0);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        }
        let counters = CounterLayout::of(&self.functions).bytes();
        bytes.extend(COUNTERS_TAG);
        bytes.extend((counters as u64).to_le_bytes());
        let length = (bytes.len() + counters + CHECKSUM_BYTES) as u64;
        bytes[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        bytes
    }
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
