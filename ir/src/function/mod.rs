//! A function's body: its storage, and every way to read and change it.
//!
//! The methods keep these invariants, so that no pass has to:
//!
//! - each value lists its uses, and each block the edges into it;
//! - a phi has one operand for each edge into its block, in the same order. A new edge brings
//!   poison until it is given a value, and an edge that goes takes its operands along;
//! - an edge belongs to its terminator, so moving a terminator to another block changes no phi.

mod clone;
mod compact;
mod edges;
mod layout;
mod loop_attrs;
mod ops;
mod order;
mod values;

pub use clone::CloneMap;
pub use edges::Edge;
pub use loop_attrs::{LoopAttrs, LoopHints, LoopOrigin};
pub use order::InsertPoint;
pub use values::{Use, ValueDef};

use crate::entity::Arena;
use crate::{Block, Constant, EntityMap, Loc, Name, Op, Origin, Region, Signature, SourcePosition, Type, Value};
use layout::{BlockData, RegionData};
use ops::{OpData, OpDetails};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use values::{ConstantData, ValueData};

/// Counts the changes to a function, so that a cached analysis can tell whether it still holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revision {
    /// Changes to blocks, edges and regions.
    pub control_flow: u64,
    /// Changes to edge weights and loop attributes.
    pub profile: u64,
    /// Changes to operations, their order and their operands.
    pub operations: u64,
}

/// The body of a function. It refers to nothing outside itself but by name.
#[derive(Clone, Debug)]
pub struct Function {
    name: Name,
    signature: Signature,
    entry_count: Option<u64>,
    first_run: Option<u64>,
    origins: Vec<Origin>,
    ops: Arena<Op, OpData>,
    op_details: Arena<Op, OpDetails>,
    blocks: Arena<Block, BlockData>,
    regions: Arena<Region, RegionData>,
    values: Arena<Value, ValueData>,
    uses: Arena<Value, SmallVec<[Use; 2]>>,
    value_names: EntityMap<Value, Option<Name>>,
    constants: Vec<ConstantData>,
    constant_values: FxHashMap<(Type, Constant), Value>,
    /// Regions other than the body that are alive, so that walks of a plain CFG need not look for them.
    nested_regions: usize,
    live_blocks: usize,
    live_ops: usize,
    /// Whether it has ever held an operation of a dialect.
    has_had_dialects: bool,
    /// The last revision of the control flow at which every block was known to be reachable.
    all_reachable_at: u64,
    revision: Revision,
}

impl Function {
    /// A function with an empty entry block, whose arguments are the parameters.
    pub fn new(name: Name, signature: Signature) -> Self {
        let params: Vec<Type> = signature.params.iter().map(|param| param.ty).collect();
        let mut func = Self {
            name,
            signature,
            entry_count: None,
            first_run: None,
            origins: Vec::new(),
            ops: Arena::new(),
            op_details: Arena::new(),
            blocks: Arena::new(),
            regions: Arena::new(),
            values: Arena::new(),
            uses: Arena::new(),
            value_names: EntityMap::default(),
            constants: Vec::new(),
            constant_values: FxHashMap::default(),
            nested_regions: 0,
            live_blocks: 0,
            live_ops: 0,
            has_had_dialects: false,
            all_reachable_at: 0,
            revision: Revision::default(),
        };
        func.create_region(None, &params);
        func
    }

    /// The name of its symbol.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Gives it another name. The caller brings its symbol, and whatever refers to it, into line.
    pub fn set_name(&mut self, name: Name) {
        self.name = name;
    }

    /// How often it has changed.
    #[inline]
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// How it is called.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Changes the signature. The caller brings the entry block's arguments and the returns into line.
    pub fn set_signature(&mut self, signature: Signature) {
        self.signature = signature;
    }

    /// The values of the parameters.
    #[inline]
    pub fn params(&self) -> &[Value] {
        self.block_args(self.entry())
    }

    /// How often training called it; none without a profile.
    #[inline]
    pub fn entry_count(&self) -> Option<u64> {
        self.entry_count
    }

    /// Records how often training called it.
    pub fn set_entry_count(&mut self, count: Option<u64>) {
        self.revision.profile += 1;
        self.entry_count = count;
    }

    /// Its place among the program's functions in the order in which training first called them, from one.
    #[doc(hidden)]
    pub fn first_run(&self) -> Option<u64> {
        self.first_run
    }

    /// Records its place in the order of first calls.
    #[doc(hidden)]
    pub fn set_first_run(&mut self, place: Option<u64>) {
        self.first_run = place;
    }

    /// The source functions that its locations are relative to. The first is its own.
    #[inline]
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// The location of a line and column in the source function that starts at `origin`.
    pub fn locate(&mut self, origin: &Origin, line: u32, column: u32) -> Loc {
        let index = self.origins.iter().rposition(|known| known == origin).unwrap_or(self.origins.len());
        let Ok(number) = u16::try_from(index + 1) else { return Loc::UNKNOWN };
        if index == self.origins.len() {
            self.origins.push(origin.clone());
        }
        let column = u16::try_from(column).unwrap_or(0);
        Loc { origin: number, column, line_offset: line.wrapping_sub(origin.line) as i32 }
    }

    /// The source function that `loc` lies in.
    #[inline]
    pub fn origin(&self, loc: Loc) -> Option<&Origin> {
        self.origins.get(usize::from(loc.origin).checked_sub(1)?)
    }

    /// The file, line and column of `loc`.
    #[inline]
    pub fn position(&self, loc: Loc) -> Option<SourcePosition> {
        let origin = self.origin(loc)?;
        let line = origin.line.wrapping_add_signed(loc.line_offset);
        Some(SourcePosition { file: origin.file.clone(), line, column: loc.column.into() })
    }

    /// How many blocks it has, those in regions included.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.live_blocks
    }

    /// How many operations it has, those in regions included.
    #[inline]
    pub fn op_count(&self) -> usize {
        self.live_ops
    }

    #[inline]
    pub(crate) fn may_have_dialects(&self) -> bool {
        self.has_had_dialects
    }

    /// An upper bound of the indexes of its values, for sizing dense tables.
    #[inline]
    pub fn value_capacity(&self) -> usize {
        self.values.len()
    }

    /// An upper bound of the indexes of its operations.
    #[inline]
    pub fn op_capacity(&self) -> usize {
        self.ops.len()
    }

    /// An upper bound of the indexes of its blocks.
    #[inline]
    pub fn block_capacity(&self) -> usize {
        self.blocks.len()
    }
}
