//! The partial results that lanes carry: spreading the scalars over them, stepping them, and combining them again.

use super::chains::{Role, Scan, Selection};
use super::idioms::FoldedSum;
use super::kernel::Id;
use super::widen::{Step, extract, shuffle, splat};
use hopt_ir::{Attr, FloatPredicate, IntPredicate, Opcode, Type, Value};

/// One vector for each chain, and then one for each selection, with the iteration in which each lane last took values.
pub(super) type Partials = Vec<Value>;

impl<'a> Step<'a> {
    /// The folded form of the chain at `index`, if the step has the lanes for it.
    fn folded(&self, index: usize) -> Option<&'a FoldedSum> {
        self.vectorizer.folded[index].as_ref().filter(|sum| self.lanes >= sum.shape().2)
    }

    /// The partial results before any iteration, where the chains hold `scalars`.
    pub(super) fn spread(&mut self, scalars: &[Value]) -> Partials {
        let mut partials = Partials::new();
        for (index, (role, &scalar)) in self.vectorizer.roles.of_chains.iter().zip(scalars).enumerate() {
            let ty = match self.folded(index).map(FoldedSum::shape) {
                Some((_, sum, lanes_each)) => sum.vector(self.lanes / lanes_each),
                None => self.builder.func.ty(scalar).vector(self.lanes),
            };
            partials.push(match role {
                Role::Reduction(Opcode::Add | Opcode::Or | Opcode::Xor, _) => self.builder.func.zero(ty),
                Role::Reduction(Opcode::Mul, _) => self.builder.int(ty, 1),
                Role::Reduction(Opcode::FAdd, _) => self.builder.func.float(ty, -0.0),
                Role::Reduction(Opcode::FMul, _) => self.builder.func.float(ty, 1.0),
                _ => splat(&mut self.builder, scalar, self.lanes),
            });
        }
        let never = self.builder.int(Type::I32.vector(self.lanes), -1);
        partials.extend(self.vectorizer.roles.selections.iter().map(|_| never));
        partials
    }

    /// Generates the step. Only the `fresh` lanes add to the partial results, which are returned.
    pub(super) fn run(&mut self, partials: &[Value], fresh: Option<Value>) -> Partials {
        let (kernel, roles) = (&self.vectorizer.kernel, &self.vectorizer.roles);
        for ((chain, role), &partial) in kernel.chains.iter().zip(&roles.of_chains).zip(partials) {
            if matches!(role, Role::Previous) {
                self.previous.insert(chain.current, (partial, chain.next));
            } else if let Role::Scan(scan) = *role {
                self.totals.insert(chain.current, (partial, scan));
            } else {
                self.vectors.insert((chain.current, kernel[chain.current].ty.bits()), partial);
            }
        }
        self.accesses();
        let mut next = Partials::new();
        for (index, &partial) in partials.iter().enumerate() {
            let stepped = match kernel.chains.get(index) {
                Some(_) if let Some(sum) = self.folded(index) => {
                    next.push(self.add_folded(sum, partial, fresh));
                    continue;
                }
                Some(chain) if let Role::Scan(_) = roles.of_chains[index] => {
                    let (after, last) = (self.totals_after(chain.current), self.lanes - 1);
                    next.push(shuffle(&mut self.builder, [after; 2], (0..self.lanes).map(|_| last)));
                    continue;
                }
                Some(chain) => self.vector(chain.next),
                None => self.note_iteration(&roles.selections[index - kernel.chains.len()], partial),
            };
            next.push(fresh.map_or(stepped, |fresh| self.builder.select(fresh, stepped, partial)));
        }
        next
    }

    /// The total of the chain whose phi is `current`, after each lane's term.
    fn totals_after(&mut self, current: Id) -> Value {
        let before = self.vector(current);
        let undoing = self.builder.func.def_op(before).expect("it is computed from the totals after");
        self.builder.func.operand(undoing, 0)
    }

    /// The total before each lane's term, where all lanes of `start` hold the total before the step.
    pub(super) fn running_totals(&mut self, start: Value, scan: Scan) -> Value {
        let (terms, lanes) = (self.vector(scan.term), self.lanes);
        let b = &mut self.builder;
        let zero = b.func.zero(b.func.ty(terms));
        // Subtracting a term again must not spread its poison to the total before it.
        let terms = b.unary(Opcode::Freeze, terms);
        let terms = self.active.map_or(terms, |(mask, _)| b.select(mask, terms, zero));
        let mut sums = terms;
        for distance in (0..lanes.ilog2()).map(|power| 1 << power) {
            let picks = (0..lanes).map(|lane| if lane < distance { lanes + lane } else { lane - distance });
            let earlier = shuffle(b, [sums, zero], picks);
            sums = b.binary(scan.opcode, sums, earlier);
        }
        let after = b.binary(scan.opcode, sums, start);
        b.binary(if scan.opcode == Opcode::Add { Opcode::Sub } else { scan.opcode }, after, terms)
    }

    fn add_folded(&mut self, sum: &FoldedSum, partial: Value, fresh: Option<Value>) -> Value {
        let (narrow, ty) = (sum.shape().0, self.builder.func.ty(partial));
        let zero = self.builder.func.zero(narrow.vector(self.lanes));
        sum.terms.iter().fold(partial, |total, &(left, right)| {
            let operands = [Some(left), right].map(|operand| {
                let lanes = operand.map_or(zero, |operand| self.at_width(operand, narrow.bits()));
                fresh.filter(|_| operand.is_some()).map_or(lanes, |fresh| self.builder.select(fresh, lanes, zero))
            });
            let term = self.builder.value(sum.opcode, Attr::None, &operands, ty);
            self.builder.binary(Opcode::Add, total, term)
        })
    }

    fn note_iteration(&mut self, selection: &Selection, last_taken: Value) -> Value {
        let (condition, now) = (self.vector(selection.condition), self.counter(Type::I32.vector(self.lanes), None));
        let (if_true, if_false) = if selection.takes_on { (now, last_taken) } else { (last_taken, now) };
        self.builder.select(condition, if_true, if_false)
    }

    /// The scalars after the iterations that led from [`Self::spread`] of `scalars` to `partials`.
    pub(super) fn combine(&mut self, scalars: &[Value], partials: &[Value]) -> Vec<Value> {
        let (roles, mut partials) = (&self.vectorizer.roles, partials.to_vec());
        for (index, selection) in roles.selections.iter().enumerate() {
            let is_member = |&chain: &usize| matches!(roles.of_chains[chain], Role::Selected(own) if own == index);
            let members: Vec<usize> = (0..scalars.len()).filter(is_member).chain([scalars.len() + index]).collect();
            self.bring_best_to_front(selection, &members, &mut partials);
        }
        let combined =
            roles.of_chains.iter().zip(scalars).zip(partials).map(|((role, &before), partial)| match *role {
                Role::Previous => extract(&mut self.builder, partial, self.lanes - 1),
                Role::Selected(_) | Role::Scan(_) => extract(&mut self.builder, partial, 0),
                Role::Reduction(opcode, flags) => {
                    let builder = &mut self.builder;
                    let (ty, element) = (builder.func.ty(before), builder.func.ty(partial).element());
                    let total = builder.value(Opcode::Reduce, Attr::Reduction(opcode), &[partial], element);
                    let total =
                        if ty.is_float() { builder.flagged(total, flags) } else { builder.resize(total, ty, false) };
                    builder.binary_with(opcode, flags, before, total)
                }
            });
        combined.collect()
    }

    /// Halves the lanes until one is left, keeping the better of each two. The last member holds the iterations.
    fn bring_best_to_front(&mut self, selection: &Selection, members: &[usize], partials: &mut [Value]) {
        let (builder, iterations) = (&mut self.builder, members[members.len() - 1]);
        for half in std::iter::successors(Some(self.lanes / 2), |half| Some(half / 2)).take_while(|&half| half != 0) {
            let mut rivals = partials.to_vec();
            // Below four lanes a narrower vector saves nothing.
            let kept = half.max(4.min(self.lanes));
            for &member in members {
                let whole = [partials[member]; 2];
                rivals[member] = shuffle(builder, whole, (0..kept).map(|lane| lane ^ half));
                if builder.func.ty(whole[0]).lanes() != kept {
                    partials[member] = shuffle(builder, whole, 0..kept);
                }
            }
            let later_wins = selection.key.as_ref().is_none_or(|key| key.later_wins);
            let order = if later_wins { IntPredicate::Sgt } else { IntPredicate::Slt };
            let mut rival_wins = builder.icmp(order, rivals[iterations], partials[iterations]);
            if let Some(key) = &selection.key {
                let (rival, own) = (rivals[key.chain], partials[key.chain]);
                let (better, equal) = match key.better {
                    Attr::IntPredicate(better) => {
                        (builder.icmp(better, rival, own), builder.icmp(IntPredicate::Eq, rival, own))
                    }
                    Attr::FloatPredicate(better) => {
                        (builder.fcmp(better, rival, own), builder.fcmp(FloatPredicate::Oeq, rival, own))
                    }
                    _ => unreachable!("a key is compared"),
                };
                let wins_tie = builder.binary(Opcode::And, equal, rival_wins);
                rival_wins = builder.binary(Opcode::Or, better, wins_tie);
            }
            for &member in members {
                partials[member] = builder.select(rival_wins, rivals[member], partials[member]);
            }
        }
    }
}
