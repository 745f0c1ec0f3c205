//! Jobs, the jobserver and the cache change how long a link takes, and nothing else.

use super::{CHAIN, HCC, Project, chain, messages, says, succeeds};

#[test]
fn any_number_of_jobs_gives_the_same_bytes() {
    let project = chain();
    project.hcc("-O2 main.c a.c b.c -o plain");
    project.hcc(&format!("{CHAIN} -flto=1 -o one"));
    assert_eq!(project.run("one"), project.run("plain"));
    project.hcc(&format!("{CHAIN} -flto=5 -o five"));
    // Make complains if a token is not given back. Without the `+`, it closes the pipe that it names.
    project.write(
        "Makefile",
        format!("all: made closed\nmade:\n\t+{HCC} {CHAIN} -o $@\nclosed:\n\t{HCC} {CHAIN} -o $@\n"),
    );
    assert_eq!(messages(project.command("make", "-j3").env_remove("MAKEFLAGS"), 0), "");
    assert!(["five", "made", "closed"].iter().all(|name| project.bytes(name) == project.bytes("one")));
}

#[test]
fn tokens_are_taken_from_the_jobserver_and_given_back() {
    let project = chain();
    let script = format!(
        "mkfifo pipe && exec 7<>pipe && printf ab >&7
        MAKEFLAGS='-j3 --jobserver-auth=7,7' {HCC} {CHAIN} && printf . >&7 && head -c 3 <&7"
    );
    assert!(["ab.", "ba."].contains(&&*succeeds(project.command("sh", "-c").arg(script))));
}

/// How many partitions a link compiles, and how many it takes from the cache. The result must be that of a fresh link.
#[track_caller]
fn relink(project: &Project, options: &str) -> (usize, usize) {
    let remarks = project.explained(&format!("{CHAIN} -flto-cache=cache {options} -o cached"));
    project.hcc(&format!("{CHAIN} {options} -o fresh"));
    assert!(project.bytes("cached") == project.bytes("fresh"));
    (remarks.matches("is compiled").count(), remarks.matches("is taken from the cache").count())
}

fn entries(project: &Project) -> Vec<std::path::PathBuf> {
    std::fs::read_dir(project.path("cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_cache_rebuilds_what_has_changed() {
    let project = chain();
    let (count, _) = relink(&project, "");
    assert!(count >= 6, "{count}");
    assert_eq!(relink(&project, "-flto=3 -O2"), (0, count));
    assert_eq!(relink(&project, "-O3"), (count, 0));

    // The edit moves the later lines, and renumbers the later strings.
    project.write("a.c", project.read("a.c").replace("puts(\"f2\");", "\n\nputs(x & 1 ? \"odd\" : \"f2\");"));
    project.hcc("-O2 -flto -c a.c");
    assert_eq!(relink(&project, ""), (1, count - 1));

    for (number, entry) in entries(&project).into_iter().enumerate() {
        let mut bytes = std::fs::read(&entry).unwrap();
        bytes[100] ^= 1;
        std::fs::write(entry, &bytes[..[0, 50, bytes.len()][number % 3]]).unwrap();
    }
    assert_eq!(relink(&project, ""), (count, 0));
    assert_eq!(relink(&project, ""), (0, count));
}

#[test]
fn the_cache_follows_the_lines_of_tuned_loops() {
    for (options, pragma) in [("-floop-tune", ""), ("", "#pragma SPLITLOOP 4\n")] {
        let project = Project::new(&[]);
        for blank_lines in ["", "\n\n"] {
            let scale = format!("void scale(int *a, int n) {{\n{pragma}for (int i = 0; i < n; i++) a[i] *= a[i]; }}");
            project.write("scale.c", format!("{blank_lines}{scale}"));
            project.hcc(&format!("-O2 -flto {options} -shared -fPIC scale.c -flto-cache=cache -o cached"));
            project.hcc(&format!("-O2 -flto {options} -shared -fPIC scale.c -o fresh"));
            assert!(project.bytes("cached") == project.bytes("fresh"));
            says(&project.tool("strings", "cached"), &["loop scale.c:"]);
        }
    }
}

#[test]
fn the_cache_is_bounded_and_shared() {
    let project = chain();
    project.hcc(&format!("{CHAIN} -o fresh"));
    std::fs::create_dir(project.path("cache")).unwrap();
    project.write("cache/notes.txt", "");
    let link = |number| format!("{CHAIN} -flto-cache=cache -flto-cache-size=5K -o {number}");
    let children: Vec<_> = (0..4).map(|number| project.command(HCC, &link(number)).spawn().unwrap()).collect();
    for (number, mut child) in children.into_iter().enumerate() {
        assert!(child.wait().unwrap().success() && project.bytes(&number.to_string()) == project.bytes("fresh"));
    }
    let bytes: u64 = entries(&project).iter().map(|entry| entry.metadata().unwrap().len()).sum();
    assert!((1..=5 << 10).contains(&bytes) && project.path("cache/notes.txt").exists(), "{bytes}");
}

#[test]
fn a_distributor_needs_only_the_protocol() {
    let project = chain();
    let distributor = "import json, subprocess, sys
plan = json.load(open(sys.argv[-1]))
assert sys.argv[1:-1] == ['one', 'two'] and plan['common']['linker_output'] == 'remote'
for job in plan['jobs']:
    subprocess.run(plan['common']['args'] + job['args'], check=True)";
    project.write("local.py", distributor);
    project.hcc(&format!("{CHAIN} -o local"));
    let remote =
        format!("{CHAIN} -fthinlto-distributor=python3 -Xthinlto-distributor=local.py,one -Xthinlto-distributor=two");
    says(&project.explained(&format!("{remote} -flto-cache=cache -o remote")), &["by the distributor", "inline in @f"]);
    assert!(project.bytes("remote") == project.bytes("local"));
    project.hcc(&format!("{CHAIN} -fthinlto-distributor=false -flto-cache=cache"));

    project.refuses(
        &format!("{CHAIN} -fthinlto-distributor=false"),
        &["the distributor `false` ended with exit status: 1"],
    );
    project.refuses(&format!("{CHAIN} -fthinlto-distributor=true"), &["did not produce"]);
    project.refuses(&format!("{CHAIN} -fthinlto-distributor=./absent"), &["cannot run the distributor ./absent"]);
}

#[test]
fn a_failed_job_names_its_source() {
    let project = Project::new(&[("bad.c", "int main(void) {\n  __asm__ volatile(\"no_such_instruction\");\n}")]);
    project.hcc("-O2 -flto -c bad.c");
    project.refuses("bad.o", &["bad.c:2", "no_such_instruction"]);
}
