//! Runs the examples of the manual: `sh` blocks from the repository's root, and `hir` blocks through the verifier.

use crate::sandbox::{HOPT, Sandbox};
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|found| found == "md")).chain([root().join("README.md")]).collect()
}

/// The contents of the page's code blocks in one language.
fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned() + "\n")).collect()
}

#[test]
fn shell_examples_run() {
    let path = format!("{}:{}", Path::new(HOPT).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut ran = 0;
    for page in pages() {
        let examples = blocks(&page, "sh");
        ran += examples.len();
        let sandbox = Sandbox::with("examples.sh", examples.concat());
        let mut shell = sandbox.command("sh", &["-eux", sandbox.path("examples.sh").to_str().unwrap()]);
        let output = shell.current_dir(root()).env("PATH", &path).env("TMP", sandbox.path("")).output().unwrap();
        assert!(output.status.success(), "{}:\n{}", page.display(), String::from_utf8_lossy(&output.stderr));
    }
    assert!(ran > 0, "no example was found");
}

#[test]
fn ir_examples_verify() {
    let examples: Vec<_> = pages().into_iter().flat_map(|page| blocks(&page, "hir")).collect();
    assert!(!examples.is_empty(), "no example was found");
    for example in examples {
        hopt_ir::text::parse("example.hir", &example).unwrap_or_else(|error| panic!("{error}\n{example}"));
    }
}

#[test]
fn links_lead_to_files() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}

#[test]
fn every_pass_is_described() {
    let manual: String = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let missing: Vec<_> = hopt_passes::PASSES
        .iter()
        .map(|pass| pass.name)
        .filter(|name| !manual.contains(&format!("`{name}`")))
        .collect();
    assert!(missing.is_empty(), "the manual does not mention {missing:?}");
}
