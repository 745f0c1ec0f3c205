//! Links of generated programs. Their calls form a tree, which is strewn over the files.

use super::{Workshop, measure, require};
use crate::Outcome;
use crate::process::{check_all, output};
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const FUNCTIONS_PER_FILE: u32 = 1000;
/// The budget of the WHOPR paper.
const MAX_MEGABYTES: f64 = 500.0;
const MAX_SECONDS: f64 = 10.0;
/// How much more ten times the program may take. Caches explain the part above ten.
const MAX_GROWTH: f64 = 20.0;
/// What each further function may add to the memory of a whole link. Its body alone would take thousands.
const MAX_BYTES_PER_FUNCTION: f64 = 1000.0;

fn callees(function: u32, size: u32) -> impl Iterator<Item = u32> {
    (2 * function + 1..=2 * function + 2).filter(move |&callee| callee < size)
}

fn value(function: u32, size: u32, x: u32) -> u32 {
    callees(function, size).fold(x.wrapping_mul(function), |sum, callee| sum ^ value(callee, size, x + 1))
}

fn text(file: u32, files: u32, size: u32) -> Outcome<String> {
    let mut text = String::new();
    for function in (file..size).step_by(files as usize) {
        writeln!(text, "func @f{function}(%x: i32) -> i32 {{\n  %y = add %x, 1\n  %s0 = mul %x, {function}")?;
        for (number, callee) in callees(function, size).enumerate() {
            writeln!(text, "  %c{number} = call @f{callee}(%y)\n  %s{} = xor %s{number}, %c{number}", number + 1)?;
        }
        writeln!(text, "  return %s{}\n}}", callees(function, size).count())?;
        for callee in callees(function, size).filter(|callee| callee % files != file) {
            writeln!(text, "func @f{callee}(i32) -> i32")?;
        }
    }
    if file == 0 {
        writeln!(text, "func @main(%n: i32) -> i32 {{\n  %v = call @f0(%n)")?;
        writeln!(
            text,
            "  %wrong = icmp ne %v, {}\n  %status = zext %wrong to i32\n  return %status\n}}",
            value(0, size, 1) as i32
        )?;
    }
    Ok(text)
}

/// The directory of the objects, which its file `objects` lists.
fn compile(workshop: &Workshop, size: u32) -> Outcome<PathBuf> {
    let directory = workshop.directory(&format!("generated-{size}"))?;
    let files: Vec<u32> = (0..size.div_ceil(FUNCTIONS_PER_FILE)).collect();
    if !directory.join("objects").exists() {
        check_all(&files, "files", |&file| {
            fs::write(directory.join(format!("{file}.hir")), text(file, files.len() as u32, size)?)?;
            output(&mut workshop.hcc(&directory, &format!("-O2 -flto --jobs=1 -c {file}.hir"))).map(drop)
        })?;
        fs::write(directory.join("objects"), files.iter().map(|file| format!("{file}.o\n")).collect::<String>())?;
    }
    Ok(directory)
}

pub(super) fn analysis(workshop: &Workshop, size: u32) -> Outcome {
    let plan = |size| -> Outcome<_> {
        let mut command = workshop.hcc(&compile(workshop, size)?, "-flto -fwpa @objects");
        let runs = [measure(&mut command)?.0, measure(&mut command)?.0, measure(&mut command)?.0];
        let usage = runs.into_iter().fold(runs[0], |best, run| if run.seconds < best.seconds { run } else { best });
        println!(
            "analysis of {size} functions: {:.2} s of processor time, {:.0} MB",
            usage.processor_seconds, usage.peak_megabytes
        );
        Ok(usage)
    };
    let (small, large) = (plan(size / 10)?, plan(size)?);
    require(
        large.processor_seconds < MAX_SECONDS && large.peak_megabytes < MAX_MEGABYTES,
        "the analysis is over its budget",
    )?;
    require(large.processor_seconds < MAX_GROWTH * small.processor_seconds, "the analysis does not scale")
}

pub(super) fn memory(workshop: &Workshop, size: u32) -> Outcome {
    let link = |size, partition: &str| -> Outcome<f64> {
        let directory = compile(workshop, size)?;
        let (usage, _) =
            measure(&mut workshop.hcc(&directory, &format!("-flto=1 -flto-partition={partition} @objects")))?;
        output(&mut Command::new(directory.join("a.out")))?;
        println!(
            "link of {size} functions, -flto-partition={partition}: {:.1} s of processor time, {:.0} MB",
            usage.processor_seconds, usage.peak_megabytes
        );
        Ok(usage.peak_megabytes)
    };
    link(size / 10, "one")?;
    let (small, large) = (link(size / 10, "balanced")?, link(size, "balanced")?);
    require((large - small) * 1e6 < MAX_BYTES_PER_FUNCTION * f64::from(size), "a link's memory follows the program")
}
