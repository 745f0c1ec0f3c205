//! A profile as one web page that needs no network.

mod data;
mod excerpt;
mod notes;

use crate::Error;
use crate::views::html;
use hopt_ir::profile::Profile;
use std::path::PathBuf;

/// What a report shows besides the profile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// Files of remarks, as `hcc -fsave-optimization-record` and `hopt --remarks=json` write them.
    pub(crate) remarks: Vec<PathBuf>,
    /// Where the sources are, if they have moved since the profile was recorded.
    pub(crate) sources: Option<PathBuf>,
}

/// A finished report.
#[derive(Clone, Debug)]
pub(crate) struct Page {
    /// The whole file.
    pub(crate) html: String,
    /// What it lacks, and why.
    pub(crate) warnings: Vec<String>,
}

/// Makes the report on a profile that was read from a file.
pub(crate) fn render(profile: &Profile, options: &Options) -> Result<Page, Error> {
    let notes = notes::Notes::load(&options.remarks)?;
    let (data, warnings) = data::collect(profile, notes.as_ref(), options.sources.as_deref());
    let script = &[include_str!("draw.js"), include_str!("details.js"), include_str!("browse.js")];
    let page = html::Page { frame: include_str!("page.html"), style: include_str!("style.css"), script };
    Ok(Page { html: page.around(&data), warnings })
}
