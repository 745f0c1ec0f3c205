//! Measures this processor's speeds, beside those in the table that the cost models read.
//!
//! Each probe is a loop of IR that goes straight to the back end. The unit of time is a dependent
//! integer operation, which takes one cycle on every x86-64 core.

use crate::Outcome;
use hopt_codegen_x86::{Jit, Options};
use hopt_ir::Level;
use std::time::Instant;

/// The operations in one iteration of a probe.
const COPIES: usize = 48;
/// The independent chains of a probe of throughput.
const CHAINS: usize = 8;
const RUNS: usize = 15;
/// More random bytes than a branch predictor can learn.
const BYTES: usize = 1 << 18;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The iterations of each probe
    #[arg(long, default_value_t = 1 << 16)]
    iterations: u32,
}

struct Bench {
    options: Options,
    iterations: u32,
    memory: Vec<u8>,
}

impl Bench {
    /// The seconds of one iteration of `body`, in which `%x0` to `%x{chains - 1}` have type `ty` and start as `first`.
    ///
    /// The body defines each chain's next value as `%next0` and so on. It may use the pointer `%memory` and the index `%i`.
    fn iteration(&mut self, (ty, first): (&str, &str), chains: usize, body: &str) -> Outcome<f64> {
        let list =
            |item: &dyn Fn(usize) -> String, separator| (0..chains).map(item).collect::<Vec<_>>().join(separator);
        let text = format!(
            "func @probe(%memory: ptr, %n: i64) {{\n%loaded = load {ty}, %memory\n{} = for %i = 0 to %n carry({}) {{\n{body}\nyield {}\n}}\n{}\nreturn\n}}\n",
            list(&|chain| format!("%last{chain}"), ", "),
            list(&|chain| format!("%x{chain} = {first}"), ", "),
            list(&|chain| format!("%next{chain}"), ", "),
            list(&|chain| format!("store volatile %last{chain}, @sink"), "\n"),
        );
        let mut module = hopt_ir::text::parse("probe.hir", &format!("global @sink size(64) align(32) = zero\n{text}"))?;
        hopt::driver::lower(&mut module, &self.options)?;
        let jit = Jit::new(&module, &self.options)?;
        // SAFETY: `@probe` has this signature.
        let probe: extern "C" fn(*mut u8, u64) =
            unsafe { std::mem::transmute(jit.address("probe").ok_or("no probe")?) };
        let mut run = || {
            let start = Instant::now();
            probe(self.memory.as_mut_ptr(), self.iterations.into());
            start.elapsed().as_secs_f64() / f64::from(self.iterations)
        };
        Ok((0..RUNS).map(|_| run()).fold(f64::INFINITY, f64::min))
    }

    /// The seconds of one `step`, which computes `$out` from `$in`, in `chains` independent chains.
    fn step(&mut self, start: (&str, &str), chains: usize, steps: &[&str]) -> Outcome<f64> {
        let line = |copy: usize| {
            let (round, chain) = (copy / chains, copy % chains);
            let input = if round == 0 { format!("%x{chain}") } else { format!("%v{}", copy - chains) };
            let output = if copy + chains >= COPIES { format!("%next{chain}") } else { format!("%v{copy}") };
            steps[round % steps.len()].replace("$in", &input).replace("$out", &output).replace('#', &copy.to_string())
        };
        Ok(self.iteration(start, chains, &(0..COPIES).map(line).collect::<Vec<_>>().join("\n"))? / COPIES as f64)
    }

    /// The seconds of an iteration that branches on a byte of memory.
    fn branch_on(&mut self, byte: impl FnMut(usize) -> u8) -> Outcome<f64> {
        self.memory = (0..BYTES).map(byte).collect();
        let body = format!(
            "%at = and %i, {}\n%p = ptradd %memory, %at\n%byte = load i8, %p\n%is.set = icmp slt %byte, 0\n\
             if %is.set {{\nstore volatile %i, @sink\n}}\n%next0 = add %x0, 1",
            BYTES - 1
        );
        self.iteration(("i64", "%loaded"), 1, &body)
    }
}

pub(crate) fn run(args: &Args) -> Outcome {
    let options = Options::host();
    if options.target.level < Level::V3 {
        return Err("calibration needs a processor with AVX2".into());
    }
    let costs = options.target.costs().clone();
    let mut bench = Bench { options, iterations: args.iterations.max(1), memory: vec![0; BYTES] };
    let (int, float, vector) = (("i64", "%loaded"), ("f32", "%loaded"), ("<8 x i32>", "%loaded"));
    let plain = ["$out = add $in, %i", "$out = xor $in, %i"];
    let cycle = bench.step(int, 1, &plain)?;
    let slot = "%p# = ptradd %memory, #, 32\n";
    let with_slot = |operation: &str| format!("{slot}{operation}\n$out = freeze $in");
    let mixed = [plain[0], plain[1], plain[0], &with_slot("%l# = load volatile i64, %p#"), plain[1], plain[0]];
    let masked = format!("%m# = icmp eq %loaded, $in\n{}", with_slot("masked.store $in, %p#, %m#"));
    let stalled = "%s# = ptradd %memory, 68\nstore $in, %s#\n%w# = ptradd %memory, 64\n%l# = load volatile i64, %w#\n$out = trunc %l# to i32";

    let mut rows = vec![
        ("ops_per_cycle", costs.ops_per_cycle, cycle / bench.step(int, CHAINS, &mixed)?),
        (
            "loads_per_cycle",
            costs.loads_per_cycle,
            cycle / bench.step(int, 1, &[&with_slot("%l# = load volatile i64, %p#")])?,
        ),
        (
            "stores_per_cycle",
            costs.stores_per_cycle,
            cycle
                / bench.step(
                    int,
                    1,
                    &["%p# = ptradd %memory, #, 8\nstore volatile %loaded, %p#\n$out = freeze $in"],
                )?,
        ),
        (
            "vector_ops_per_cycle",
            costs.vector_ops_per_cycle,
            cycle / bench.step(vector, CHAINS, &["$out = add $in, %loaded", "$out = xor $in, %loaded"])?,
        ),
        ("taken_branch", costs.taken_branch, bench.iteration(int, 1, "%next0 = xor %x0, %i")? / cycle),
        (
            "load_latency",
            costs.load_latency,
            bench.step(int, 1, &["%p# = ptradd %memory, $in\n$out = load i64, %p#"])? / cycle,
        ),
        ("multiply_latency", costs.multiply_latency, bench.step(int, 1, &["$out = mul $in, %i"])? / cycle),
        ("float_latency", costs.float_latency, bench.step(float, 1, &["$out = fadd $in, %loaded"])? / cycle),
        (
            "divide",
            costs.divide,
            bench.step(("i32", "1000 : i32"), CHAINS, &["%d# = or $in, 3\n$out = udiv 1000000 : i32, %d#"])? / cycle,
        ),
        (
            "float_divide",
            costs.float_divide,
            bench.step(("f32", "3.0 : f32"), CHAINS, &["$out = fdiv 7.0, $in"])? / cycle,
        ),
        ("masked_store", costs.masked_store, bench.step(vector, 1, &[&masked])? / cycle),
        ("forwarding_stall", costs.forwarding_stall, bench.step(("i32", "%loaded"), 1, &[stalled])? / cycle),
    ];
    let mut state = 1u64;
    let random = |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 56) as u8
    };
    // Half of the random branches are mispredicted.
    rows.push((
        "branch_miss",
        costs.branch_miss,
        2.0 * (bench.branch_on(random)? - bench.branch_on(|at| (at << 7) as u8)?) / cycle,
    ));
    println!("| Cost | In the table | Measured |\n|---|--:|--:|");
    rows.iter().for_each(|(name, listed, measured)| println!("| `{name}` | {listed} | {measured:.1} |"));
    Ok(())
}
