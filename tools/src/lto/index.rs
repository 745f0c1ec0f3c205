//! The index of an object: all that planning knows of it.
//!
//! These types are the stored format, field by field in postcard's encoding. To change one is to make a new
//! [`VERSION`], and the earlier versions must still be read. They hold no opcode or type, so the IR can grow freely.
//! Nor do they hold the compiler's version, and each variant is stored as the number that is written beside it.

use hopt_ir::FunctionAttrs;
use serde::{Deserialize, Serialize};
use serde_repr::{Deserialize_repr, Serialize_repr};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"hopt-lto";
/// The version that is written, and the newest that is read.
const VERSION: u32 = 1;

/// A position in [`Graph::symbols`].
pub(super) type SymbolId = u32;
/// A position in [`Graph::definitions`].
pub(super) type Node = u32;

/// One unit of compilation.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Index {
    pub(super) source: String,
    /// The options of hcc that say how to optimize it.
    pub(super) options: Vec<String>,
    /// How many operations it executed in training.
    pub(super) executed: f64,
    /// Functions with their priorities.
    pub(super) constructors: Vec<(SymbolId, u32)>,
    pub(super) destructors: Vec<(SymbolId, u32)>,
    pub(super) graph: Graph,
}

/// Symbols and what their definitions refer to, in flat tables, so that a million of them are small.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Graph {
    pub(super) names: String,
    pub(super) symbols: Vec<Symbol>,
    pub(super) definitions: Vec<Definition>,
    pub(super) uses: Vec<Use>,
    pub(super) calls: Vec<Call>,
    pub(super) arguments: Vec<Argument>,
}

/// A stretch of one of the tables.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Span {
    start: u32,
    length: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Symbol {
    pub(super) name: Span,
    pub(super) binding: Binding,
    pub(super) visibility: Visibility,
    pub(super) definition: Option<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub(super) enum Binding {
    Local = 0,
    Strong = 1,
    Weak = 2,
    Common = 3,
    /// Only the profile names it, as the target of an indirect call. It may be a static function of another unit.
    Guessed = 4,
}

/// Of several, the linker takes the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub(super) enum Visibility {
    #[default]
    Default = 0,
    Protected = 1,
    Hidden = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub(super) enum Kind {
    #[default]
    Function = 0,
    Variable = 1,
    /// Another name for the function that is its one use.
    Alias = 2,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Definition {
    pub(super) symbol: SymbolId,
    pub(super) kind: Kind,
    /// The operations of a function, or the bytes of a variable.
    pub(super) size: u64,
    /// The size of a function with a discount on what training never ran.
    pub(super) hot_size: u32,
    pub(super) align: u32,
    /// Whether it must be kept although nothing refers to it.
    pub(super) is_kept: bool,
    pub(super) has_section: bool,
    pub(super) is_thread_local: bool,
    pub(super) is_constant: bool,
    /// Whether a variable would take no more room in the file as a constant.
    pub(super) is_compact: bool,
    pub(super) is_inlinable: bool,
    pub(super) has_cycles: bool,
    pub(super) attrs: Attrs,
    /// What would hold of it if its direct calls did nothing.
    pub(super) own_effects: Attrs,
    pub(super) parameters: Parameters,
    /// The parameters that are used, one bit each.
    pub(super) used: u16,
    /// The parameters that decide a branch, divide, or are called.
    pub(super) steering: u16,
    pub(super) uses: Span,
    pub(super) calls: Span,
    pub(super) body: Body,
}

/// What a function promises about its first parameters, one bit each.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Parameters {
    /// The promises hold for the calls that have this [`shape`](super::body::shape).
    pub(super) shape: u64,
    pub(super) no_capture: u16,
    pub(super) read_only: u16,
}

/// Where the text of a definition is among the object's bodies.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Body {
    pub(super) offset: u64,
    pub(super) length: u32,
    pub(super) checksum: u64,
    /// The same without source locations, so that it stays when the lines above it change.
    pub(super) hash: u64,
}

/// A reference other than a direct call.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Use {
    pub(super) symbol: SymbolId,
    pub(super) access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub(super) enum Access {
    Read = 0,
    Write = 1,
    /// Both.
    Update = 2,
    /// The address is passed on, but only to be read.
    Lend = 3,
    /// The address goes where it cannot be followed.
    Any = 4,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) callee: SymbolId,
    /// Whether it is an indirect call, which training saw go to the callee.
    pub(super) is_guess: bool,
    pub(super) shape: u64,
    /// Those of the call and of the callee's declaration.
    pub(super) attrs: Attrs,
    pub(super) reach: Reach,
    /// The operations that the call itself takes.
    pub(super) size: u16,
    /// How often it runs in one call of its function.
    pub(super) frequency: f32,
    /// How often it ran in training.
    pub(super) count: Option<f32>,
    pub(super) is_cold: bool,
    pub(super) arguments: Span,
}

/// What the pointers among the arguments of a call point into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub(super) enum Reach {
    Frame = 0,
    Arguments = 1,
    Anywhere = 2,
}

/// An argument of which something is known. Only the first sixteen are looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Argument {
    pub(super) position: u8,
    pub(super) value: Passed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "(u8, u64)", try_from = "(u8, u64)")]
pub(super) enum Passed {
    Bits(u64),
    Function(SymbolId),
    /// The caller's own parameter.
    Parameter(u8),
}

impl From<Passed> for (u8, u64) {
    fn from(passed: Passed) -> Self {
        match passed {
            Passed::Bits(bits) => (0, bits),
            Passed::Function(symbol) => (1, symbol.into()),
            Passed::Parameter(position) => (2, position.into()),
        }
    }
}

impl TryFrom<(u8, u64)> for Passed {
    type Error = &'static str;

    fn try_from((tag, number): (u8, u64)) -> Result<Self, Self::Error> {
        match tag {
            0 => Ok(Self::Bits(number)),
            1 if let Ok(symbol) = number.try_into() => Ok(Self::Function(symbol)),
            2 if let Ok(position) = number.try_into() => Ok(Self::Parameter(position)),
            _ => Err("not an argument"),
        }
    }
}

/// The attributes that planning goes by, numbered apart from the IR's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Attrs(u16);

impl Attrs {
    const STORED: [FunctionAttrs; 12] = [
        FunctionAttrs::NO_READ,
        FunctionAttrs::NO_WRITE,
        FunctionAttrs::ARGUMENT_MEMORY,
        FunctionAttrs::WILL_RETURN,
        FunctionAttrs::NO_RETURN,
        FunctionAttrs::RETURNS_TWICE,
        FunctionAttrs::NO_INLINE,
        FunctionAttrs::ALWAYS_INLINE,
        FunctionAttrs::INLINE_HINT,
        FunctionAttrs::COLD,
        FunctionAttrs::HOT,
        FunctionAttrs::OPTIMIZE_SIZE,
    ];

    pub(super) fn new(attrs: FunctionAttrs) -> Self {
        Self((0..).zip(Self::STORED).map(|(bit, attr)| u16::from(attrs.contains(attr)) << bit).sum())
    }

    pub(super) fn get(self) -> FunctionAttrs {
        let set = (0..).zip(Self::STORED).filter(|&(bit, _)| self.0 >> bit & 1 != 0);
        set.fold(FunctionAttrs::NONE, |all, (_, attr)| all | attr)
    }
}

impl Span {
    pub(super) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, length: (end - start) as u32 }
    }

    /// Adds `items` to `table`, and says where they went.
    pub(super) fn push<T>(table: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = table.len();
        table.extend(items);
        Self::new(start, table.len())
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

impl Index {
    /// The magic, the version, the checksum of the rest, and the fields.
    pub(super) fn encode(&self) -> Vec<u8> {
        let fields = postcard::to_extend(self, Vec::new()).expect("every field has an encoding");
        [&MAGIC[..], &VERSION.to_le_bytes(), &xxh3_64(&fields).to_le_bytes(), &fields].concat()
    }

    /// The error completes a sentence about the object.
    pub(super) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let damaged = || "is damaged: its index does not match its checksum".to_owned();
        let (version, rest) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        let (version, (checksum, fields)) =
            (u32::from_le_bytes(*version), rest.split_first_chunk().ok_or_else(damaged)?);
        if version > VERSION {
            return Err(format!("has version {version} of the -flto format, but this hcc reads only up to {VERSION}"));
        }
        match postcard::take_from_bytes::<Self>(fields) {
            Ok((_, rest)) if rest.starts_with(MAGIC) => {
                Err("holds several -flto objects that `ld -r` has joined; join them with `hcc -r`".into())
            }
            Ok((index, _)) if version != 0 && xxh3_64(fields).to_le_bytes() == *checksum && index.is_sound() => {
                Ok(index)
            }
            _ => Err(damaged()),
        }
    }

    /// Whether everything that it refers to exists.
    fn is_sound(&self) -> bool {
        let Graph { names, symbols, definitions, uses, calls, arguments } = &self.graph;
        let exists = |symbol: SymbolId| (symbol as usize) < symbols.len();
        let symbol_is_sound = |(id, symbol): (SymbolId, &Symbol)| {
            let points_back = |node: Node| definitions.get(node as usize).is_some_and(|found| found.symbol == id);
            names.get(symbol.name.range()).is_some() && symbol.definition.is_none_or(points_back)
        };
        let definition_is_sound = |(node, definition): (Node, &Definition)| {
            symbols.get(definition.symbol as usize).is_some_and(|symbol| symbol.definition == Some(node))
                && definition.uses.range().end <= uses.len()
                && definition.calls.range().end <= calls.len()
        };
        let argument_is_sound = |argument: &Argument| {
            argument.position < 16 && !matches!(argument.value, Passed::Function(symbol) if !exists(symbol))
        };
        (0..).zip(symbols).all(symbol_is_sound)
            && (0..).zip(definitions).all(definition_is_sound)
            && uses.iter().all(|used| exists(used.symbol))
            && calls.iter().all(|call| exists(call.callee) && call.arguments.range().end <= arguments.len())
            && arguments.iter().all(argument_is_sound)
            && self.constructors.iter().chain(&self.destructors).all(|call| exists(call.0))
    }
}

impl Graph {
    pub(super) fn name(&self, symbol: SymbolId) -> &str {
        &self.names[self.symbols[symbol as usize].name.range()]
    }

    /// Adds the tables of `other`, renumbered. It says no if 32 bits cannot number them all.
    pub(super) fn append(&mut self, other: Self) -> bool {
        let lengths = |graph: &Self| {
            let Self { names, symbols, definitions, uses, calls, arguments } = graph;
            [names.len(), symbols.len(), definitions.len(), uses.len(), calls.len(), arguments.len()]
        };
        if lengths(self).into_iter().zip(lengths(&other)).any(|(own, more)| own + more >= u32::MAX as usize) {
            return false;
        }
        let [names, symbols, definitions, uses, calls, arguments] = lengths(self).map(|length| length as u32);
        self.names += &other.names;
        self.symbols.extend(other.symbols.into_iter().map(|mut symbol| {
            symbol.name.start += names;
            Symbol { definition: symbol.definition.map(|node| node + definitions), ..symbol }
        }));
        self.definitions.extend(other.definitions.into_iter().map(|mut definition| {
            definition.symbol += symbols;
            definition.uses.start += uses;
            definition.calls.start += calls;
            definition
        }));
        self.uses.extend(other.uses.into_iter().map(|used| Use { symbol: used.symbol + symbols, ..used }));
        self.calls.extend(other.calls.into_iter().map(|mut call| {
            call.arguments.start += arguments;
            Call { callee: call.callee + symbols, ..call }
        }));
        self.arguments.extend(other.arguments.into_iter().map(|argument| match argument.value {
            Passed::Function(symbol) => Argument { value: Passed::Function(symbol + symbols), ..argument },
            _ => argument,
        }));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It has every variant, and no two fields of one type agree throughout, so that any change of order shows.
    fn sample() -> Index {
        let span = |start, length| Span { start, length };
        let bindings = [Binding::Local, Binding::Strong, Binding::Weak, Binding::Common, Binding::Guessed];
        let symbols = (0..).zip(bindings).map(|(id, binding)| Symbol {
            name: span(id, 1),
            binding,
            visibility: [Visibility::Default, Visibility::Protected, Visibility::Hidden][id as usize % 3],
            definition: (id < 3).then_some(id),
        });
        let definitions = (0..).zip([Kind::Function, Kind::Variable, Kind::Alias]).map(|(symbol, kind)| {
            let flag = |number: u32| number >> symbol & 1 != 0;
            Definition {
                symbol,
                kind,
                size: 300,
                hot_size: 20,
                align: 16,
                is_kept: flag(1),
                has_section: flag(2),
                is_thread_local: flag(3),
                is_constant: flag(4),
                is_compact: flag(5),
                is_inlinable: flag(6),
                has_cycles: flag(7),
                attrs: Attrs(21),
                own_effects: Attrs(22),
                parameters: Parameters { shape: 23, no_capture: 24, read_only: 25 },
                used: 26,
                steering: 27,
                uses: span(1, 4),
                calls: span(0, 3),
                body: Body { offset: 28, length: 29, checksum: 30, hash: 31 },
            }
        });
        let accesses = [Access::Read, Access::Write, Access::Update, Access::Lend, Access::Any];
        let calls = [Reach::Frame, Reach::Arguments, Reach::Anywhere].map(|reach| Call {
            callee: 4,
            is_guess: true,
            shape: 40,
            attrs: Attrs(41),
            reach,
            size: 42,
            frequency: 0.5,
            count: Some(43.0),
            is_cold: false,
            arguments: span(1, 2),
        });
        let passed = [Passed::Bits(u64::MAX), Passed::Function(3), Passed::Parameter(15)];
        let graph = Graph {
            names: "abcde".into(),
            symbols: symbols.collect(),
            definitions: definitions.collect(),
            uses: accesses.map(|access| Use { symbol: 2, access }).into(),
            calls: calls.into(),
            arguments: passed.map(|value| Argument { position: 9, value }).into(),
        };
        let (constructors, destructors) = (vec![(0, 101)], vec![(2, 102)]);
        Index { source: "unit.c".into(), options: vec!["-O2".into()], executed: 1e6, constructors, destructors, graph }
    }

    #[test]
    fn every_field_of_version_1_keeps_its_meaning() {
        let stored = Index::decode(include_bytes!("version-1.index")).unwrap();
        assert_eq!(format!("{stored:#?}"), format!("{:#?}", sample()));
        let bits: Vec<_> = (0..16).flat_map(|bit| Attrs(1 << bit).get().names()).collect();
        let expected = "noread nowrite argmemonly willreturn noreturn returns_twice noinline alwaysinline inlinehint";
        assert_eq!(bits.join(" "), format!("{expected} cold hot optsize"));
    }

    #[test]
    fn every_damage_is_noticed() {
        let bytes = Index { source: "unit.c".into(), options: vec!["-O2".into()], ..Index::default() }.encode();
        assert_eq!(Index::decode(&bytes).unwrap().source, "unit.c");
        for position in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[position] ^= 1;
            assert!(Index::decode(&flipped).is_err() && Index::decode(&bytes[..position]).is_err(), "{position}");
        }
    }

    #[test]
    fn a_later_version_is_named() {
        let mut bytes = Index::default().encode();
        bytes[MAGIC.len()] = 9;
        assert!(Index::decode(&bytes).unwrap_err().contains("version 9"));
    }

    #[test]
    fn a_checksum_does_not_vouch_for_references() {
        assert!(Index::decode(&Index { constructors: vec![(3, 0)], ..Index::default() }.encode()).is_err());
    }
}
