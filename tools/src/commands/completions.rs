//! `--completions=SHELL`, which every tool has.

use super::tool;
use crate::{Error, output};
use clap::builder::{EnumValueParser, PossibleValue, PossibleValuesParser};
use clap::{Arg, Command, FromArgMatches};
use hopt_ir::Level;
use hopt_passes::Pass;
use std::process::ExitCode;

const OPTION: &str = "completions";

/// A shell whose completions can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Shell {
    Bash,
    Zsh,
    Fish,
}

/// Runs a tool: it writes the completions of its `command`, which offer `passes`, or does `work` with its arguments.
pub(super) fn run_tool<A: FromArgMatches + Send>(
    command: Command,
    passes: &[Pass],
    work: impl FnOnce(A) -> Result<u8, Error> + Send,
) -> ExitCode {
    let name = &command.get_name().to_owned();
    let option = Arg::new(OPTION).long(OPTION).value_name("SHELL").value_parser(EnumValueParser::<Shell>::new());
    let option = option.help("Print a script that completes this command in a shell, and exit").exclusive(true);
    let option = option.help_heading(None);
    let mut command = command.arg(option.clone());
    // On its own, it needs none of the arguments or subcommands that the tool requires.
    let is_asked = std::env::args_os().nth(1).is_some_and(|first| first.to_string_lossy().starts_with("--completions"));
    if is_asked && let Some(&shell) = Command::new("").bin_name(name).arg(option).get_matches().get_one::<Shell>(OPTION)
    {
        return tool::run(name, || output::write(None, &script(shell, with_values(command, passes))).map(|()| 0));
    }
    let arguments = A::from_arg_matches(&command.get_matches_mut());
    let arguments = arguments.unwrap_or_else(|error| error.format(&mut command).exit());
    tool::run(name, || work(arguments))
}

/// Offers values for the options that take more than a fixed list, and so have none for clap.
fn with_values(command: Command, passes: &[Pass]) -> Command {
    command.mut_args(|arg| {
        let values: Vec<&'static str> = match arg.get_id().as_str() {
            "passes" | "print_after" => passes.iter().map(|pass| pass.name).collect(),
            "params" => passes.iter().flat_map(|pass| pass.parameters).map(|parameter| parameter.name).collect(),
            "march" => Level::ALL.iter().map(|level| level.name()).chain(["native"]).collect(),
            "level" => super::cli::LEVELS.iter().map(|level| level.0).collect(),
            _ => return arg,
        };
        let distinct = indexmap::IndexSet::<&str>::from_iter(values);
        let is_list = matches!(arg.get_id().as_str(), "passes" | "print_after");
        let arg = arg.value_parser(PossibleValuesParser::new(distinct.into_iter().map(PossibleValue::new)));
        arg.value_delimiter(is_list.then_some(','))
    })
}

fn script(shell: Shell, mut command: Command) -> Vec<u8> {
    let shell = match shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, &name, &mut script);
    if shell == clap_complete::Shell::Fish && !command.is_subcommand_required_set() {
        // Fish would take a file for a subcommand, and then offer none of the options.
        let condition = format!("-n \"__fish_{}_needs_command\" ", name.replace('-', "_"));
        let offered_always = |text: String, flag| text.replace(&format!("{condition}{flag}"), flag);
        return ["-s ", "-l "].into_iter().fold(String::from_utf8_lossy(&script).into(), offered_always).into();
    }
    script
}

/// The script for `hcc`, whose options clap cannot describe. They are those that its `help` lists.
pub(crate) fn for_hcc(shell: Shell, help: &str) -> String {
    let columns = help.lines().filter(|line| line.starts_with("  -")).filter_map(|line| line.trim().split("  ").next());
    let words = columns.flat_map(|column| column.split([' ', ','])).filter(|word| word.starts_with('-'));
    let options = words.filter_map(|word| word.split(['=', '[']).next());
    let options = Vec::from_iter(indexmap::IndexSet::<&str>::from_iter(options)).join(" ");
    match shell {
        Shell::Bash => format!(
            "_hcc() {{\n    [[ $2 == -* ]] && COMPREPLY=($(compgen -W '{options}' -- \"$2\"))\n}}\n\
             complete -F _hcc -o bashdefault -o default hcc\n"
        ),
        Shell::Zsh => format!(
            "#compdef hcc\n_hcc() {{\n    if compset -P '-*=' || [[ $PREFIX != -* ]]; then _files; \
             else compadd -- {options}; fi\n}}\n\
             if [[ $funcstack[1] == _hcc ]]; then _hcc \"$@\"; else compdef _hcc hcc; fi\n"
        ),
        Shell::Fish => format!("complete -c hcc -n 'string match -q -- \"-*\" (commandline -ct)' -a '{options}'\n"),
    }
}
