//! The loop tree of a recorded function.

use hopt_ir::profile::FunctionProfile;

/// Which loops of a [`FunctionProfile`] hold which blocks. Loops and blocks go by their numbers there.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct LoopNest {
    innermost: Vec<Option<usize>>,
    parents: Vec<Option<usize>>,
    inside_out: Vec<usize>,
}

impl LoopNest {
    /// Finds the body of each loop, by going back from its back edges to its header.
    pub fn new(function: &FunctionProfile) -> Self {
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        for (source, block) in function.blocks.iter().enumerate() {
            block.edges.iter().for_each(|edge| predecessors[edge.target as usize].push(source));
        }
        let header = |lp: usize| function.loops[lp].header as usize;
        let mut inside_out: Vec<usize> = (0..function.loops.len()).collect();
        // Blocks are in reverse postorder, so a loop's header comes before all that it holds.
        inside_out.sort_by_key(|&lp| std::cmp::Reverse(header(lp)));
        let (mut innermost, mut parents) = (vec![None; predecessors.len()], vec![None; inside_out.len()]);
        // Leads from each block to the header of the largest loop around it so far.
        let mut leaders: Vec<usize> = (0..predecessors.len()).collect();
        for &lp in &inside_out {
            let first = header(lp);
            innermost[first] = Some(lp);
            let mut pending = predecessors[first].clone();
            while let Some(mut block) = pending.pop() {
                while leaders[block] != block {
                    leaders[block] = leaders[leaders[block]];
                    block = leaders[block];
                }
                if block > first {
                    leaders[block] = first;
                    match innermost[block] {
                        Some(inner) => parents[inner] = Some(lp),
                        None => innermost[block] = Some(lp),
                    }
                    pending.extend(&predecessors[block]);
                }
            }
        }
        Self { innermost, parents, inside_out }
    }

    /// The innermost loop that holds `block`.
    pub fn loop_of(&self, block: usize) -> Option<usize> {
        self.innermost[block]
    }

    /// The loop directly around `lp`.
    pub fn parent(&self, lp: usize) -> Option<usize> {
        self.parents[lp]
    }

    /// Every loop, each after those inside it.
    pub fn inside_out(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.inside_out.iter().copied()
    }
}
