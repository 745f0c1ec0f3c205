//! Whether a call may be inlined, and whether that pays.

use super::restrict;
use crate::scalar::size_of;
use crate::{ModuleContext, Parameter};
use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{Attr, Block, Constant, Function, FunctionAttrs as Attrs, Op, Opcode, SymbolTable, Value, eval};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

pub(crate) static MAX_SIZE: Parameter = Parameter::number(
    "max-inline-insns",
    30,
    [0, 100_000],
    "how much an inlined call may add; twice that in a loop or for `inline`",
);
pub(crate) static MAX_HOT_SIZE: Parameter = Parameter::number(
    "max-inline-insns-hot",
    300,
    [0, 100_000],
    "how much an inlined call may add where the profile says that it is hot; up to four times that for the hottest",
);

/// The largest function that is moved into its only caller.
pub(crate) const MAX_MOVED_SIZE: usize = 1500;
/// What inlining may add to a function, on top of twice its size.
const SPARE_GROWTH: usize = 2000;
/// Beyond this size a function takes no more copies, even of `alwaysinline` functions.
const MAX_CALLER_SIZE: usize = 200_000;
/// The longest chain of calls that collapses into one function, so that no body is copied too often.
const MAX_DEPTH: u32 = 12;
/// The stack slots of callees are not shared, and recursion multiplies them.
const MAX_ADDED_FRAME: u64 = 512;
/// A call is hot if it is made once in this many operations of the training run.
const HOT_PERIOD: f64 = 20_000.0;
/// Without a profile, a call that is expected this often in one run of the caller is in a loop.
const LOOP_FREQUENCY: f64 = 4.0;
/// With a profile, a call that is made this seldom in one run of the caller would only burden its frame.
const RARE_FREQUENCY: f64 = 0.01;
/// This many operations that training never ran count as one, since they are laid out elsewhere.
const COLD_DISCOUNT: usize = 4;
/// A callee that runs this many operations for each call gains next to nothing from losing the call.
const LONG_RUN: f64 = 1000.0;

/// The frequencies of a function that has no pass context.
pub(super) fn frequencies(func: &Function) -> Frequencies {
    let dominators = Dominators::new(func);
    Frequencies::new(func, &dominators, &Loops::new(func, &dominators))
}

/// What is known of a function, as a caller and as a callee.
#[derive(Default)]
pub(crate) struct Summary {
    pub(super) attrs: Attrs,
    pub(crate) size: usize,
    /// The part of the size that training never ran.
    pub(super) cold_size: usize,
    /// The operations that one call ran in training, without those of its callees.
    pub(super) work: f64,
    pub(super) has_constant_tests: bool,
    /// For each parameter, its group in the `restrict` marks of a copy; empty if a copy needs none.
    pub(super) groups: Vec<Option<u32>>,
    /// The longest chain of calls that has been inlined into it.
    pub(super) depth: u32,
    pub(super) frame: u64,
    pub(super) calls_returns_twice: bool,
    /// Why it cannot be inlined.
    pub(crate) obstacle: Option<&'static str>,
    /// Why it should be inlined only on demand.
    pub(crate) drawback: Option<&'static str>,
}

impl Summary {
    pub(crate) fn new(func: &Function, symbols: &SymbolTable) -> Self {
        let symbol = symbols.get(func.name());
        let attrs = symbol.map(|symbol| symbol.function_attrs()).unwrap_or_default();
        let obstacle = symbol.is_none_or(|symbol| symbol.is_replaceable()).then_some("the linker may replace it");
        let mut this = Self { attrs, obstacle, ..Self::default() };
        for op in func.blocks().flat_map(|block| func.ops(block)) {
            this.size += size_of(func, op);
            match (func.opcode(op), func.attr(op)) {
                (_, &Attr::Slot { size, .. }) => this.frame = this.frame.saturating_add(size),
                (Opcode::IsConstant, _) => this.has_constant_tests = true,
                (Opcode::VaStart, _) => this.obstacle = Some("it reads variadic arguments"),
                (Opcode::Call, _) if func.call_attrs(op, symbols).contains(Attrs::RETURNS_TWICE) => {
                    (this.calls_returns_twice, this.obstacle) = (true, Some("it calls a function that returns twice"));
                }
                (Opcode::DynamicAlloca, _) => this.drawback = Some("it grows the stack"),
                // A check of the stack's depth is as well served by the caller's frame.
                (Opcode::FrameAddress, _) if func.as_bits(func.operand(op, 0)) == Some(0) => {}
                (Opcode::ReturnAddress | Opcode::FrameAddress, _) => this.drawback = Some("it looks at its frame"),
                _ => {}
            }
        }
        if func.entry_count() > Some(0) {
            let frequencies = frequencies(func);
            for block in func.blocks() {
                let size: usize = func.ops(block).map(|op| size_of(func, op)).sum();
                this.cold_size += if frequencies.is_cold(block) { size } else { 0 };
                this.work += size as f64 * frequencies.block(block);
            }
        }
        if restrict::helps_loops(func) {
            this.groups = restrict::groups(func, symbols);
            if !attrs.contains(Attrs::ARGUMENT_MEMORY) || !restrict::covers(func, &this.groups) {
                this.drawback = Some("its loops would lose some of what `restrict` says");
            }
        }
        if symbol.is_some_and(|symbol| symbol.section.is_some()) {
            this.drawback = Some("it has a section of its own");
        }
        this
    }

    pub(crate) fn weighted_size(&self) -> usize {
        self.size - self.cold_size + self.cold_size / COLD_DISCOUNT
    }
}

/// One direct call.
pub(super) struct Site<'a> {
    pub(super) func: &'a Function,
    pub(super) call: Op,
    pub(super) heat: Heat,
    pub(super) caller: &'a Summary,
    pub(super) callee: &'a Summary,
    pub(super) body: &'a Function,
    /// Whether the callee goes once this call does.
    pub(super) is_last: bool,
}

/// What one caller may still take.
pub(super) struct Budget {
    size: usize,
    max_size: usize,
    added_frame: u64,
}

/// What is known of a call without a look at either function.
#[derive(Clone, Copy)]
pub(crate) struct Heat {
    /// Those of the call and of its callee.
    pub(crate) attrs: Attrs,
    /// How often it is made in one run of the caller.
    pub(crate) frequency: f64,
    /// How often training made it.
    pub(crate) count: Option<f64>,
    pub(crate) is_cold: bool,
}

impl Heat {
    pub(super) fn new(frequencies: &Frequencies, block: Block, attrs: Attrs) -> Self {
        let is_cold = frequencies.is_cold(block) || attrs.intersects(Attrs::COLD | Attrs::NO_RETURN);
        Self { attrs, frequency: frequencies.block(block), count: frequencies.count(block), is_cold }
    }
}

/// The sizes that calls may add.
pub(crate) struct Limits {
    pub(crate) max_size: usize,
    max_hot_size: usize,
    pub(crate) hot_count: f64,
}

impl Limits {
    /// For the values of `max-inline-insns` and `max-inline-insns-hot`, and the operations of the whole training run.
    pub(crate) fn new(max_size: usize, max_hot_size: usize, executed: f64) -> Self {
        Self { max_size, max_hot_size, hot_count: (executed / HOT_PERIOD).max(100.0) }
    }

    /// How much inlining the call may add. With a profile it grows with the time that the call costs.
    pub(crate) fn for_call(&self, heat: Heat) -> usize {
        let is_hinted = heat.attrs.intersects(Attrs::INLINE_HINT | Attrs::HOT);
        match heat.count {
            _ if heat.is_cold => 0,
            Some(count) => {
                let by_count = self.max_hot_size as f64 * (count / self.hot_count).min(4.0);
                (by_count as usize).max(self.max_size / if is_hinted { 1 } else { 3 })
            }
            None => self.max_size * (1 + usize::from(is_hinted) + usize::from(heat.frequency >= LOOP_FREQUENCY)),
        }
    }
}

pub(super) struct Policy {
    pub(super) always_only: bool,
    is_forced: bool,
    limits: Limits,
}

type Verdict = Result<&'static str, Cow<'static, str>>;

impl Policy {
    /// `executed` is the number of operations of the whole training run.
    pub(super) fn new(cx: &ModuleContext<'_>, always_only: bool, executed: f64) -> Self {
        let [max_size, max_hot_size] = [&MAX_SIZE, &MAX_HOT_SIZE].map(|parameter| cx.param(parameter) as usize);
        Self { always_only, is_forced: cx.is_forced(), limits: Limits::new(max_size, max_hot_size, executed) }
    }

    /// Whether the call has a chance, so that its callee had better be finished first.
    pub(super) fn is_likely(&self, heat: Heat, callee: &Summary, is_last: bool) -> bool {
        let limit = if is_last && !heat.is_cold { MAX_MOVED_SIZE } else { self.limits.for_call(heat) + 8 };
        heat.attrs.contains(Attrs::ALWAYS_INLINE)
            || (!heat.attrs.contains(Attrs::NO_INLINE) && callee.obstacle.is_none() && callee.weighted_size() <= limit)
    }

    pub(super) fn budget(&self, caller: &Summary) -> Budget {
        Budget { size: caller.size, max_size: 3 * caller.size + SPARE_GROWTH, added_frame: 0 }
    }

    /// Says why the call is or is not inlined, and charges `budget` if it is.
    pub(super) fn decide(&self, site: &Site<'_>, budget: &mut Budget) -> Verdict {
        check_legal(site, budget)?;
        let reason = if site.heat.attrs.contains(Attrs::ALWAYS_INLINE) {
            "it is marked alwaysinline"
        } else {
            self.check_profit(site, budget)?
        };
        budget.size += site.callee.size;
        budget.added_frame = budget.added_frame.saturating_add(site.callee.frame);
        Ok(reason)
    }

    fn check_profit(&self, site: &Site<'_>, budget: &Budget) -> Verdict {
        let (caller, callee) = (site.caller, site.callee);
        let call_size = size_of(site.func, site.call);
        if self.always_only {
            return Err("it is not marked alwaysinline".into());
        } else if let Some(drawback) = callee.drawback.filter(|_| !self.is_forced) {
            return Err(drawback.into());
        } else if caller.calls_returns_twice {
            return Err("the caller calls a function that returns twice".into());
        } else if callee.attrs.contains(Attrs::NO_BUILTIN) && !caller.attrs.contains(Attrs::NO_BUILTIN) {
            return Err("only the callee is marked nobuiltin".into());
        } else if callee.size <= call_size && callee.frame == 0 {
            return Ok("it is no larger than the call");
        } else if callee.depth >= MAX_DEPTH {
            return Err("too many levels of calls have been inlined into it".into());
        } else if budget.size + callee.size > budget.max_size {
            return Err("the caller has grown enough".into());
        } else if self.is_forced {
            return Ok("it is forced");
        } else if callee.frame != 0 && budget.added_frame.saturating_add(callee.frame) > MAX_ADDED_FRAME {
            return Err("the caller's frame would grow too much".into());
        }
        let heat = site.heat;
        let is_hot = heat.count.is_some_and(|count| count >= self.limits.hot_count);
        let is_rare = heat.is_cold || (heat.count.is_some() && !is_hot && heat.frequency < RARE_FREQUENCY);
        if site.is_last && callee.size <= if is_rare { self.limits.max_size } else { MAX_MOVED_SIZE } {
            return Ok("this is its only call");
        }
        let limit = match self.limits.for_call(heat) {
            _ if caller.attrs.intersects(Attrs::OPTIMIZE_SIZE | Attrs::COLD) => 0,
            limit if callee.work > LONG_RUN => limit.min(self.limits.max_hot_size),
            limit => limit,
        };
        let size = if is_hot { callee.weighted_size() } else { callee.size };
        match size <= limit + call_size || fits_with_constants(site, limit + call_size) {
            false => Err(format!("it would add more than {limit} operations").into()),
            true if limit == 0 => Ok("it is no larger than the call"),
            true => Ok(if is_hot { "the call is hot" } else { "it is small" }),
        }
    }
}

fn check_legal(site: &Site<'_>, budget: &Budget) -> Result<(), &'static str> {
    if site.heat.attrs.contains(Attrs::NO_INLINE) {
        Err("it is marked noinline")
    } else if site.heat.attrs.contains(Attrs::RETURNS_TWICE) {
        Err("it returns twice")
    } else if budget.size + site.callee.size > MAX_CALLER_SIZE {
        Err("the caller is too large")
    } else {
        site.callee.obstacle.map_or(Ok(()), Err)
    }
}

/// Whether the part of the callee that the call's constant arguments leave is within `limit`.
fn fits_with_constants(site: &Site<'_>, limit: usize) -> bool {
    let body = site.body;
    let arguments = body.params().iter().zip(&site.func.operands(site.call)[1..]);
    let mut known: FxHashMap<Value, Constant> =
        arguments.filter_map(|(&param, &argument)| Some((param, site.func.as_constant(argument)?.clone()))).collect();
    if known.is_empty() && !site.callee.has_constant_tests {
        return false;
    }
    let (mut pending, mut reached) = (vec![body.entry()], FxHashSet::default());
    let (mut size, mut fuel) = (0, 8 * limit);
    while let Some(block) = pending.pop() {
        for op in body.ops(block) {
            let constant = |value| known.get(&value).or_else(|| body.as_constant(value));
            let selector = matches!(body.opcode(op), Opcode::Branch | Opcode::Switch)
                .then(|| constant(body.operand(op, 0)))
                .flatten();
            if let Some(&Constant::Bits(bits)) = selector {
                let next = body.target(crate::scalar::cfg::branches::edge_for(body, op, bits));
                pending.extend(reached.insert(next).then_some(next));
            } else if body.opcode(op) == Opcode::IsConstant {
                let is_number = matches!(constant(body.operand(op, 0)), Some(Constant::Bits(_)));
                known.insert(body.result(op), Constant::Bits(is_number.into()));
            } else if let Some(folded) = eval::fold_with(body, op, constant) {
                known.insert(body.result(op), folded);
            } else {
                size += size_of(body, op);
                pending.extend(body.edges_of(op).map(|edge| body.target(edge)).filter(|&next| reached.insert(next)));
            }
            if size > limit || fuel == 0 {
                return false;
            }
            fuel -= 1;
        }
    }
    true
}
