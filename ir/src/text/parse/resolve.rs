//! Turns a draft into a function: looks up names, infers types, fills in operands and edges, and verifies.

use super::draft::{Derivation, Draft, DraftOp, Links, Operand, Term};
use super::literal;
use super::operation::UNSET_ALIGN;
use super::syntax::{Place, Result};
use crate::text::typing::{is_shared, role};
use crate::text::{Names, defaults};
use crate::verify::{self, Site};
use crate::{Attr, Block, Function, Op, Region, SymbolTable, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

impl<'t> Draft<'t> {
    pub(super) fn resolve(mut self, symbols: &SymbolTable) -> Result<Function> {
        let (entry, body) = (self.func.entry(), self.func.body());
        if self.func.block_name(entry).is_none() {
            self.blocks.entry((body, "entry".into())).or_insert(entry);
        }
        let ops = std::mem::take(&mut self.ops);
        ops.iter().try_for_each(|draft| self.look_up_values(draft))?;
        self.infer_types()?;
        // Phis come last, since they need all the edges.
        let (phis, others): (Vec<_>, Vec<_>) = ops.iter().partition(|draft| self.func.is_phi(draft.op));
        others.into_iter().try_for_each(|draft| self.fill_op(draft))?;
        phis.into_iter().try_for_each(|draft| self.fill_phi(draft))?;

        let Err(flaw) = verify::check_function(&self.func, symbols) else { return Ok(self.func) };
        let place = match flaw.site {
            Site::Function => self.block_places[entry],
            Site::Block(block) => self.block_places[block],
            Site::Op(op) => self.op_places[op],
            Site::Operand(op, index) => {
                let written = ops.iter().find(|draft| draft.op == op).map_or(0..0, |draft| draft.operands.clone());
                let value = self.func.operand(op, index);
                let mut operands = self.operands[written].iter();
                let operand = if self.func.is_phi(op) {
                    operands.find(|operand| matches!(operand.term, Term::Value(named) if named == value))
                } else {
                    operands.nth(index)
                };
                operand.map_or(self.op_places[op], |operand| operand.place)
            }
        };
        place.error(flaw.message)
    }

    fn region_of(&self, op: Op) -> Region {
        self.func.region_of(self.func.block_of(op))
    }

    fn look_up_values(&mut self, draft: &DraftOp<'t>) -> Result<()> {
        for index in draft.operands.clone() {
            let Term::Name(spelling) = self.operands[index].term else { continue };
            let name = literal::text(&spelling[1..])?;
            let outer = |&region: &Region| self.func.region_owner(region).map(|owner| self.region_of(owner));
            let mut scopes = std::iter::successors(Some(self.region_of(draft.op)), outer);
            let Some(&value) = scopes.find_map(|region| self.values.get(&(region, name.clone()))) else {
                let is_hidden = self.values.keys().any(|(_, other)| *other == name);
                let problem = if is_hidden { "is not visible outside its region" } else { "is not defined" };
                return Place::of(spelling).error(format!("the value `{spelling}` {problem}"));
            };
            self.operands[index].term = Term::Value(value);
        }
        Ok(())
    }

    fn look_up_block(&self, user: Op, spelling: &'t str) -> Result<Block> {
        let block = self.blocks.get(&(self.region_of(user), literal::text(&spelling[1..])?)).copied();
        let scope = if self.func.has_regions() { " in this region" } else { "" };
        block.map_or_else(|| Place::of(spelling).error(format!("the block `{spelling}` is not defined{scope}")), Ok)
    }

    /// The type that an operand has whatever its operation says.
    fn own_type(&self, operand: &Operand<'_>) -> Option<Type> {
        operand.ty.or(match operand.term {
            Term::Value(value) => (!self.is_untyped[value]).then(|| self.func.ty(value)),
            _ => operand.term.own_type(),
        })
    }

    /// Goes through the text in order, and comes back to a value when one that it waits for gets its type.
    fn infer_types(&mut self) -> Result<()> {
        let mut waiting = FxHashMap::<Value, SmallVec<[usize; 2]>>::default();
        let mut pending: Vec<usize> = (0..self.inferences.len()).rev().collect();
        while let Some(index) = pending.pop() {
            let inference = &self.inferences[index];
            let sources = || inference.sources.iter().map(|&source| &self.operands[source]);
            let value = inference.value;
            if !self.is_untyped[value] {
                continue;
            }
            let Some(ty) = sources().find_map(|operand| self.own_type(operand)) else {
                for operand in sources() {
                    if let Term::Value(needed) = operand.term {
                        waiting.entry(needed).or_default().push(index);
                    }
                }
                continue;
            };
            let ty = match inference.derivation {
                Derivation::Same => ty,
                Derivation::Mask => ty.with_element(Type::I1),
                Derivation::Lane => ty.element(),
                Derivation::Lanes(lanes) => ty.vector(lanes),
            };
            self.func.set_type(value, ty);
            self.is_untyped[value] = false;
            pending.extend(waiting.remove(&value).unwrap_or_default());
        }
        let Some(stuck) = self.inferences.iter().find(|inference| self.is_untyped[inference.value]) else {
            return Ok(());
        };
        match (stuck.sources.first(), self.func.def_op(stuck.value), self.func.def_block(stuck.value)) {
            (Some(&source), ..) => untyped(&self.operands[source]),
            (None, Some(op), _) if !self.func.opcode(op).is_structured() => {
                self.op_places[op].error(format!("`{}` lacks its operands", self.func.opcode(op)))
            }
            (None, op, block) => {
                let place = op.map(|op| self.op_places[op]).or(block.map(|block| self.block_places[block]));
                let name = Names::new(&self.func).value(stuck.value).to_string();
                place.unwrap_or_default().error(format!("no region gives a value for `{name}`"))
            }
        }
    }

    fn values(&mut self, draft: &DraftOp<'t>) -> Result<SmallVec<[Value; 4]>> {
        let (opcode, operands) = (self.func.opcode(draft.op), &self.operands[draft.operands.clone()]);
        let mut shared = operands.iter().enumerate().take(3).filter(|&(index, _)| is_shared(opcode, index));
        let shared = shared.find_map(|(_, operand)| self.own_type(operand));
        let mut values = SmallVec::new();
        for (index, operand) in operands.iter().enumerate() {
            let Some(ty) = self.own_type(operand).or_else(|| role(&self.func, draft.op, index).ty(shared)) else {
                return untyped(operand);
            };
            values.push(match &operand.term {
                Term::Literal(literal) => self.func.constant(ty, literal.constant(ty, operand.place)?),
                &Term::Value(value) if self.func.ty(value) == ty => value,
                &Term::Value(value) => {
                    return operand.place.error(format!("this value has type {}, not {ty}", self.func.ty(value)));
                }
                Term::Name(_) => unreachable!("every name has been looked up"),
            });
        }
        Ok(values)
    }

    fn fill_op(&mut self, draft: &DraftOp<'t>) -> Result<()> {
        let (op, values) = (draft.op, self.values(draft)?);
        self.func.set_operands(op, &values);
        let types: SmallVec<[Type; 4]> = values.iter().map(|&value| self.func.ty(value)).collect();
        let default_align = defaults::access_align(&self.func, op);
        match (self.func.attr_mut(op), &draft.links, types.first()) {
            (Attr::Access(access), ..) if access.align == UNSET_ALIGN => access.align = default_align,
            (Attr::Call(site), ..) => {
                let params = &mut Arc::make_mut(site).signature.params;
                params.iter_mut().zip(&types[1..]).for_each(|(param, &ty)| param.ty = ty);
            }
            (Attr::Cases(cases), Some(links), Some(ty)) => {
                *cases = links.cases.iter().map(|case| case.bits(ty.element())).collect::<Result<_>>()?;
            }
            _ => {}
        }
        let Some(links) = &draft.links else { return Ok(()) };
        for (index, label) in links.labels.iter().enumerate() {
            let edge = self.func.add_edge(op, self.look_up_block(op, label)?);
            self.func.set_weight(edge, links.weights.get(index).copied().flatten());
        }
        Ok(())
    }

    /// A block with several edges to the phi has one entry for all of them, or one for each in order.
    fn fill_phi(&mut self, draft: &DraftOp<'t>) -> Result<()> {
        let (phi, values) = (draft.op, self.values(draft)?);
        let labels = draft.links.as_deref().map_or(&[][..], |links: &Links<'t>| &links.labels);
        let mut entries = SmallVec::<[(Block, &str, Value); 4]>::new();
        for (label, value) in labels.iter().zip(values) {
            entries.push((self.look_up_block(phi, label)?, label, value));
        }
        entries.sort_by_key(|entry| entry.0);
        let mut edges = SmallVec::<[_; 4]>::from_slice(self.func.predecessors(self.func.block_of(phi)));
        edges.sort_by_key(|&edge| (self.func.source(edge), edge.index));
        let mut unmatched = &edges[..];
        for given in entries.chunk_by(|first, second| first.0 == second.0) {
            let (source, label, _) = given[0];
            let skipped = unmatched.partition_point(|&edge| self.func.source(edge) < source);
            let count = unmatched[skipped..].partition_point(|&edge| self.func.source(edge) == source);
            if count == 0 {
                return Place::of(label).error(format!("`{label}` is not a predecessor of this block"));
            } else if given.len() != 1 && given.len() != count {
                return Place::of(label).error(format!("`{label}` has {} entries for {count} edge(s)", given.len()));
            } else if skipped != 0 {
                break;
            }
            unmatched[..count]
                .iter()
                .zip(given.iter().cycle())
                .for_each(|(&edge, entry)| self.func.set_incoming(phi, edge, entry.2));
            unmatched = &unmatched[count..];
        }
        let Some(&missing) = unmatched.first() else { return Ok(()) };
        let source = Names::new(&self.func).block(self.func.source(missing)).to_string();
        self.op_places[phi].error(format!("this phi has no entry for its predecessor `{source}`"))
    }
}

fn untyped<T>(operand: &Operand<'_>) -> Result<T> {
    let example = if matches!(operand.term, Term::Literal(_)) { "1 : i32" } else { "%x : i32" };
    operand.place.error(format!("cannot infer the type of this operand; write it after it, as in `{example}`"))
}
