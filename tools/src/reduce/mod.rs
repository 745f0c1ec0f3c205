//! Shrinks a module while it keeps some property, such as making a command fail.

mod command;
mod edits;

pub(crate) use crate::process::Ending;
pub(crate) use command::Probe;

use crate::Error;
use edits::{EDITS, Edit};
use hopt_ir::Module;
use hopt_ir::lower::lower_regions;

/// The smallest module that was found for which `is_interesting` holds, as it must for `module`.
///
/// `is_interesting` gets the text of each candidate. Every candidate verifies, but it may have undefined behaviour.
pub fn reduce(module: Module, is_interesting: impl FnMut(&str) -> Result<bool, Error>) -> Result<Module, Error> {
    let mut reducer = Reducer { size: size(&module, &module.to_string()), best: module, is_interesting };
    reducer.exhaust()?;
    // Lowering adds operations at first, but then lets the edits of control flow look inside the regions.
    let mut lowered = reducer.best.clone();
    if lowered.functions.values_mut().map(lower_regions).filter(|&changed| changed).count() > 0 {
        let (structured, structured_size) = (reducer.best.clone(), reducer.size);
        reducer.size = (usize::MAX, 0);
        if reducer.offer(lowered)? {
            reducer.exhaust()?;
        }
        if reducer.size >= structured_size {
            return Ok(structured);
        }
    }
    Ok(reducer.best)
}

/// The number of things, and then the length of their text. Each step makes it smaller, so the search ends.
type Size = (usize, usize);

fn size(module: &Module, text: &str) -> Size {
    let inside =
        module.functions.values().flat_map(|func| func.all_ops().into_iter().map(|op| 1 + func.edges_of(op).len()));
    (module.symbols.iter().len() + inside.sum::<usize>(), text.len())
}

struct Reducer<F> {
    best: Module,
    size: Size,
    is_interesting: F,
}

impl<F: FnMut(&str) -> Result<bool, Error>> Reducer<F> {
    fn exhaust(&mut self) -> Result<(), Error> {
        loop {
            let before = self.size;
            EDITS.iter().try_for_each(|edit| self.sweep(edit))?;
            if self.size == before {
                return Ok(());
            }
        }
    }

    /// Delta debugging: tries the edit at all its places at once, then at halves of them, and so on down to one.
    fn sweep(&mut self, edit: &Edit) -> Result<(), Error> {
        let mut places = edit.places(&self.best);
        let mut width = places.len();
        while width > 0 {
            let mut start = 0;
            while start < places.len() {
                let mut candidate = self.best.clone();
                edit.apply(&mut candidate, &places[start..places.len().min(start + width)]);
                if self.offer(candidate)? {
                    places = edit.places(&self.best);
                } else {
                    start += width;
                }
            }
            width = if width == 1 { 0 } else { width.min(places.len()).div_ceil(2) };
        }
        Ok(())
    }

    /// Takes `candidate` as the best if it is valid, smaller and interesting.
    fn offer(&mut self, candidate: Module) -> Result<bool, Error> {
        let text = candidate.to_string();
        let size = size(&candidate, &text);
        let is_better = size < self.size && hopt_ir::verify(&candidate).is_ok() && (self.is_interesting)(&text)?;
        if is_better {
            (self.best, self.size) = (candidate, size);
        }
        Ok(is_better)
    }
}
