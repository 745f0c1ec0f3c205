//! Shows what each pass changed: as diffs for a terminal, and as a web page.

mod diff;
mod page;
mod unified;

pub(crate) use page::page;
pub(crate) use unified::unified;

use hopt_ir::Name;

/// What to call a function, or the rest of the module.
fn subject(function: Option<&Name>) -> String {
    function.map_or("declarations and data".into(), |name| format!("@{}", name.replace(char::is_control, " ")))
}
