//! What is done to a program: some passes, a profile, and more passes.

use super::case::{Behaviour, Case, Engines, Failure, Stage, interpreter, steps};
use super::scramble::scramble;
use super::{Finding, NEST_PASSES, Search, Tally};
use crate::generator::Dice;
use hopt_ir::{Level, Module};
use hopt_passes::{OptLevel, PASSES, Pass, Pipeline, PipelineOptions, profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Profile {
    None,
    /// From a run of the program itself.
    True,
    Scrambled(u64),
}

#[derive(Debug)]
pub(super) struct Plan {
    before: Vec<String>,
    profile: Profile,
    after: Vec<String>,
    level: Level,
    checks_text: bool,
}

impl Plan {
    pub(super) fn draw(seed: u64, search: &Search) -> Self {
        let (passes, focus) = (search.passes.as_deref(), search.focus.as_deref());
        let dice = &mut Dice::new(!seed);
        let scrambled = Profile::Scrambled(dice.bits());
        let profile = dice.weighted(&[(2, Profile::None), (3, Profile::True), (4, scrambled)]);
        let (level, forcing) = (dice.pick(Level::ALL), dice.pick(&[0, 70, 100, 100]));
        let forcing = if focus.is_some() { 100 } else { forcing };
        let is_standard = passes.or(focus).is_none() && dice.percent(25);
        let before = if is_standard || dice.percent(20) { steps(Pipeline::preparation()) } else { Vec::new() };
        let after = match passes.and_then(|passes| Pipeline::parse(passes).ok()) {
            Some(pipeline) => steps(pipeline),
            None if is_standard => {
                let level =
                    dice.pick(&[OptLevel::O1, OptLevel::Os, OptLevel::O2, OptLevel::O2, OptLevel::O3, OptLevel::O3]);
                steps(Pipeline::optimization(&PipelineOptions::new(level)))
            }
            None => random_passes(dice, focus),
        };
        // Every pass of a long pipeline forced at once would make the code too large.
        let forcing = if is_standard { forcing / 4 } else { forcing };
        let after = after.into_iter().map(|step| if dice.percent(forcing) { forced(step) } else { step }).collect();
        Self { before, profile, after, level, checks_text: dice.percent(15) }
    }

    /// All the passes on `module`, without the profile.
    pub(super) fn whole(&self, module: Module) -> Case {
        Case {
            module,
            passes: [&self.before[..], &self.after].concat(),
            level: self.level,
            checks_text: self.checks_text,
        }
    }

    pub(super) fn execute(&self, module: Module, engines: Engines) -> Result<Tally, Box<Finding>> {
        let mut case = Case { module, passes: self.before.clone(), ..self.whole(Module::default()) };
        let mut tally = Tally::of_one_program();
        match self.advance(&mut case, engines, &mut tally) {
            Ok(()) => Ok(tally),
            Err(failure) => Err(Box::new(Finding { failure, case })),
        }
    }

    /// Takes `case` through the steps. After a failure it is the case that shows it.
    fn advance(&self, case: &mut Case, engines: Engines, tally: &mut Tally) -> Result<(), Failure> {
        let expected = case.expected()?;
        if !case.passes.is_empty() {
            case.module = case.optimize(&expected, tally)?;
        }
        match self.profile {
            Profile::None => {}
            Profile::True => train(case, &expected)?,
            Profile::Scrambled(seed) => scramble(&mut case.module, &mut Dice::new(seed)),
        }
        case.passes.clone_from(&self.after);
        case.check_against(&expected, engines, tally)
    }
}

/// Attaches the counts of a run.
fn train(case: &mut Case, expected: &Behaviour) -> Result<(), Failure> {
    case.passes = vec!["instr-paths{profile-paths-cross-calls}".into()];
    let instrumented = case.optimize(expected, &mut Tally::default())?;
    let mut interpreter = interpreter(&instrumented);
    interpreter.run_main(&["case"]).map_err(|error| Failure::new(Stage::Training, error))?;
    let counts = profile::recorded(&instrumented, |name| interpreter.variable(name).map(<[u8]>::to_vec));
    let counts = counts.map_err(|error| Failure::new(Stage::Training, error))?;
    let attachment = profile::attach(&mut case.module, &counts);
    attachment.warnings.first().map_or(Ok(()), |warning| Err(Failure::new(Stage::Training, warning)))
}

fn can_be_forced(pass: &Pass) -> bool {
    pass.parameters.iter().any(|parameter| parameter.name == "force")
}

fn random_passes(dice: &mut Dice, focus: Option<&str>) -> Vec<String> {
    // Transforms with a cost model are the loop transforms, which need more tries to find their shapes.
    let weight = |pass: &Pass| {
        if !pass.optimizes {
            1
        } else if pass.name == "tune-loops" {
            // It runs whole pipelines of its own.
            2
        } else if can_be_forced(pass) {
            10
        } else {
            5
        }
    };
    let mut table: Vec<(usize, &Pass)> = PASSES.iter().map(|pass| (weight(pass), pass)).collect();
    let mut passes = Vec::new();
    if dice.percent(if focus.is_some() { 75 } else { 50 }) {
        // Most loop transforms expect clean loops that are tested at the bottom.
        let usual = ["sroa", "simplify-cfg", "copy-header", "licm", "simplify", "iv-canon"];
        // The nest transforms come before that.
        let is_early = focus.is_some_and(|focus| NEST_PASSES.contains(&focus)) && dice.percent(80);
        let usual = if is_early { &["sroa", "simplify", "simplify-cfg"][..] } else { &usual };
        passes.extend(usual.iter().copied().filter(|_| dice.percent(75)).map(String::from));
    }
    if focus == Some("promote-counters") {
        passes.push(dice.pick(&["instr", "instr-paths"]).into());
    }
    passes.extend(focus.map(String::from));
    let instruments = |name: &str| name.starts_with("instr");
    let is_instrumented = passes.iter().any(|pass| instruments(pass));
    table.retain(|entry| !(is_instrumented && instruments(entry.1.name)));
    table.retain(|entry| Some(entry.1.name) != focus);
    for _ in 0..dice.between(0, if focus.is_some() { 2 } else { 7 }) {
        let pass = dice.weighted(&table);
        // A module is instrumented only once.
        table.retain(|entry| {
            (pass.optimizes || entry.1.name != pass.name) && !(instruments(pass.name) && instruments(entry.1.name))
        });
        let mut options = Vec::new();
        for parameter in pass.parameters.iter().filter(|parameter| parameter.name != "force") {
            let highest = parameter.max.min(parameter.default.saturating_mul(2).saturating_add(2)).min(1 << 30);
            let value = dice.between(parameter.min as i64, highest as i64);
            options.extend(dice.percent(12).then(|| format!("{}={value}", parameter.name)));
        }
        passes.push(if options.is_empty() {
            pass.name.into()
        } else {
            format!("{}{{{}}}", pass.name, options.join(","))
        });
    }
    passes
}

/// `step` with its cost model overruled, if it has one.
fn forced(step: String) -> String {
    let (name, options) = step.split_once('{').map_or((&step[..], None), |(name, options)| (name, Some(options)));
    match options {
        _ if !PASSES.iter().any(|pass| pass.name == name && can_be_forced(pass)) => step,
        Some(options) => format!("{name}{{force=1,{options}"),
        None => format!("{name}{{force=1}}"),
    }
}
