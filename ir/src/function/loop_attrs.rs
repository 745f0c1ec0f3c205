//! What a loop carries with it through transforms.

use super::Function;
use crate::flags::flag_set;
use crate::profile::Histogram;
use crate::{Block, Loc, Name};

/// The identity, profile and pragmas of a loop.
///
/// They sit on the header, which for a `for` or `while` is the entry of its first region. A pass
/// that gives a loop another header moves them there. On any other block they mean nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LoopAttrs {
    /// The source loop that this one is, or is a copy of.
    pub origin: Option<LoopOrigin>,
    /// Where the loop statement starts.
    pub loc: Loc,
    /// The distribution of its count.
    pub trips: Option<Histogram>,
    /// Promises, requests and what has been done to it.
    pub hints: LoopHints,
    /// The unroll factor that a pragma asks for.
    pub unroll_count: Option<u32>,
    /// The vector width that a pragma asks for.
    pub vector_width: Option<u32>,
    /// The interleave count that a pragma asks for.
    pub interleave_count: Option<u32>,
    /// The chunks in which a pragma asks for it to be tuned at run time.
    pub tune_chunks: Option<u32>,
}

/// Names a loop as it was when it was instrumented.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopOrigin {
    /// The function that it was in.
    pub function: Name,
    /// Its number among that function's loops.
    pub index: u32,
}

flag_set! {
    /// Promises and requests about a loop, and marks that keep a transform from repeating itself.
    pub struct LoopHints {
        /// Running forever without an effect is undefined, as for most loops of C11.
        MUST_PROGRESS = 0 "mustprogress",
        /// Do not unroll it.
        NO_UNROLL = 1 "nounroll",
        /// Unroll it, whatever the cost model says.
        UNROLL = 2 "unroll",
        /// Unroll it completely, if its count is known.
        UNROLL_FULLY = 3 "unroll_full",
        /// Do not vectorize it.
        NO_VECTORIZE = 4 "novectorize",
        /// Vectorize it, whatever the cost model says.
        VECTORIZE = 5 "vectorize",
        /// It is what remains after peeling.
        PEELED = 6 "peeled",
        /// It runs only when a guard rejects a faster version.
        FALLBACK = 7 "fallback",
        /// It runs the iterations that an unrolled or vector loop leaves over.
        REMAINDER = 8 "remainder",
        /// Within one entry, no iteration touches bytes that another writes. Whatever adds accesses to it drops this.
        INDEPENDENT = 9 "independent",
        /// Each of its iterations is a vector step.
        VECTORIZED = 10 "vectorized",
    }
}

impl Function {
    /// The attributes of the loop whose header is `block`.
    #[inline]
    pub fn loop_attrs(&self, block: Block) -> Option<&LoopAttrs> {
        self.blocks[block].loop_attrs.as_deref()
    }

    /// The attributes of the loop whose header is `block`, created if it has none.
    pub fn loop_attrs_mut(&mut self, block: Block) -> &mut LoopAttrs {
        self.revision.profile += 1;
        self.blocks[block].loop_attrs.get_or_insert_default()
    }

    /// Removes the loop attributes from `block`.
    pub fn take_loop_attrs(&mut self, block: Block) -> Option<LoopAttrs> {
        self.revision.profile += 1;
        self.blocks[block].loop_attrs.take().map(|attrs| *attrs)
    }
}
