//! `distribute`: splits an innermost loop into several, to free a part that can be vectorized, or that fills or
//! copies, from a part that must run one iteration at a time.

mod statements;

use super::checks::Checks;
use super::driver::{Root, for_each_nest};
use super::footprint::refetch_cycles;
use super::guard::NestGuard;
use super::pieces::{Piece, assemble, normalized};
use super::roles::{Role, roles};
use super::traffic::{Stream, Surveyor, is_short_recurrence};
use super::tree::For;
use crate::analysis::dependence::{Dependence, Nest};
use crate::loops::cost::{MAY_VECTORIZE, Work, recurrence};
use crate::loops::site::{Declined, Verdict, require};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::analysis::{Loop, Loops};
use hopt_ir::{Function, LoopHints, Op, Opcode, Value};
use statements::{Body, Component, Nodes};

static MAX_CHECKS: Parameter = Parameter::number(
    "max-distribute-alias-checks",
    12,
    [0, 256],
    "how many pairs of arrays may be checked to split a loop",
);
pub(crate) static PARAMETERS: &[&Parameter] = &[&MAX_CHECKS, &MAY_VECTORIZE, &FORCE];

/// The work grows with the square of the statements.
const MAX_STATEMENTS: usize = 32;
/// The cycles of entering and leaving one more loop, with its vector checks and remainder.
const LOOP_CYCLES: f64 = 25.0;
/// The bytes that the library fills or copies in a cycle.
const IDIOM_BYTES: f64 = 32.0;
/// The parts may take this share of the time of the whole, at most.
const MAX_SHARE: f64 = 0.85;

/// How a part will run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Serial,
    Vector,
    /// It only fills or copies.
    Idiom,
}

struct Part {
    nodes: Nodes,
    kind: Kind,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    for_each_nest(func, cx, has_several_statements, |func, root, cx| {
        let lp = normalized(func, root.op).filter(|_| root.site.is_innermost()).ok_or(Declined::SILENTLY)?;
        let (body, parts, checks) = {
            let survey = Survey::new(func, root, cx, lp)?;
            let (parts, checks) = survey.legal()?;
            if !cx.is_forced() {
                survey.pays(&parts, &checks)?;
            }
            (survey.body, parts, checks)
        };
        let guard = NestGuard::plan(func, root.site, checks.predicates())?;
        guard.apply(func, &[lp.op]);
        split(func, lp, &body, &parts);
        let names: Vec<&str> =
            parts.iter().map(|part| ["serial", "vector", "fill or copy"][part.kind as usize]).collect();
        Ok(format!("distributed into {} loops ({}){}", parts.len(), names.join(", "), guard.describe()))
    });
}

/// Whether an innermost natural loop has a store, and another or a carried value besides its counter.
fn has_several_statements(func: &Function, loops: &Loops, lp: Loop) -> bool {
    let stores = || loops.ops(func, lp).filter(|&op| func.opcode(op) == Opcode::Store).count();
    let is_counter = |phi: Op| {
        let steps = |&next: &Value| {
            let step = func.def_op(next).filter(|&op| matches!(func.opcode(op), Opcode::Add | Opcode::PtrAdd));
            step.is_some_and(|op| func.operand(op, 0) == func.result(phi) && func.as_int(func.operand(op, 1)).is_some())
        };
        func.operands(phi).iter().any(steps)
    };
    let others = || func.phis(loops.header(lp)).filter(|&phi| !is_counter(phi)).count();
    loops.is_innermost(lp) && (2..=MAX_STATEMENTS).contains(&(stores() + others()))
}

struct Survey<'a, 'c> {
    func: &'a Function,
    cx: &'a Context<'c>,
    lp: For,
    scope: Loop,
    may_vectorize: bool,
    surveyor: Surveyor<'a>,
    roles: Vec<Role>,
    body: Body,
    dependences: Vec<Dependence>,
    /// The operation of each access.
    accesses: Vec<Op>,
}

impl<'a, 'c> Survey<'a, 'c> {
    fn new(func: &'a Function, root: Root<'a>, cx: &'a Context<'c>, lp: For) -> Verdict<Self> {
        let surveyor = Surveyor::new(func, root.site, cx.target());
        let roles = roles(func, &surveyor.scev, root.site.lp, lp);
        let scev = root.site.scev(func);
        let nest = Nest::new(&scev, cx.symbols)?.untyped();
        Ok(Self {
            body: Body::new(func, cx.symbols, lp, &roles, &nest),
            dependences: nest.dependences(),
            accesses: nest.accesses().iter().map(|access| access.op).collect(),
            may_vectorize: cx.is_on(&MAY_VECTORIZE) && !root.site.hints(func).contains(LoopHints::NO_VECTORIZE),
            scope: root.site.lp,
            func,
            cx,
            lp,
            surveyor,
            roles,
        })
    }

    /// The loops to make, in order, and the checks under which that order is right.
    fn legal(&self) -> Verdict<(Vec<Part>, Checks)> {
        let components = self.body.components(&self.dependences);
        require(components.len() > 1, "its statements depend on each other in a cycle")?;
        let parts = self.schedule(&components);
        require(parts.len() > 1, "its statements are all of one kind")?;
        let holds = |part: &Part, access: usize| part.nodes.contains(&self.body.holders[access]);
        let mut checks = Checks::default();
        for dependence in &self.dependences {
            let is_reversed = dependence.arcs(&dependence.relation).iter().any(|arc| {
                let last_source = parts.iter().rposition(|part| holds(part, arc.source));
                parts.iter().position(|part| holds(part, arc.sink)).is_some_and(|sink| Some(sink) < last_source)
            });
            if is_reversed {
                checks.add(dependence.independent_if.as_ref().expect("the other dependences are edges of the graph"));
            }
        }
        require(checks.pairs() <= self.cx.param(&MAX_CHECKS), "it needs more checks than max-distribute-alias-checks")?;
        Ok((parts, checks))
    }

    /// Takes the components in an order that their edges allow, as many of one kind in a row as there can be.
    fn schedule(&self, components: &[Component]) -> Vec<Part> {
        let kinds: Vec<Kind> = components.iter().map(|component| self.kind(&component.nodes)).collect();
        let (mut parts, mut is_done) = (Vec::<Part>::new(), vec![false; components.len()]);
        loop {
            let is_ready = |&next: &usize| !is_done[next] && components[next].after.iter().all(|&other| is_done[other]);
            let joins = |&next: &usize| {
                let Some(last) = parts.last().filter(|_| !self.cx.is_forced()) else { return false };
                last.kind == kinds[next]
                    && (last.kind != Kind::Vector || self.kind(&(&last.nodes | &components[next].nodes)) == last.kind)
            };
            let ready: Vec<usize> = (0..components.len()).filter(is_ready).collect();
            let joining = ready.iter().copied().find(joins);
            let Some(next) = joining.or(ready.first().copied()) else { return parts };
            match parts.last_mut().filter(|_| joining.is_some()) {
                Some(last) => last.nodes.extend(&components[next].nodes),
                None => parts.push(Part { nodes: components[next].nodes.clone(), kind: kinds[next] }),
            }
            is_done[next] = true;
        }
    }

    /// The dependences among `nodes` by which an iteration waits for a recent one.
    fn recurrences(&self, nodes: &Nodes) -> impl Iterator<Item = &Dependence> {
        let is_inside = |dependence: &Dependence| {
            dependence.accesses.iter().all(|&access| nodes.contains(&self.body.holders[access]))
        };
        self.dependences.iter().filter(move |dependence| is_inside(dependence) && is_short_recurrence(dependence))
    }

    fn kind(&self, nodes: &Nodes) -> Kind {
        let (func, ops) = (self.func, self.body.ops_of(nodes));
        let roles: Vec<&Role> = self.body.carried_of(nodes).into_iter().map(|position| &self.roles[position]).collect();
        let is_serial = roles.iter().any(|role| matches!(role, Role::Recurrence))
            || self.recurrences(nodes).next().is_some()
            || self.surveyor.lanes(self.cx.symbols, &ops).is_none();
        let moves_bytes = |&op: &Op| match func.opcode(op) {
            Opcode::Store => {
                let value = func.operand(op, 0);
                func.as_bits(value) == Some(0) || func.defined_by(value, Opcode::Load).is_some()
            }
            opcode => opcode == Opcode::Load || self.surveyor.is_bookkeeping(op),
        };
        match is_serial {
            false if self.may_vectorize => Kind::Vector,
            false if ops.iter().all(moves_bytes) && roles.iter().all(|role| matches!(role, Role::Counter(_))) => {
                Kind::Idiom
            }
            _ => Kind::Serial,
        }
    }

    /// The cycles of one iteration of a loop of `nodes`.
    fn cycles(&self, nodes: &Nodes, kind: Kind) -> f64 {
        let (func, ops, costs) = (self.func, self.body.ops_of(nodes), self.cx.target().costs());
        let work = self.surveyor.work(&ops) + Work::plain(1.0);
        match kind {
            Kind::Serial => {
                let (carried, positions) = (self.lp.carried(func), self.body.carried_of(nodes));
                let in_registers =
                    positions.iter().map(|&position| (carried[position].current, carried[position].next));
                // Accesses that only may meet seldom do.
                let certain = self.recurrences(nodes).filter(|dependence| dependence.relation.distance(0).is_some());
                let in_memory = certain.filter_map(|dependence| {
                    let [load, store] = dependence.accesses.map(|access| self.accesses[access]);
                    Some((*func.results(load).first()?, *func.operands(store).first()?))
                });
                work.cycles(costs).max(recurrence(func, &[self.lp.body], in_registers.chain(in_memory), costs))
            }
            // Vectors have fewer units than scalars, and wider ones are slower.
            Kind::Vector => 1.5 * work.cycles(costs) / self.surveyor.lanes(self.cx.symbols, &ops).unwrap_or(1.0),
            Kind::Idiom => {
                let stored = ops.iter().filter(|&&op| func.opcode(op) == Opcode::Store);
                stored.map(|&op| func.ty(func.operand(op, 0)).bytes() as f64).sum::<f64>() / IDIOM_BYTES
            }
        }
    }

    fn pays(&self, parts: &[Part], checks: &Checks) -> Verdict {
        let (target, mean) = (self.cx.target(), self.surveyor.mean(self.scope));
        let all: Nodes = parts.iter().flat_map(|part| &part.nodes).copied().collect();
        let streams = |nodes: &Nodes| self.surveyor.streams(&self.body.ops_of(nodes));
        let lines = |streams: Vec<Stream>| streams.iter().map(|stream| stream.lines).sum::<f64>();
        let once = lines(streams(&all));
        let again = parts.iter().map(|part| lines(streams(&part.nodes))).sum::<f64>() - once;
        let refetch = refetch_cycles(target, once * f64::from(target.cache_line_bytes()));
        // One loop computes while its lines arrive, so the memory bounds the whole loop, and each part again.
        let time = |nodes: &Nodes, kind| (mean * self.cycles(nodes, kind)).max(refetch * lines(streams(nodes)));
        let overhead = LOOP_CYCLES * (parts.len() - 1) as f64 + checks.cost() / target.costs().ops_per_cycle;
        let apart = parts.iter().map(|part| time(&part.nodes, part.kind)).sum::<f64>() + overhead;
        let together = time(&all, self.kind(&all));
        match apart <= MAX_SHARE * together {
            true => Ok(()),
            false if again * refetch > apart - MAX_SHARE * together => {
                Err("its parts would fetch the same arrays twice".into())
            }
            false => Err(format!("its parts would take {apart:.0} cycles, and it takes {together:.0}").into()),
        }
    }
}

/// Puts a loop for each part in the place of `lp`. Each has its count, and so its histogram.
fn split(func: &mut Function, lp: For, body: &Body, parts: &[Part]) {
    let (count, carried, results) = (func.operand(lp.op, 1), lp.carried(func), func.results(lp.op).to_vec());
    for (number, part) in parts.iter().enumerate() {
        let mut nodes = part.nodes.clone();
        // The last part gives the counters that no part has given yet.
        for position in
            (0..results.len()).filter(|&position| number + 1 == parts.len() && func.is_used(results[position]))
        {
            nodes.extend(body.slice(body.ops.len() + position));
        }
        let positions = body.carried_of(&nodes);
        let initial = positions.iter().map(|&position| (position, carried[position].initial)).collect();
        let piece = Piece { source: lp, ops: body.ops_of(&nodes), carried: initial, first: None };
        let made = assemble(func, lp.op, count, &[piece]);
        for (&position, &result) in positions.iter().zip(&made.results[0]) {
            func.replace_uses(results[position], result);
        }
        *func.loop_attrs_mut(made.lp.body) = func.loop_attrs(lp.body).cloned().unwrap_or_default();
    }
    func.erase_op(lp.op);
}
