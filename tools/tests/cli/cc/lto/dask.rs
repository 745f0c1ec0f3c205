//! The Dask distributor, with a scheduler and workers of the test's own on the loopback interface.

use super::{CHAIN, HCC, Project, chain};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::time::Duration;

/// `tests/run` installs Dask there.
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/python/bin/python");
const DISTRIBUTOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/distributors/hcc-dask.py");
/// Dask serves its status by HTTP even without a dashboard.
const LOOPBACK: &str =
    "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file scheduler.json";

/// Ends with the test, however that ends.
struct Server(Child);

impl Server {
    fn start(home: &Project, arguments: &str) -> Self {
        let mut command = home.command(PYTHON, &format!("-m distributed.cli.{arguments} {LOOPBACK}"));
        let child = command.env("TMPDIR", home.path("")).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot run {PYTHON}, which tests/run sets up: {error}")))
    }

    fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn through(address: &str, timeout: u32) -> String {
    format!(
        "{CHAIN} -fthinlto-distributor={PYTHON} -Xthinlto-distributor={DISTRIBUTOR},--scheduler={address},--timeout={timeout}"
    )
}

#[test]
fn two_workers_give_the_local_bytes_although_one_dies() {
    let home = Project::new(&[]);
    let mut scheduler = Server::start(&home, "dask_scheduler --port 0");
    let mut workers = [(); 2].map(|()| Server::start(&home, "dask_worker --nthreads 1 --no-nanny"));
    let project = chain();
    project.hcc(&format!("{CHAIN} -g -o local"));
    let address = loop {
        let text = std::fs::read(home.path("scheduler.json")).unwrap_or_default();
        match serde_json::from_slice::<serde_json::Value>(&text) {
            Ok(description) => break description["address"].as_str().unwrap().to_owned(),
            Err(_) => assert!(scheduler.is_running(), "the scheduler has ended"),
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    let with_compiler = |name: &str, text: &str| {
        home.script(name, text);
        format!("{} -g -fthinlto-remote-compiler={}", through(&address, 120), home.path(name).display())
    };

    // No job may know where the link runs.
    let blind = format!("case \"$PWD $*\" in *{}*) exit 9;; esac\nexec {HCC} \"$@\"", project.path("").display());
    project.hcc(&format!("{} -o remote", with_compiler("blind", &blind)));
    assert!(project.bytes("remote") == project.bytes("local"));

    let failing = with_compiler("failing", "echo out of cheese >&2; exit 3");
    project.refuses(&failing, &["out of cheese", "failed with exit status 3", "the distributor"]);

    // The job of the third partition ends the worker that has started it, once.
    let once = home.path("killed");
    let fatal = format!(
        "case \"$*\" in *partition-3.o*) mkdir {} && kill -9 $PPID && exit;; esac\nexec {HCC} \"$@\"",
        once.display()
    );
    project.hcc(&format!("{} -o survived", with_compiler("fatal", &fatal)));
    assert!(project.bytes("survived") == project.bytes("local"));
    assert_eq!(workers.iter_mut().map(Server::is_running).filter(|&is_running| is_running).count(), 1);
}

#[test]
fn an_unreachable_scheduler_is_named() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    chain().refuses(
        &through(&format!("tcp://{closed}"), 1),
        &[&format!("cannot reach the Dask scheduler at tcp://{closed}")],
    );
}
