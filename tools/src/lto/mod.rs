//! Link-time optimization, in the three stages of GCC's WHOPR.
//!
//! [`generate`] turns a module into an index and bodies. [`link`] resolves the [`inputs`] of a link, makes a [`plan`]
//! from their indexes, and has each partition go through [`transform`]: on a thread, by a distributor, or not at all
//! if the cache has it. No stage holds more bodies than those of one unit or of its running jobs.

mod body;
mod cache;
mod distribute;
mod generate;
mod index;
mod inputs;
mod job;
mod object;
mod plan;
mod program;
mod transform;
mod workers;

pub(crate) use distribute::Distributor;
pub(crate) use generate::{generate, obstacle};
pub(crate) use inputs::LinkLine;
pub(crate) use job::Job;
pub(crate) use transform::compile;
pub(crate) use workers::Parallelism;

use crate::{Error, output};
use cache::{Cache, Key};
use distribute::Ticket;
use hopt_passes::{PipelineOptions, Remark, RemarkKind, Report, Settings};
use indexmap::IndexMap;
use inputs::Product;
use plan::Plan;
use program::Program;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;

/// What remarks call the link-time optimizer.
pub(crate) const PASS: &str = "lto";

/// How a link is optimized.
#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) max_partition_size: u64,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) max_cache_bytes: u64,
    pub(crate) distributor: Distributor,
    /// Whether to stop once the plan is made.
    pub(crate) plans_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        let distributor = Distributor::default();
        Self { max_partition_size: 8192, cache: None, max_cache_bytes: 1 << 30, distributor, plans_only: false }
    }
}

/// How to compile a partition.
pub(crate) struct Recipe {
    /// The options of hcc that give the rest, less those that do not affect code.
    pub(crate) words: Vec<String>,
    pub(crate) pipeline: PipelineOptions,
    pub(crate) settings: Settings,
    pub(crate) codegen: hopt_codegen_x86::Options,
}

/// Gives the recipe for a unit with these options, whose code may or may not go into a shared library.
type RecipeFor<'a> = dyn Fn(&[String], bool) -> Result<Recipe, Error> + Sync + 'a;

/// One link.
pub(crate) struct Link<'a> {
    pub(crate) line: &'a LinkLine,
    pub(crate) options: &'a Options,
    pub(crate) parallelism: &'a Parallelism,
    pub(crate) recipe: &'a RecipeFor<'a>,
    pub(crate) wants_remarks: bool,
    /// The file that the linker will make.
    pub(crate) product: &'a Path,
    /// An empty directory that outlives the linker's run.
    pub(crate) scratch: &'a Path,
}

/// Whether code may come to call this function without naming it, so that a definition must stay global.
fn is_runtime_function(name: &str) -> bool {
    let is_math = |name: &str| {
        matches!(
            name,
            "fmod" | "trunc" | "floor" | "ceil" | "round" | "roundeven" | "rint" | "nearbyint" | "fma" | "sqrt"
        )
    };
    matches!(name, "memcpy" | "memmove" | "memset" | "memcmp" | "bcmp" | "memchr" | "strlen" | "__tls_get_addr")
        || matches!(name, "__divti3" | "__udivti3" | "__modti3" | "__umodti3")
        || name.starts_with("__float")
        || name.starts_with("__fix")
        || is_math(name)
        || name.strip_suffix(['f', 'l']).is_some_and(is_math)
}

fn remark(kind: RemarkKind, message: String) -> Remark {
    Remark::new(PASS, kind, message)
}

/// Compiles the units of a link. Returns the user's part of the line with native objects in their place.
pub(crate) fn link(link: &Link<'_>) -> Result<(Vec<OsString>, Report), Error> {
    let (start, mut report) = (Instant::now(), Report::default());
    let (program, product, rewrite) = inputs::resolve(link.line)?;
    let (mut recipes, mut recipe_numbers) = (IndexMap::<&[String], Recipe>::new(), Vec::new());
    for unit in &program.units {
        if !recipes.contains_key(&unit.options[..]) {
            let recipe = (link.recipe)(&unit.options, product != Product::Executable);
            recipes.insert(
                &unit.options,
                recipe.map_err(|error| error.with_note(format!("`{}` was compiled with it", unit.label)))?,
            );
        }
        recipe_numbers.extend(recipes.get_index_of(&unit.options[..]));
    }
    let recipes: Vec<Recipe> = recipes.into_values().collect();
    let plan = Plan::new(&program, &recipes, &recipe_numbers, link.options.max_partition_size);
    if link.wants_remarks {
        plan.explain(&mut |kind, message| report.remarks.push(remark(kind, message)));
    }
    report.times.push(("whole-program analysis", start.elapsed()));
    if link.options.plans_only {
        return Ok((Vec::new(), report));
    }

    let cache = link.options.cache.as_ref().map(|directory| Cache::open(directory, link.options.max_cache_bytes));
    let outcomes = (0..plan.partition_count()).map(|_| OnceLock::new()).collect();
    let build = Build {
        link,
        program: &program,
        plan: &plan,
        cache: cache.transpose()?,
        outcomes,
        cache_failure: OnceLock::new(),
    };
    let built = match &link.options.distributor.program {
        Some(distributor) => build.remotely(distributor),
        None => build.locally(),
    };
    build.cache.iter().for_each(Cache::prune);
    built?;
    let objects = (0..plan.partition_count()).map(|number| build.object(number)).collect();
    build.outcomes.into_iter().filter_map(OnceLock::into_inner).for_each(|part| report.absorb(part));
    let warning = |error: Error| remark(RemarkKind::Warning, format!("the cache is not filled: {}", error.message()));
    report.remarks.extend(build.cache_failure.into_inner().map(warning));
    Ok((rewrite.apply(link.line, objects, link.scratch)?, report))
}

/// The partitions on their way to objects.
struct Build<'a> {
    link: &'a Link<'a>,
    program: &'a Program,
    plan: &'a Plan<'a>,
    cache: Option<Cache>,
    /// For each partition that is done.
    outcomes: Vec<OnceLock<Report>>,
    cache_failure: OnceLock<Error>,
}

impl Build<'_> {
    fn object(&self, number: usize) -> PathBuf {
        self.link.scratch.join(format!("partition-{}.o", number + 1))
    }

    /// The long jobs go first, so that none is left to run alone at the end.
    fn order(&self) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..self.outcomes.len()).collect();
        numbers.sort_by_cached_key(|&number| std::cmp::Reverse(self.plan.cost(number)));
        numbers
    }

    fn locally(&self) -> Result<(), Error> {
        self.link.parallelism.run(&self.order(), |number| {
            let (done, all) = (self.outcomes.iter().filter_map(OnceLock::get).count(), self.outcomes.len());
            crate::commands::progress::now(format_args!("compiling partitions ({done} of {all} done)"));
            let Some((job, key)) = self.start(number)? else { return Ok(()) };
            let (object, report) =
                compile(&job, self.program.load(&self.plan.bodies(number))?, self.plan.recipe(number))?;
            self.finish(number, key, &object, report, "is compiled")
        })
    }

    fn remotely(&self, distributor: &Path) -> Result<(), Error> {
        let (link, mut pending) = (self.link, Vec::new());
        for number in self.order() {
            let Some((job, key)) = self.start(number)? else { continue };
            let texts = self.program.load(&self.plan.bodies(number))?;
            pending.push((number, key, Ticket::new(&job, &texts, &self.object(number), link.wants_remarks)?));
        }
        if !pending.is_empty() {
            let tickets: Vec<&Ticket> = pending.iter().map(|entry| &entry.2).collect();
            link.options.distributor.run(distributor, &tickets, link.product, link.scratch)?;
        }
        pending.into_iter().try_for_each(|(number, key, ticket)| {
            let (object, mut report) = (ticket.redeem()?, Report::default());
            report.remarks = object.1;
            self.finish(number, key, &object.0, report, "is compiled by the distributor")
        })
    }

    /// The job and its key, unless the cache has done it.
    fn start(&self, number: usize) -> Result<Option<(Job, Option<Key>)>, Error> {
        let job = self.plan.job(number);
        let key = self.cache.as_ref().map(|cache| cache.key(&job));
        match self.cache.as_ref().zip(key).and_then(|(cache, key)| cache.get(key)) {
            Some(object) => {
                self.finish(number, None, &object, Report::default(), "is taken from the cache").map(|()| None)
            }
            None => Ok(Some((job, key))),
        }
    }

    fn finish(
        &self,
        number: usize,
        key: Option<Key>,
        object: &[u8],
        mut report: Report,
        how: &str,
    ) -> Result<(), Error> {
        output::write(Some(&self.object(number)), object)?;
        if let Some(Err(error)) = self.cache.as_ref().zip(key).map(|(cache, key)| cache.put(key, object)) {
            self.cache_failure.get_or_init(|| error);
        }
        if self.link.wants_remarks {
            report.remarks.insert(0, remark(RemarkKind::Applied, format!("partition {} {how}", number + 1)));
        }
        self.outcomes[number].get_or_init(|| report);
        Ok(())
    }
}
