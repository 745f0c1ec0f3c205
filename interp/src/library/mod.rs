//! The part of the C library that the interpreter offers, as glibc has it in the "C" locale.
//!
//! It knows no files and no clock, so a run depends on its arguments and its input alone.

mod ctype;
mod decimal;
mod format;
mod math;
mod number;
mod openmp;
mod scan;
mod sort;
mod stdio;
mod stdlib;
mod string;

use crate::error::Result;
use crate::general::BYTES_PER_STEP;
use crate::interpreter::Limits;
use crate::memory::{Kind, Memory};
use hopt_ir::Type;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A function of the library.
pub(crate) type Builtin = fn(&mut Process<'_>, &Args) -> Result<Reply>;

/// The function called `name`.
pub(crate) fn function(name: &str) -> Option<Builtin> {
    // glibc's headers rename these.
    let name = ["__isoc99_", "__isoc23_", "_IO_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let name = name.strip_suffix("_unlocked").unwrap_or(name);
    let tables =
        [stdlib::function, string::function, stdio::function, ctype::function, math::function, openmp::function];
    tables.iter().find_map(|table| table(name))
}

/// The arguments of a call, none of them poison. Indexing gives the low 64 bits, or zero past the last.
pub(crate) struct Args {
    values: SmallVec<[(Type, u128); 4]>,
    low: SmallVec<[u64; 4]>,
}

impl Args {
    pub(crate) fn new(values: SmallVec<[(Type, u128); 4]>) -> Self {
        Self { low: values.iter().map(|value| value.1 as u64).collect(), values }
    }

    fn bits(&self, index: usize) -> u128 {
        self.values.get(index).map_or(0, |value| value.1)
    }

    fn int(&self, index: usize) -> i32 {
        self[index] as i32
    }

    fn double(&self, index: usize) -> f64 {
        f64::from_bits(self[index])
    }

    fn single(&self, index: usize) -> f32 {
        f32::from_bits(self[index] as u32)
    }
}

impl std::ops::Index<usize> for Args {
    type Output = u64;
    fn index(&self, index: usize) -> &u64 {
        self.low.get(index).unwrap_or(&0)
    }
}

/// What a library function asks of the machine.
pub(crate) enum Reply {
    /// To return these bits.
    Values(SmallVec<[u128; 2]>),
    /// To call a function of the program, and give its result to `then`.
    Call {
        function: u64,
        args: [u64; 3],
        then: Box<dyn Callback>,
    },
    Exit {
        status: i32,
        run_handlers: bool,
    },
    SetJump {
        buffer: u64,
    },
    LongJump {
        buffer: u64,
        value: i32,
    },
}

impl Reply {
    fn bits(bits: impl Into<u128>) -> Self {
        Self::Values(smallvec![bits.into()])
    }

    pub(crate) fn int(value: i64) -> Self {
        Self::bits(value as u64)
    }

    fn size(size: usize) -> Self {
        Self::bits(size as u64)
    }

    fn nothing() -> Self {
        Self::Values(SmallVec::new())
    }
}

/// The rest of a library function that has called the program.
pub(crate) trait Callback {
    fn resume(self: Box<Self>, process: &mut Process<'_>, answer: u128) -> Result<Reply>;
}

/// A function to call at exit.
pub(crate) struct Handler {
    pub(crate) function: u64,
    pub(crate) argument: u64,
}

/// The state of a program apart from its frames.
pub(crate) struct Process<'a> {
    pub(crate) memory: Memory,
    pub(crate) fuel: u64,
    full_tank: u64,
    pub(crate) streams: stdio::Streams<'a>,
    /// The last runs first.
    pub(crate) handlers: Vec<Handler>,
    /// Whether the program has exited without its handlers.
    pub(crate) ended: bool,
    /// The addresses of the library's own objects.
    statics: FxHashMap<&'static str, u64>,
    random: stdlib::Random,
    /// Where `strtok` goes on.
    next_token: u64,
    member: openmp::Member,
}

impl Process<'_> {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            memory: Memory::new(limits.memory),
            fuel: limits.fuel,
            full_tank: limits.fuel,
            streams: stdio::Streams::default(),
            handlers: Vec::new(),
            ended: false,
            statics: FxHashMap::default(),
            random: stdlib::Random::default(),
            next_token: 0,
            member: openmp::Member::ALONE,
        }
    }

    pub(crate) fn set_limits(&mut self, limits: &Limits) {
        (self.fuel, self.full_tank, self.memory.limit) = (limits.fuel, limits.fuel, limits.memory);
    }

    pub(crate) fn steps(&self) -> u64 {
        self.full_tank - self.fuel
    }

    /// The address of the library's variable called `name`.
    pub(crate) fn variable(&mut self, name: &str) -> Result<Option<u64>> {
        let Some(number) = stdio::STREAM_NAMES.iter().position(|&stream| stream == name) else { return Ok(None) };
        let file = self.stream_address(number)?;
        self.memory.allocate_with(&file.to_le_bytes(), Kind::Variable(name.into())).map(Some)
    }

    /// The address of one of the library's objects, which `contents` fills when it is first needed.
    fn object(&mut self, name: &'static str, contents: impl FnOnce(&mut Self) -> Result<Vec<u8>>) -> Result<u64> {
        if let Some(&address) = self.statics.get(name) {
            return Ok(address);
        }
        let bytes = contents(self)?;
        let address = self.memory.allocate_with(&bytes, Kind::Variable(name.into()))?;
        self.statics.insert(name, address);
        Ok(address)
    }

    fn errno_address(&mut self) -> Result<u64> {
        self.object("errno", |_| Ok(vec![0; 4]))
    }

    fn set_errno(&mut self, code: u32) -> Result<()> {
        let address = self.errno_address()?;
        self.memory.write(address, &code.to_le_bytes())
    }

    /// Takes the fuel for going over `bytes` bytes.
    fn charge(&mut self, bytes: u64) {
        self.fuel = self.fuel.saturating_sub(bytes / BYTES_PER_STEP);
    }

    /// A copy of the C string at `address`, without its terminator.
    fn string(&mut self, address: u64) -> Result<Vec<u8>> {
        let text = self.memory.string(address)?.to_vec();
        self.charge(text.len() as u64);
        Ok(text)
    }

    /// Writes `text` and a terminator.
    fn write_string(&mut self, address: u64, text: &[u8]) -> Result<()> {
        self.memory.write(address, &[text, &[0]].concat())
    }
}

const ENOMEM: u32 = 12;
const EINVAL: u32 = 22;
const ERANGE: u32 = 34;
