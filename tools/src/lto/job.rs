//! The plan of one partition. With the texts of its bodies, it is all that compiling the partition takes.
//!
//! Jobs are not kept: only the compiler that wrote one reads it.

use super::index::{Attrs, Parameters, Visibility};
use crate::Error;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(super) compiler: String,
    /// The options of hcc that affect its code.
    pub(crate) options: Vec<String>,
    pub(super) source: String,
    /// One for each body.
    pub(super) definitions: Vec<Definition>,
    /// What is known of the units' symbols that it defines or refers to.
    pub(super) symbols: Vec<Knowledge>,
    pub(super) constructors: Vec<(String, u32)>,
    pub(super) destructors: Vec<(String, u32)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Definition {
    pub(super) name: String,
    /// Of its body, so that the job's text can be the key of its result.
    pub(super) hash: u64,
    pub(super) role: Role,
    pub(super) is_kept: bool,
    /// The names in the job of the symbols in its body, where they differ.
    pub(super) renames: BTreeMap<String, String>,
    /// The parameters that become constants.
    pub(super) arguments: Vec<(u8, Constant)>,
    /// For a clone, the function whose calls with those arguments it takes.
    pub(super) original: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    /// A static symbol.
    Private,
    Global,
    /// Global, but nothing may be assumed of it.
    Interposable,
    Weak,
    Common,
    /// Another job emits it.
    Borrowed,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Constant {
    Bits(u64),
    Function(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Knowledge {
    pub(super) name: String,
    pub(super) visibility: Visibility,
    pub(super) align: u32,
    pub(super) effects: Attrs,
    pub(super) parameters: Option<Parameters>,
    /// That of a variable whose definition cannot be replaced.
    pub(super) size: Option<u64>,
    pub(super) is_constant: bool,
    pub(super) is_unaliased: bool,
}

impl Job {
    pub(super) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("every field has an encoding")
    }

    /// Reads the two inputs that a distributor was given for one job.
    pub(crate) fn read(plan: &Path, bodies: &Path) -> Result<(Self, Vec<String>), Error> {
        #[derive(Deserialize)]
        struct Author {
            compiler: String,
        }
        let (author, own) = (read_json::<Author>(plan)?.compiler, env!("CARGO_PKG_VERSION"));
        if author != own {
            return Err(Error::input(format!("`{}` is a job for hcc {author}, but this is {own}", plan.display())));
        }
        let (job, texts): (Self, Vec<String>) = (read_json(plan)?, read_json(bodies)?);
        if job.definitions.len() != texts.len() {
            return Err(Error::input(format!("`{}` is not the plan of `{}`", plan.display(), bodies.display())));
        }
        Ok((job, texts))
    }
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
    serde_json::from_slice(&bytes)
        .map_err(|error| Error::input(format!("`{}` is not part of a job: {error}", path.display())))
}
