//! Blocks, terminators and phis.

use super::body::{Body, Operand, Values, kept_name};
use super::lexer::Kind;
use super::metadata::NodeId;
use super::types::Ty;
use super::{Error, Result};
use crate::analysis::Dominators;
use crate::{Attr, Block, Entity, EntityMap, InsertPoint, Op, Opcode, Type, Value, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// What is collected while a body is read, to be settled at its end.
#[derive(Default)]
pub(super) struct Control<'s> {
    labels: FxHashMap<Cow<'s, str>, Label>,
    /// For a block that continues another, the one that has the label.
    labelled: EntityMap<Block, Option<Block>>,
    phis: Vec<Phi<'s>>,
    /// Placeholders, each with the value that it stood for.
    pub(super) resolved: Vec<(Value, Value)>,
    /// What `llvm.expect` said of a value.
    pub(super) expectations: FxHashMap<Value, Expectation>,
    /// Branches that carry `!llvm.loop`.
    latches: Vec<(Op, NodeId)>,
    /// Blocks that handle exceptions, with their places in the text. They must turn out to be dead.
    handlers: Vec<(Block, usize)>,
}

struct Label {
    block: Block,
    /// Where it was first used, as long as it has not been defined.
    awaited_at: Option<usize>,
}

/// A phi is made once all edges exist. Until then its results are placeholders.
struct Phi<'s> {
    block: Block,
    ty: Ty,
    results: Values,
    incoming: Vec<(Block, Operand<'s>)>,
    offset: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Expectation {
    pub(super) value: u128,
    /// The weights of the expected outcome, and of each other one.
    pub(super) weights: [u64; 2],
}

impl<'s> Body<'_, 's> {
    pub(super) fn start_block(&mut self) -> Result<()> {
        self.reader.statement = self.reader.lexer.token.offset;
        let name = self.reader.lexer.take(Kind::Label);
        let key = self.numbered(name);
        let previous = self.builder.block();
        let block = match self.control.labels.get(&key) {
            None if self.control.labels.is_empty() => previous,
            None => self.builder.new_block(),
            Some(Label { block, awaited_at: Some(_) }) => *block,
            Some(_) => return Err(Error::malformed(format!("the label `%{key}` is defined twice"))),
        };
        self.builder.func.move_block_after(block, previous);
        self.builder.func.set_block_name(block, kept_name(&key));
        self.builder.switch_to(block);
        self.control.labels.insert(key, Label { block, awaited_at: None });
        Ok(())
    }

    /// Goes on in a new block, after an instruction that became a terminator.
    pub(super) fn continue_in_new_block(&mut self) {
        let current = self.builder.block();
        let next = self.builder.func.insert_block_after(current);
        self.control.labelled[next] = Some(self.control.labelled[current].unwrap_or(current));
        self.builder.switch_to(next);
    }

    fn block_reference(&mut self) -> Result<Block> {
        let awaited_at = Some(self.reader.lexer.token.offset);
        let name = self.reader.lexer.require(Kind::Local, "a label")?;
        let label = self.control.labels.entry(name.into());
        Ok(label.or_insert_with(|| Label { block: self.builder.new_block(), awaited_at }).block)
    }

    fn target(&mut self) -> Result<Block> {
        self.reader.lexer.expect_word("label")?;
        match self.block_reference()? {
            entry if entry == self.builder.func.entry() => Err(Error::malformed("no branch may go to the entry block")),
            block => Ok(block),
        }
    }

    fn next_target(&mut self) -> Result<Block> {
        self.reader.lexer.expect(b',')?;
        self.target()
    }

    pub(super) fn ret(&mut self) -> Result<()> {
        let values = if self.reader.lexer.eat_word("void") { Values::new() } else { self.typed_operand()?.1 };
        self.builder.ret(&values);
        Ok(())
    }

    pub(super) fn branch(&mut self) -> Result<()> {
        if self.reader.lexer.word() == "label" {
            let target = self.target()?;
            self.builder.jump(target, &[]);
            return Ok(());
        }
        let condition = self.typed_value()?;
        let (if_true, if_false) = (self.next_target()?, self.next_target()?);
        let [taken, not_taken] = self.builder.branch(condition, if_true, if_false);
        if let Some(Expectation { value, weights: [likely, unlikely] }) = self.expected_condition(condition) {
            self.builder.func.set_weight(taken, Some(if value != 0 { likely } else { unlikely }));
            self.builder.func.set_weight(not_taken, Some(if value != 0 { unlikely } else { likely }));
        }
        Ok(())
    }

    fn expected_condition(&self, condition: Value) -> Option<Expectation> {
        let expectation = |value| self.control.expectations.get(&value).copied();
        expectation(condition).or_else(|| {
            let (predicate, left, right) = self.builder.func.as_icmp(condition)?;
            let Expectation { value, weights } = expectation(left)?;
            let holds = predicate.holds(value, self.builder.func.as_bits(right)?, self.ty(left).element_bits());
            Some(Expectation { value: holds.into(), weights })
        })
    }

    pub(super) fn switch(&mut self) -> Result<()> {
        let (value, default) = (self.typed_value()?, self.next_target()?);
        self.reader.lexer.expect(b'[')?;
        let mut cases = Vec::new();
        while !self.reader.lexer.eat(b']') {
            let case = self.reader.typed_constant()?.1.bits();
            cases.push((case.ok_or_else(|| Error::malformed("a case must be an integer"))?, self.next_target()?));
        }
        let op = self.builder.switch(value, default, &cases);
        if let Some(&Expectation { value, weights }) = self.control.expectations.get(&value) {
            let likely = cases.iter().position(|case| case.0 == value).map_or(0, |case| case as u32 + 1);
            for edge in self.builder.func.edges_of(op) {
                self.builder.func.set_weight(edge, Some(weights[usize::from(edge.index != likely)]));
            }
        }
        Ok(())
    }

    /// A computed goto is a `switch` on the numbers that stand for the addresses of blocks.
    pub(super) fn indirect_branch(&mut self) -> Result<()> {
        let address = self.typed_value()?;
        self.reader.lexer.expect(b',')?;
        self.reader.lexer.expect(b'[')?;
        let (mut cases, mut seen) = (Vec::new(), FxHashSet::default());
        while self.reader.lexer.has_item(b']', cases.is_empty())? {
            let mut ahead = self.reader.lexer.clone();
            ahead.next();
            let target = self.target()?;
            if seen.insert(target) {
                cases.push((self.reader.block_number(self.name, ahead.token.text).into(), target));
            }
        }
        let number = self.builder.cast(Opcode::PtrToInt, address, Type::I64);
        let (current, nowhere) = (self.builder.block(), self.builder.new_block());
        self.builder.switch_to(nowhere);
        self.builder.unreachable();
        self.builder.switch_to(current);
        self.builder.switch(number, nowhere, &cases);
        Ok(())
    }

    pub(super) fn landing_pad(&mut self) -> Result<Values> {
        self.control.handlers.push((self.builder.block(), self.reader.statement));
        let parts = self.reader.ty()?.parts()?;
        self.reader.lexer.eat_word("cleanup");
        while self.reader.lexer.eat_word("catch") || self.reader.lexer.eat_word("filter") {
            self.reader.typed_constant()?;
        }
        Ok(parts.iter().map(|part| self.builder.func.poison(part.0)).collect())
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        self.control.handlers.push((self.builder.block(), self.reader.statement));
        self.typed_operand()?;
        self.builder.unreachable();
        Ok(())
    }

    pub(super) fn phi(&mut self) -> Result<Values> {
        let block = self.builder.block();
        if self.builder.func.first_op(block).is_some() || block == self.builder.func.entry() {
            return Err(Error::malformed("a `phi` must be at the start of a block other than the entry"));
        }
        let ty = self.reader.ty()?;
        let mut incoming = Vec::new();
        while (incoming.is_empty() || self.reader.lexer.eat_operand_comma()) && self.reader.lexer.eat(b'[') {
            let operand = self.read_operand(&ty)?;
            self.reader.lexer.expect(b',')?;
            incoming.push((self.block_reference()?, operand));
            self.reader.lexer.expect(b']')?;
        }
        let results: Values = ty.parts()?.iter().map(|part| self.builder.func.placeholder(part.0)).collect();
        self.control.phis.push(Phi { block, ty, results: results.clone(), incoming, offset: self.reader.statement });
        Ok(results)
    }

    pub(super) fn attach_weights(&mut self, node: NodeId) {
        let edges = self.builder.func.edges(self.builder.block());
        if let Some(weights) = self.reader.metadata.branch_weights(node, edges.len()).filter(|_| edges.len() > 1) {
            edges.zip(weights).for_each(|(edge, weight)| self.builder.func.set_weight(edge, Some(weight)));
        }
    }

    pub(super) fn attach_loop(&mut self, node: NodeId) {
        self.control.latches.push((self.builder.func.terminator(self.builder.block()), node));
    }

    pub(super) fn finish_phis(&mut self) -> Result<()> {
        let missing = self.control.labels.iter().filter_map(|(name, label)| Some((label.awaited_at?, name))).min();
        if let Some((offset, name)) = missing {
            return Err(Error::malformed(format!("the label `%{name}` is not defined")).at(offset));
        }
        // Last first, since each goes to the front of its block.
        for phi in std::mem::take(&mut self.control.phis).into_iter().rev() {
            self.reader.statement = phi.offset;
            self.finish_phi(phi)?;
        }
        Ok(())
    }

    fn finish_phi(&mut self, mut phi: Phi<'s>) -> Result<()> {
        let lacking = || Error::malformed("a `phi` lacks a value for one of the edges into its block");
        let edges = self.builder.func.predecessors(phi.block).to_vec();
        if edges.len() > phi.incoming.len() {
            return Err(lacking());
        }
        phi.incoming.sort_by_key(|incoming| incoming.0);
        let mut carried = Vec::with_capacity(edges.len());
        for edge in edges {
            let source = self.builder.func.source(edge);
            let label = self.control.labelled[source].unwrap_or(source);
            let index = phi.incoming.binary_search_by_key(&label, |incoming| incoming.0).map_err(|_| lacking())?;
            (self.builder.cursor, self.builder.loc) = (InsertPoint::Before(edge.op), self.builder.func.loc(edge.op));
            carried.push(self.resolve(&phi.ty, &phi.incoming[index].1)?);
        }
        let func = &mut *self.builder.func;
        for (part, &placeholder) in phi.results.iter().enumerate().rev() {
            let first = func.first_op(phi.block).expect("the block is finished");
            let operands: Vec<Value> = carried.iter().map(|values| values[part]).collect();
            let ty = func.ty(placeholder);
            let op = func.insert_op(InsertPoint::Before(first), Opcode::Phi, Attr::None, &operands, &[ty]);
            func.set_loc(op, func.loc(first));
            func.set_value_name(func.result(op), func.value_name(placeholder).cloned());
            self.control.resolved.push((placeholder, func.result(op)));
        }
        Ok(())
    }

    pub(super) fn finish_control(&mut self) -> Result<()> {
        self.replace_placeholders();
        self.fold_constant_branches();
        self.builder.func.remove_unreachable_blocks();
        if let Some(&(_, offset)) = self.control.handlers.iter().find(|it| self.builder.func.is_block_live(it.0)) {
            return Err(Error::unsupported("exception handling").at(offset));
        }
        self.mark_loops();
        Ok(())
    }

    /// An instruction that makes no operation passes its operand on, so one placeholder may stand for another.
    fn replace_placeholders(&mut self) {
        let func = &mut *self.builder.func;
        let mut meaning: FxHashMap<Value, Value> = self.control.resolved.iter().copied().collect();
        for &(placeholder, _) in &self.control.resolved {
            let (mut value, mut chain) = (placeholder, Vec::new());
            while let Some(next) = meaning.remove(&value) {
                chain.push(std::mem::replace(&mut value, next));
            }
            // Only dead code can define a value by itself.
            if func.def(value) == ValueDef::Placeholder {
                value = func.poison(func.ty(value));
            }
            meaning.extend(chain.into_iter().map(|link| (link, value)));
            func.replace_uses(placeholder, value);
        }
    }

    /// What `__builtin_constant_p` guards need not compile, or link, when the answer is no.
    fn fold_constant_branches(&mut self) {
        let func = &mut *self.builder.func;
        for block in (0..func.block_capacity()).map(Block::new) {
            let op = func.terminator(block);
            let is_branch = func.opcode(op) == Opcode::Branch && func.ty(func.operand(op, 0)) == Type::I1;
            if is_branch && let Some(condition) = func.as_bits(func.operand(op, 0)) {
                func.fold_to_edge(crate::Edge { op, index: (condition == 0).into() });
            }
        }
    }

    /// LLVM marks a loop's latches, and the IR its header.
    fn mark_loops(&mut self) {
        let mut latches = std::mem::take(&mut self.control.latches);
        latches.retain(|latch| self.builder.func.is_live(latch.0));
        if latches.is_empty() {
            return;
        }
        let dominators = Dominators::new(self.builder.func);
        for (op, node) in latches {
            let latch = self.builder.func.block_of(op);
            let header = self.builder.func.successors(latch).find(|&target| dominators.dominates(target, latch));
            if let Some((header, (mut attrs, start))) = header.zip(self.reader.metadata.loop_attrs(node)) {
                attrs.loc = self.locate(start);
                *self.builder.func.loop_attrs_mut(header) = attrs;
            }
        }
    }
}
