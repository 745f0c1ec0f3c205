//! `--completions`, in the shells themselves.

use super::{HCC, HPROF, sandbox};
use crate::sandbox::{HOPT, HRUN, REDUCE};

/// A tool, the start of a command line, and a word that must be offered for it.
const CASES: [(&str, &str, &str); 7] = [
    (HOPT, "hopt --print-c", "--print-changed"),
    (HOPT, "hopt --passes peel-h", "peel-hist"),
    (HRUN, "hrun --engine j", "jit"),
    (HPROF, "hprof rep", "report"),
    (HPROF, "hprof report --sou", "--sources"),
    (REDUCE, "hopt-reduce --gr", "--grep"),
    (HCC, "hcc -fprofile-g", "-fprofile-generate"),
];

/// Each prints what its shell offers for the line in `$1`.
const BASH: &str = r#"source ./script
COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
$(complete -p "${COMP_WORDS[0]}" | sed 's/.*-F \([^ ]*\).*/\1/') "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}""#;
const FISH: &str = "source ./script; complete -C $argv[1]";
/// Zsh completes only in its line editor, so this types the line and a tab, and has the result echoed.
const ZSH: &str = r#"zmodload zsh/zpty; zpty shell zsh -f -i
zpty -w shell 'bindkey -e; autoload compinit; compinit -u -D; source ./script; echo REA""DY'
zpty -r shell output '*READY*'
zpty -w shell $1$'\t\C-aecho \C-e DO""NE'
zpty -r shell output '*DONE*'; zpty -d shell; print -r -- ${output##*$'\n'}"#;

#[test]
fn every_shell_completes_every_tool() {
    let sandbox = sandbox();
    for (shell, options) in
        [("bash", &["-c", BASH, "bash"][..]), ("fish", &["--no-config", "-c", FISH]), ("zsh", &["-fc", ZSH, "zsh"])]
    {
        for (tool, line, expected) in CASES {
            sandbox.write("script", sandbox.run(tool, &[&format!("--completions={shell}")]).success());
            let mut command = sandbox.command(shell, &[options, &[line]].concat());
            let output =
                command.env("HOME", sandbox.path("")).env("TERM", "dumb").output().expect("tests/run installs it");
            let [offered, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            assert!(offered.split_whitespace().any(|word| word == expected), "{shell}, `{line}`: {offered}{errors}");
        }
    }
}

#[test]
fn an_unknown_shell_gets_the_known_ones() {
    for tool in [HOPT, HPROF, HCC] {
        sandbox().run(tool, &["--completions=csh"]).failure(2, &["csh", "bash, zsh"]);
    }
}
