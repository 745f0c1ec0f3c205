//! Hands jobs to another program, by the JSON protocol of LLVM's Distributed ThinLTO.

use super::job::Job;
use crate::views::remarks;
use crate::{Error, output};
use hopt_passes::Remark;
use object::Object;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A program that runs the commands in a JSON file.
#[derive(Debug, Default)]
pub(crate) struct Distributor {
    pub(crate) program: Option<PathBuf>,
    /// They come before the name of the file.
    pub(crate) arguments: Vec<OsString>,
    /// What the jobs run, if not this very program.
    pub(crate) compiler: Option<PathBuf>,
}

/// The files of one job.
pub(super) struct Ticket {
    bodies: String,
    plan: String,
    object: String,
    remarks: Option<String>,
}

fn text(path: &Path) -> Result<&str, Error> {
    path.to_str().ok_or_else(|| {
        Error::input(format!("a distributor cannot be told of `{}`, which is not UTF-8", path.display()))
    })
}

impl Ticket {
    /// Writes the inputs of a job beside the place of its `object`.
    pub(super) fn new(job: &Job, texts: &[String], object: &Path, wants_remarks: bool) -> Result<Self, Error> {
        let object = text(object)?.to_owned();
        let (bodies, plan) = (format!("{object}.bodies"), format!("{object}.plan"));
        output::write(Some(bodies.as_ref()), &serde_json::to_vec(texts).expect("strings have an encoding"))?;
        output::write(Some(plan.as_ref()), &job.to_json())?;
        Ok(Self { bodies, plan, remarks: wants_remarks.then(|| format!("{object}.remarks")), object })
    }

    /// The protocol reserves the first two inputs for the code and its index, and the first output for the object.
    fn describe(&self) -> Value {
        let mut arguments =
            vec![self.bodies.clone(), format!("-fthinlto-index={}", self.plan), "-o".into(), self.object.clone()];
        arguments.extend(self.remarks.iter().map(|file| format!("-fsave-optimization-record={file}")));
        let outputs: Vec<&String> = [&self.object].into_iter().chain(&self.remarks).collect();
        json!({"args": arguments, "inputs": [self.bodies, self.plan], "outputs": outputs})
    }

    /// The object and the remarks that the job has left.
    pub(super) fn redeem(&self) -> Result<(Vec<u8>, Vec<Remark>), Error> {
        let failed =
            |what: &str, file: &str| Error::input(format!("the distributor reported success, but {what} `{file}`"));
        let read = |file: &String| std::fs::read(file).map_err(|_| failed("did not produce", file));
        let bytes = read(&self.object)?;
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&bytes[..]);
        if !file.is_ok_and(|file| file.kind() == object::ObjectKind::Relocatable) {
            return Err(failed("left a damaged object in", &self.object));
        }
        let record = self.remarks.as_ref().map(read).transpose()?.unwrap_or_default();
        Ok((bytes, String::from_utf8_lossy(&record).lines().filter_map(remarks::from_json).collect()))
    }
}

impl Distributor {
    /// Has `program` run the jobs of the link that makes `product`, and waits for it.
    pub(super) fn run(&self, program: &Path, tickets: &[&Ticket], product: &Path, scratch: &Path) -> Result<(), Error> {
        let compiler = self.compiler.clone().map_or_else(std::env::current_exe, Ok);
        let compiler = compiler.map_err(|error| Error::input(format!("hcc cannot find itself: {error}")))?;
        let description = json!({
            "common": {"linker_output": product.to_string_lossy(), "args": [text(&compiler)?, "-c"], "inputs": []},
            "jobs": tickets.iter().map(|ticket| ticket.describe()).collect::<Vec<_>>(),
        });
        let file = scratch.join("dist-file.json");
        output::write(Some(&file), format!("{description:#}\n").as_bytes())?;
        let status = Command::new(program).args(&self.arguments).arg(file).stdin(Stdio::null()).status();
        match status.map_err(|error| Error::io("run the distributor", program, error))? {
            status if status.success() => Ok(()),
            status => Err(Error::input(format!("the distributor `{}` ended with {status}", program.display()))),
        }
    }
}
