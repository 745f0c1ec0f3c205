//! Reads the statements of one body, with a stack of the regions that are open.

use super::attributes::{self, Attributes};
use super::draft::{Draft, DraftOp, Links, Operand, Term, Typing};
use super::items::Header;
use super::literal::{self, Literal, Token};
use super::syntax::{Cursor, Node, NodeExt, Parts, Place, Result, Rule};
use crate::dialect::Dialects;
use crate::verify::MAX_REGION_DEPTH;
use crate::{Attr, Block, Function, InsertPoint, Loc, Name, Op, Opcode, Origin, Region, SymbolTable, Type};
use smallvec::SmallVec;
use std::ops::{ControlFlow, Range};

pub(super) type ResultNames<'t> = SmallVec<[&'t str; 2]>;

/// A structured operation whose last region has not been closed.
struct Open<'t> {
    op: Op,
    names: ResultNames<'t>,
    /// The operands of its `condition`s, or of its `yield`s, from which its results get their types.
    exits: Vec<Range<usize>>,
}

pub(super) struct BodyReader<'t, 'm> {
    pub(super) draft: Draft<'t>,
    pub(super) symbols: &'m SymbolTable,
    pub(super) dialects: &'m Dialects,
    /// What locations are relative to, if they are those in the text.
    text_origin: Option<Origin>,
    /// The start of the statement being read.
    statement: Cursor<'t>,
    block: Block,
    open: Vec<Open<'t>>,
}

/// Finds the first syntax error in a body.
pub(super) fn check_syntax(mut cursor: Cursor<'_>) -> Result<()> {
    let mut depth = 1usize;
    while depth > 0 && cursor.has_more() {
        match cursor.read(Rule::statement)?.last().map(|node| node.as_rule()) {
            Some(Rule::for_head | Rule::while_head | Rule::if_head) => depth += 1,
            Some(Rule::region_end) => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

impl<'t, 'm> BodyReader<'t, 'm> {
    pub(super) fn read(
        file: &Name,
        header: Header<'t>,
        symbols: &'m SymbolTable,
        dialects: &'m Dialects,
    ) -> Result<Function> {
        let mut draft = Draft::new(Function::new(header.name, header.signature));
        let origin = header.source.unwrap_or_else(|| Origin::text(file.clone(), header.start.line));
        let (block, body) = (draft.func.entry(), draft.func.body());
        draft.func.locate(&origin, origin.line, 0);
        draft.func.set_entry_count(header.entry_count);
        draft.func.set_first_run(header.first_run);
        draft.block_places[block] = header.start.place();
        for (index, spelling) in header.param_names.into_iter().enumerate() {
            spelling.map_or(Ok(()), |spelling| draft.name_value(body, spelling, draft.func.params()[index]))?;
        }
        let text_origin = origin.implicit.then_some(origin);
        let mut reader =
            Self { draft, symbols, dialects, text_origin, statement: header.body, block, open: Vec::new() };
        let mut cursor = header.body;
        while cursor.has_more() {
            reader.statement = cursor;
            if reader.statement(cursor.read(Rule::statement)?)?.is_break() {
                return reader.draft.resolve(symbols);
            }
        }
        header.start.place().error("the text ends before the `}` that closes this function")
    }

    /// Breaks at the end of the function.
    fn statement(&mut self, mut parts: Parts<'t>) -> Result<ControlFlow<()>> {
        let results = parts.optional(Rule::results).into_iter().flat_map(NodeExt::parts);
        let names: ResultNames<'t> = results.map(|local| local.as_str()).collect();
        let node = parts.required();
        let (rule, mut parts) = (node.as_rule(), node.parts());
        match rule {
            Rule::operation => self.operation(&names, parts)?,
            Rule::block_head => self.block_head(parts)?,
            Rule::for_head => self.for_head(names, parts)?,
            Rule::while_head => self.while_head(names, parts)?,
            Rule::if_head => self.if_head(names, parts)?,
            Rule::else_head => self.second_region(Opcode::If, "else").map(drop)?,
            Rule::do_head => self.do_head(parts)?,
            _ if self.open.is_empty() => {
                let unexpected = |node: Node<'_>| node.error("nothing may follow the `}` of a function");
                return parts.next().map_or(Ok(ControlFlow::Break(())), unexpected);
            }
            _ => self.region_end(parts)?,
        }
        Ok(ControlFlow::Continue(()))
    }

    pub(super) fn place(&self) -> Place {
        self.statement.place()
    }

    /// Appends an operation without results, whose operands are those drafted from `first_operand` on.
    pub(super) fn append(
        &mut self,
        opcode: Opcode,
        attr: Attr,
        first_operand: usize,
        links: Option<Box<Links<'t>>>,
    ) -> Result<Op> {
        let (place, func) = (self.place(), &mut self.draft.func);
        match func.last_op(self.block).map(|last| func.opcode(last)) {
            Some(last) if last.is_terminator() => {
                return place.error(format!("`{last}` ended the block, so a `^label:` must come before this"));
            }
            Some(last) if opcode == Opcode::Phi && last != Opcode::Phi => {
                return place.error("a phi must come before the other operations of its block");
            }
            _ => {}
        }
        let op = func.insert_op(InsertPoint::End(self.block), opcode, attr, &[], &[]);
        let Cursor { line, column, .. } = self.statement;
        let loc = self.text_origin.as_ref().map_or(Loc::UNKNOWN, |origin| func.locate(origin, line, column));
        func.set_loc(op, loc);
        let operands = first_operand..self.draft.operands.len();
        match (opcode, self.open.last_mut()) {
            (Opcode::Yield, Some(open)) => open.exits.push(operands.clone()),
            (Opcode::Condition, Some(open)) => open.exits.push(operands.start + 1..operands.end),
            _ => {}
        }
        self.draft.op_places[op] = place;
        self.draft.ops.push(DraftOp { op, operands, links });
        Ok(op)
    }

    /// Applies what may end any operation: its value profile and its location.
    pub(super) fn finish_op(&mut self, op: Op, mut attributes: Attributes<'t>, loc: Option<Node<'t>>) -> Result<()> {
        let func = &mut self.draft.func;
        func.set_value_profile(op, attributes.get("values", attributes::value_profile)?.map(Into::into));
        if matches!(func.opcode(op), Opcode::Branch | Opcode::Switch) {
            func.set_branch_paths(op, attributes.get("paths", attributes::branch_paths)?.map(Into::into));
        }
        if let Some(node) = loc {
            let loc = attributes::location(func, &node)?;
            func.set_loc(op, loc);
        }
        attributes.finish(format_args!("`{}`", func.opcode(op)))
    }

    fn block_head(&mut self, mut parts: Parts<'t>) -> Result<()> {
        let func = &self.draft.func;
        if func.first_op(self.block).is_some() || func.block_name(self.block).is_some() {
            self.end_block()?;
            self.block = self.draft.func.append_block(self.draft.func.region_of(self.block));
        }
        self.draft.name_block(parts.required().as_str(), self.block)?;
        let mut attributes = Attributes::from_dictionary(parts.next())?;
        self.set_loop_attrs(self.block, &mut attributes)?;
        attributes.finish("a loop")
    }

    fn set_loop_attrs(&mut self, header: Block, attributes: &mut Attributes<'t>) -> Result<()> {
        if let Some(attrs) = attributes.loop_attrs(&mut self.draft.func)? {
            *self.draft.func.loop_attrs_mut(header) = attrs;
        }
        Ok(())
    }

    fn is_terminated(&self) -> bool {
        let func = &self.draft.func;
        func.last_op(self.block).is_some_and(|last| func.opcode(last).is_terminator())
    }

    fn end_block(&self) -> Result<()> {
        if self.is_terminated() { Ok(()) } else { self.place().error("the block above does not end in a terminator") }
    }

    /// A region that just stops yields nothing.
    fn end_region(&mut self) -> Result<()> {
        if !self.is_terminated() {
            self.append(Opcode::Yield, Attr::None, self.draft.operands.len(), None)?;
        }
        Ok(())
    }

    fn enter_region(&mut self, op: Op) -> Region {
        let region = self.draft.func.add_region(op, &[]);
        self.block = self.draft.func.region_entry(region);
        self.draft.block_places[self.block] = self.place();
        region
    }

    fn open(&mut self, opcode: Opcode, names: ResultNames<'t>, first_operand: usize) -> Result<(Op, Region)> {
        if self.open.len() == MAX_REGION_DEPTH {
            return self.place().error(format!("regions are nested deeper than the limit of {MAX_REGION_DEPTH}"));
        }
        let op = self.append(opcode, Attr::None, first_operand, None)?;
        self.open.push(Open { op, names, exits: Vec::new() });
        Ok((op, self.enter_region(op)))
    }

    /// The name of each carried value, and the operand that it starts as.
    fn carry(&mut self, node: Option<Node<'t>>) -> Result<Vec<(&'t str, usize)>> {
        let bindings = node.into_iter().flat_map(NodeExt::parts).map(NodeExt::parts);
        bindings.map(|mut parts| Ok((parts.required().as_str(), self.draft.push_operand(parts.required())?))).collect()
    }

    fn for_head(&mut self, names: ResultNames<'t>, mut parts: Parts<'t>) -> Result<()> {
        let index = parts.required().as_str();
        let first = self.draft.push_operand(parts.required())?;
        self.draft.push_operand(parts.required())?;
        let one = Operand { place: self.place(), term: Term::Literal(Literal::Scalar(Token::ONE)), ty: None };
        let step = parts.optional(Rule::step).map_or(Ok(one), |step| Operand::read(step.parts().required()))?;
        self.draft.operands.push(step);
        let range = &mut self.draft.operands[first..];
        if range.iter().all(|bound| bound.ty.is_none() && matches!(bound.term, Term::Literal(_))) {
            let own = range.iter().find_map(|bound| bound.term.own_type());
            range[0].ty = Some(own.unwrap_or(Type::I64));
        }
        let carried = self.carry(parts.next())?;
        let (op, body) = self.open(Opcode::For, names, first)?;
        self.draft.add_argument(body, index, Typing::like(first..first + 3))?;
        for (spelling, initial) in carried {
            self.draft.add_argument(body, spelling, Typing::like([initial]))?;
            self.draft.add_result(op, Typing::like([initial]));
        }
        Ok(())
    }

    fn while_head(&mut self, names: ResultNames<'t>, mut parts: Parts<'t>) -> Result<()> {
        let first = self.draft.operands.len();
        let carried = self.carry(parts.next())?;
        let (_, test) = self.open(Opcode::While, names, first)?;
        carried.into_iter().try_for_each(|(name, initial)| self.draft.add_argument(test, name, Typing::like([initial])))
    }

    fn if_head(&mut self, names: ResultNames<'t>, mut parts: Parts<'t>) -> Result<()> {
        let condition = self.draft.push_operand(parts.required())?;
        let (op, _) = self.open(Opcode::If, names, condition)?;
        for result in parts.next().map_or(Ok(Vec::new()), attributes::arrow)? {
            self.draft.add_result(op, Typing::Known(result.ty));
        }
        Ok(())
    }

    fn second_region(&mut self, opcode: Opcode, keyword: &str) -> Result<(Op, Region)> {
        let func = &self.draft.func;
        let owner = self.open.last().map(|open| open.op);
        let Some(op) = owner.filter(|&op| func.opcode(op) == opcode && func.regions(op).len() == 1) else {
            return self.place().error(format!("`{keyword}` may follow only the first region of `{opcode}`"));
        };
        self.end_region()?;
        Ok((op, self.enter_region(op)))
    }

    fn do_head(&mut self, parts: Parts<'t>) -> Result<()> {
        let (op, body) = self.second_region(Opcode::While, "do")?;
        for (position, mut arg) in parts.map(NodeExt::parts).enumerate() {
            let spelling = arg.required().as_str();
            let ty = arg.next().map(literal::ty).transpose()?;
            let exits = self.open.last().map_or(&[][..], |open| &open.exits);
            let typing = || ty.map_or_else(|| like_exits(exits, position), Typing::Known);
            self.draft.add_argument(body, spelling, typing())?;
            self.draft.add_result(op, typing());
        }
        Ok(())
    }

    fn region_end(&mut self, mut parts: Parts<'t>) -> Result<()> {
        self.end_region()?;
        let op = self.open.last().expect("a region is open").op;
        match (self.draft.func.opcode(op), self.draft.func.regions(op).len()) {
            (Opcode::While, 1) => {
                return self.place().error("expected `do` and the body of the `while` after this `}`");
            }
            (Opcode::If, 1) => {
                self.enter_region(op);
                self.end_region()?;
            }
            _ => {}
        }
        let Open { names, exits, .. } = self.open.pop().expect("a region is open");
        let mut attributes = Attributes::from_dictionary(parts.optional(Rule::dictionary))?;
        if self.draft.func.opcode(op) != Opcode::If {
            self.set_loop_attrs(self.draft.func.region_entry(self.draft.func.regions(op)[0]), &mut attributes)?;
        } else if self.draft.func.results(op).is_empty() {
            (0..names.len()).for_each(|position| self.draft.add_result(op, like_exits(&exits, position)));
        }
        self.block = self.draft.func.block_of(op);
        self.draft.name_results(op, &names)?;
        self.finish_op(op, attributes, parts.next())
    }
}

/// The type of what the first few exits pass at `position`. Looking at all of them would take quadratic time.
fn like_exits(exits: &[Range<usize>], position: usize) -> Typing {
    Typing::like(exits.iter().take(8).filter_map(|operands| operands.clone().nth(position)))
}
