//! What the built-in passes know about loops and memory, in the few forms that passes of other crates can rely on.

use super::Context;
use crate::analysis::alias::{Aliases, Location};
use crate::analysis::scev::Scev;
use hopt_ir::analysis::Loop;
use hopt_ir::{Function, Op};

impl Context<'_> {
    /// Gives every loop a preheader, one back edge, and exit blocks of its own, whose phis are the only way out for
    /// its values. Panics if `func` has regions, which only a pass that is [`taking_regions`] can meet.
    ///
    /// [`taking_regions`]: super::Pass::taking_regions
    pub fn canonicalize_loops(&self, func: &mut Function) {
        assert!(!func.has_regions(), "only the loops of a plain CFG have a canonical form");
        crate::loops::form::canonicalize(func, self);
    }

    /// A number of back edges that `lp`, one of [`Self::loops`], is proved never to exceed between an entry and an exit.
    ///
    /// It finds the most in `for` regions and after [`Self::canonicalize_loops`].
    pub fn max_trip_count(&self, func: &Function, lp: Loop) -> Option<u64> {
        Scev::new(func, &self.loops(func), &self.dominators(func), lp).max_trip_count(lp)
    }

    /// Whether a store and another load or store may touch the same byte in one call, in whichever iterations.
    ///
    /// Alias tags are not consulted, so the answer holds in any order. It is true of all other operations.
    pub fn may_alias(&self, func: &Function, first: Op, second: Op) -> bool {
        let [Some(first), Some(second)] = [first, second].map(|op| Location::of(func, op)) else { return true };
        let is_fixed = |value| func.def_block(value).is_none_or(|block| block == func.entry());
        Aliases::new(self.symbols).may_alias_in_loop(func, &first.untyped(), &second.untyped(), is_fixed)
    }
}
