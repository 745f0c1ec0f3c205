//! The things that can be done with a loop, and the outcome of weighing them.

use super::Stage;
use crate::vector::VectorPlan;
use std::fmt::{self, Display};

/// How an unrolled loop runs the bodies that do not fill an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remainder {
    /// Every body keeps its exits, so nothing is left over.
    Exits,
    /// In the original loop.
    Loop,
    /// In a row of copies.
    Copies,
}

/// One way to run a loop. All numbers are of bodies.
///
/// A plan that takes only some of the entries leaves the loop behind for the others, to be planned in
/// its turn. That is how a dispatch on the count between several plans comes about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    Leave,
    Version(u64),
    Peel(u64),
    BranchFree { least: u64, most: u64 },
    Vector(VectorPlan),
    Unroll { factor: u64, remainder: Remainder },
}

impl Plan {
    /// The stage whose pass carries it out.
    pub(super) fn stage(&self) -> Option<Stage> {
        match self {
            Self::Leave => None,
            Self::Version(_) => Some(Stage::Versioning),
            Self::Peel(_) | Self::BranchFree { .. } => Some(Stage::Peeling),
            Self::Vector(_) => Some(Stage::Vectorizing),
            Self::Unroll { .. } => Some(Stage::Unrolling),
        }
    }

    pub(super) fn is_of_same_kind(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Vector(this), Self::Vector(other)) => this.has_loop() == other.has_loop(),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leave => write!(f, "leave it"),
            Self::Version(bodies) => write!(f, "version on {bodies}"),
            Self::Peel(copies) => write!(f, "peel {copies}"),
            Self::BranchFree { most, .. } => write!(f, "peel {most} without branches"),
            Self::Vector(plan) => write!(f, "{plan}"),
            Self::Unroll { factor, .. } => write!(f, "unroll {factor}"),
        }
    }
}

/// The plan to follow. It prints as the cheapest plan of each kind, with its cost.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub(crate) plan: Plan,
    /// Cheapest first.
    pub(super) ranking: Vec<(Plan, f64)>,
}

impl Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cycles for each entry:")?;
        for (position, (plan, cycles)) in self.ranking.iter().enumerate() {
            write!(f, "{} {plan} = {cycles:.1}", if position == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}
