//! Recording, reading and using profiles. Every expected count is worked out by hand.

mod feedback;
mod matching;
mod paths;
mod processes;
mod report;
mod values;
mod views;

use crate::sandbox::{Ran, Sandbox};
use serde_json::Value;

const HCC: &str = env!("CARGO_BIN_EXE_hcc");
const HPROF: &str = env!("CARGO_BIN_EXE_hprof");

impl Sandbox {
    /// Runs `tool` with `arguments`, which are split at spaces.
    fn tool(&self, tool: &str, arguments: &str) -> Ran {
        self.run(tool, &arguments.split_whitespace().collect::<Vec<_>>())
    }
}

impl Ran {
    /// The standard error of a run that must have ended with `status`.
    #[track_caller]
    fn messages(self, status: i32) -> String {
        assert_eq!(self.status, status, "{}", self.stderr);
        self.stderr
    }
}

/// A scratch directory with the C programs that lie beside this file.
fn programs() -> Sandbox {
    let sandbox = Sandbox::with("work.h", include_str!("programs/work.h"));
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/profiles/programs")).unwrap() {
        let entry = entry.unwrap();
        std::fs::copy(entry.path(), sandbox.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    sandbox
}

/// The functions that `hprof show --json` lists.
struct Shown(Vec<Value>);

impl Shown {
    #[track_caller]
    fn of(sandbox: &Sandbox, profiles: &str) -> Self {
        let text = sandbox.tool(HPROF, &format!("show --json {profiles}")).success();
        Self(serde_json::from_str::<Value>(&text).unwrap()["functions"].as_array().unwrap().clone())
    }

    #[track_caller]
    fn function(&self, name: &str) -> &Value {
        let named: Vec<&Value> = self.0.iter().filter(|function| function["name"] == name).collect();
        assert_eq!(named.len(), 1, "functions called {name}");
        named[0]
    }

    /// The linear section of the first loop of a function.
    #[track_caller]
    fn counts(&self, name: &str) -> Vec<(usize, u64)> {
        nonzero(&self.function(name)["loops"][0]["linear"])
    }
}

/// The positions and values of the counters that are not zero.
#[track_caller]
fn nonzero(section: &Value) -> Vec<(usize, u64)> {
    let counters = section.as_array().unwrap().iter().map(|counter| counter.as_u64().unwrap());
    counters.enumerate().filter(|entry| entry.1 != 0).collect()
}
