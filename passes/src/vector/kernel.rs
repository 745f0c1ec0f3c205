//! A loop's body as a graph without control flow, from which code of any width can be generated.
//!
//! Branches become masks and phis become selects. The graph names no operation of the loop's
//! function but by handle, so it can be widened into that function or into a scratch one for costing.

use crate::Context;
use crate::analysis::alias::Aliases;
use crate::analysis::scev::{Affine, Scev};
use crate::loops::counted::Counted;
use crate::loops::site::{Site, Verdict, require};
use hopt_ir::{Access, Attr, Block, Constant, Edge, Effects, Flags, Function, Loc, Op, Opcode, Shape, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The position of a node. Its operands come before it, and accesses are in program order.
pub(super) type Id = usize;

/// An affine value: a constant offset from one of the kernel's streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sequence {
    pub(super) stream: usize,
    pub(super) offset: i64,
}

/// What affine values that differ by constants have in common.
#[derive(Clone, Debug)]
pub(super) struct Stream {
    pub(super) affine: Affine,
    pub(super) is_address: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Memory {
    pub(super) op: Op,
    pub(super) access: Access,
    pub(super) address: Id,
    /// The lanes in which it runs, if not all.
    pub(super) mask: Option<Id>,
    /// The share of the iterations in which it runs.
    pub(super) share: f64,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Constant(Constant),
    /// A value from outside the loop.
    Outside(Value),
    Induction(Sequence),
    /// A phi of the header that is not an induction variable.
    Carried,
    Pure(Opcode, Attr, Flags),
    Load(Memory),
    /// Its first operand is the value, and its type is that value's.
    Store(Memory),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) kind: Kind,
    /// The type of one lane in the scalar loop.
    pub(super) ty: Type,
    pub(super) operands: SmallVec<[Id; 3]>,
    pub(super) loc: Loc,
    /// Whether it is the same in every lane.
    pub(super) is_uniform: bool,
}

impl Node {
    pub(super) fn opcode(&self) -> Option<Opcode> {
        if let Kind::Pure(opcode, ..) = self.kind { Some(opcode) } else { None }
    }

    pub(super) fn memory(&self) -> Option<&Memory> {
        if let Kind::Load(memory) | Kind::Store(memory) = &self.kind { Some(memory) } else { None }
    }

    pub(super) fn is_store(&self) -> bool {
        matches!(self.kind, Kind::Store(_))
    }

    /// The value of an integer constant, read as signed.
    pub(super) fn as_int(&self) -> Option<i128> {
        match self.kind {
            Kind::Constant(Constant::Bits(bits)) if self.ty.is_int() => {
                Some(hopt_ir::sign_extend(bits, self.ty.bits()))
            }
            _ => None,
        }
    }
}

/// A carried value that is not an induction variable.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chain {
    /// The position of its phi in the header.
    pub(super) position: usize,
    pub(super) current: Id,
    pub(super) next: Id,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Kernel {
    pub(super) nodes: Vec<Node>,
    pub(super) streams: Vec<Stream>,
    pub(super) chains: Vec<Chain>,
    /// Whether something other than an access is undefined for some operands, and so cannot run in a lane that is off.
    pub(super) may_trap: bool,
}

impl std::ops::Index<Id> for Kernel {
    type Output = Node;
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Kernel {
    pub(super) fn new(func: &Function, site: Site<'_>, cx: &Context<'_>, counted: &Counted) -> Verdict<Self> {
        // This comes first, since reading follows phis and masks backwards.
        let goes_forward = |&block: &Block| {
            let is_forward = |next| next == site.header || site.dominators.rank(next) > site.dominators.rank(block);
            func.successors(block).filter(|&next| site.contains(next)).all(is_forward)
        };
        require(site.blocks().iter().all(goes_forward), "it holds a cycle with several entries")?;
        let (scev, kernel) = (site.scev(func), Self::default());
        let mut reader =
            Reader { func, site, cx, scev, kernel, ids: FxHashMap::default(), masks: FxHashMap::default() };
        let chains = counted.carried.iter().enumerate().filter(|(_, carried)| carried.1.is_none());
        for (_, (carried, _)) in chains.clone() {
            let id = reader.push(Kind::Carried, func.ty(carried.current), &[], Loc::UNKNOWN)?;
            reader.ids.insert(carried.current, id);
        }
        for op in site.loops.ops(func, site.lp) {
            reader.visit(op)?;
        }
        for (position, (carried, _)) in chains {
            let chain = Chain { position, current: reader.ids[&carried.current], next: reader.node(carried.next)? };
            reader.kernel.chains.push(chain);
        }
        Ok(reader.kernel)
    }

    /// The loads and stores, in program order.
    pub(super) fn accesses(&self) -> impl Iterator<Item = (Id, &Memory)> + Clone {
        self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.memory()?)))
    }

    /// The address of an access, if it is affine.
    pub(super) fn sequence(&self, access: Id) -> Option<Sequence> {
        if let Kind::Induction(sequence) = self[self[access].memory()?.address].kind { Some(sequence) } else { None }
    }

    /// The elements from one lane's address to the next one's, if that is a whole constant.
    pub(super) fn stride(&self, access: Id) -> Option<i64> {
        let step = self.streams[self.sequence(access)?.stream].affine.step.as_constant()?;
        let bytes = self[access].ty.bytes() as i64;
        (step % bytes == 0).then_some(step / bytes)
    }

    /// Whether a node is a condition as a number, which is as cheap at one width as at another.
    pub(super) fn is_extended_bit(&self, id: Id) -> bool {
        matches!(self[id].opcode(), Some(Opcode::ZExt | Opcode::SExt)) && self[self[id].operands[0]].ty == Type::I1
    }

    /// The nodes that use each node.
    pub(super) fn users(&self) -> Vec<SmallVec<[Id; 2]>> {
        let mut users = vec![SmallVec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.operands.iter().for_each(|&operand| users[operand].push(id));
        }
        users
    }

    /// For each node, whether it is or depends on one that `is_source` picks.
    pub(super) fn dependents(&self, is_source: impl Fn(Id) -> bool) -> Vec<bool> {
        let mut depends = Vec::with_capacity(self.nodes.len());
        for (id, node) in self.nodes.iter().enumerate() {
            depends.push(is_source(id) || node.operands.iter().any(|&operand| depends[operand]));
        }
        depends
    }
}

/// Whether vectors of `ty` are worth having.
pub(super) fn is_lane(ty: Type) -> bool {
    [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64, Type::PTR].contains(&ty)
}

struct Reader<'a> {
    func: &'a Function,
    site: Site<'a>,
    cx: &'a Context<'a>,
    scev: Scev<'a>,
    kernel: Kernel,
    ids: FxHashMap<Value, Id>,
    masks: FxHashMap<Block, Option<Id>>,
}

impl Reader<'_> {
    fn push(&mut self, kind: Kind, ty: Type, operands: &[Id], loc: Loc) -> Verdict<Id> {
        if !is_lane(ty) {
            return Err(format!("it computes with {ty}").into());
        }
        let is_uniform = match &kind {
            Kind::Induction(sequence) => self.kernel.streams[sequence.stream].affine.step.as_constant() == Some(0),
            Kind::Carried | Kind::Store(_) => false,
            _ => operands.iter().all(|&operand| self.kernel[operand].is_uniform),
        };
        self.kernel.nodes.push(Node { kind, ty, operands: operands.into(), loc, is_uniform });
        Ok(self.kernel.nodes.len() - 1)
    }

    fn pure(&mut self, opcode: Opcode, ty: Type, operands: &[Id]) -> Verdict<Id> {
        self.push(Kind::Pure(opcode, Attr::None, Flags::NONE), ty, operands, self.kernel[operands[0]].loc)
    }

    /// Adds the node of an access. Pure operations are added when something needs them.
    fn visit(&mut self, op: Op) -> Verdict {
        let (func, block) = (self.func, self.func.block_of(op));
        match func.opcode(op) {
            Opcode::Jump | Opcode::Branch | Opcode::Phi => Ok(()),
            Opcode::Load | Opcode::Store => self.access(op),
            Opcode::Call => Err("it has a call".into()),
            opcode => match func.effects(op, self.cx.symbols) {
                Effects::NONE => Ok(()),
                Effects::TRAPS => {
                    self.kernel.may_trap = true;
                    require(self.always_runs(block), "it divides under a condition")
                }
                _ => Err(format!("it has a `{opcode}`").into()),
            },
        }
    }

    fn always_runs(&self, block: Block) -> bool {
        self.site.dominators.dominates(block, self.site.latch(self.func))
    }

    fn access(&mut self, op: Op) -> Verdict {
        let func = self.func;
        let ((pointer, ty), is_store) = (func.accessed(op).expect("it is an access"), func.opcode(op) == Opcode::Store);
        require(func.is_simple(op), "it has a volatile or atomic access")?;
        require(ty != Type::I1, "it keeps a single bit in memory")?;
        let stored = is_store.then(|| self.node(func.operand(op, 0))).transpose()?;
        let address = match self.scev.affine_value(pointer, self.site.lp) {
            Some(affine) => self.induction(affine, Type::PTR)?,
            None => self.node(pointer)?,
        };
        let mask = if !is_store && self.is_always_readable(pointer, ty) { None } else { self.mask(func.block_of(op))? };
        let share = self.site.share_of(func.block_of(op)).min(1.0);
        let memory = Memory { share, op, access: func.access(op).expect("it is an access").clone(), address, mask };
        let operands: SmallVec<[Id; 3]> = stored.into_iter().chain([address]).chain(mask).collect();
        require(!is_store || !self.kernel[address].is_uniform, "it stores to one address in every iteration")?;
        let id =
            self.push(if is_store { Kind::Store(memory) } else { Kind::Load(memory) }, ty, &operands, func.loc(op))?;
        require(mask.is_none() || self.kernel.stride(id) == Some(1), "a conditional access is not consecutive")?;
        self.ids.extend(func.results(op).iter().map(|&result| (result, id)));
        Ok(())
    }

    /// Whether every iteration could load from `pointer`.
    fn is_always_readable(&self, pointer: Value, ty: Type) -> bool {
        let func = self.func;
        let covers = |op| {
            let is_same = |(other, other_ty): (Value, Type)| other_ty.bytes() >= ty.bytes() && other == pointer;
            func.accessed(op).is_some_and(is_same) && self.always_runs(func.block_of(op))
        };
        self.site.loops.ops(func, self.site.lp).any(covers)
            || Aliases::new(self.cx.symbols).is_readable(func, pointer, ty.bytes())
    }

    fn induction(&mut self, affine: Affine, ty: Type) -> Verdict<Id> {
        let (streams, is_address) = (&mut self.kernel.streams, ty.is_ptr());
        let offset_from = |stream: &Stream| {
            let is_alike = stream.is_address == is_address && stream.affine.step == affine.step;
            affine
                .start
                .distance_from(&stream.affine.start)
                .filter(|offset| is_alike && offset.unsigned_abs() < 1 << 30)
        };
        let known = streams
            .iter()
            .enumerate()
            .find_map(|(stream, known)| Some(Sequence { stream, offset: offset_from(known)? }));
        let sequence = known.unwrap_or(Sequence { stream: streams.len(), offset: 0 });
        if known.is_none() {
            require(!is_address || affine.start.base_pointer(self.func).is_some(), "an address has no single base")?;
            streams.push(Stream { affine, is_address });
        }
        self.push(Kind::Induction(sequence), ty, &[], Loc::UNKNOWN)
    }

    /// The recursion is as deep as the body is large, which is limited.
    fn node(&mut self, value: Value) -> Verdict<Id> {
        if let Some(&id) = self.ids.get(&value) {
            return Ok(id);
        }
        let (func, ty) = (self.func, self.func.ty(value));
        let id = match (func.as_constant(value), func.def_op(value)) {
            (Some(constant), _) => self.push(Kind::Constant(constant.clone()), ty, &[], Loc::UNKNOWN)?,
            (_, Some(op)) if self.site.contains(func.block_of(op)) => self.operation(op)?,
            // Seeing an extension lets the arithmetic on it stay narrow.
            (_, Some(op))
                if matches!(func.opcode(op), Opcode::ZExt | Opcode::SExt) && is_lane(func.ty(func.operand(op, 0))) =>
            {
                let narrow =
                    self.push(Kind::Outside(func.operand(op, 0)), func.ty(func.operand(op, 0)), &[], Loc::UNKNOWN)?;
                self.pure(func.opcode(op), ty, &[narrow])?
            }
            _ => self.push(Kind::Outside(value), ty, &[], Loc::UNKNOWN)?,
        };
        self.ids.insert(value, id);
        Ok(id)
    }

    fn operation(&mut self, op: Op) -> Verdict<Id> {
        let (func, opcode, value) = (self.func, self.func.opcode(op), self.func.result(op));
        let is_counter = func.block_of(op) == self.site.header && func.is_phi(op);
        if let Some(affine) =
            self.scev.affine_value(value, self.site.lp).filter(|_| is_counter || func.ty(value) != Type::I1)
        {
            require(func.ty(value) != Type::I1, "it carries a single bit")?;
            return self.induction(affine, func.ty(value));
        }
        // Merging a phi of the header would follow the back edge for ever.
        require(!is_counter, "the step of a counter is not known")?;
        if opcode == Opcode::Phi {
            return self.merge(op);
        }
        if opcode.shape() == Shape::Other && !matches!(opcode, Opcode::Select | Opcode::Freeze | Opcode::PtrAdd) {
            return Err(format!("it has a `{opcode}`").into());
        }
        let operands = func.operands(op).iter().map(|&operand| self.node(operand)).collect::<Verdict<Vec<Id>>>()?;
        // Lanes that are off compute on any values, so no promise about those is kept.
        let flags = func.flags(op) & Flags::FAST_MATH;
        self.push(Kind::Pure(opcode, func.attr(op).clone(), flags), func.ty(value), &operands, func.loc(op))
    }

    fn merge(&mut self, phi: Op) -> Verdict<Id> {
        let (func, ty) = (self.func, self.func.ty(self.func.result(phi)));
        let (&last, others) = func.predecessors(func.block_of(phi)).split_last().expect("the block is reachable");
        let mut merged = self.node(func.incoming(phi, last))?;
        for &edge in others {
            let value = self.node(func.incoming(phi, edge))?;
            let operands = match self.plain_condition(edge) {
                Some((condition, true)) => [self.node(condition)?, value, merged],
                Some((condition, false)) => [self.node(condition)?, merged, value],
                None if let Some(mask) = self.edge_mask(edge)? => [mask, value, merged],
                None => return Ok(value),
            };
            merged = self.pure(Opcode::Select, ty, &operands)?;
        }
        Ok(merged)
    }

    /// The one condition that decides whether an iteration takes `edge`, and the outcome on which it does.
    fn plain_condition(&self, mut edge: Edge) -> Option<(Value, bool)> {
        let func = self.func;
        while func.opcode(edge.op) == Opcode::Jump && !self.always_runs(func.source(edge)) {
            [edge] = func.predecessors(func.source(edge)).try_into().ok()?;
        }
        let decides = func.opcode(edge.op) == Opcode::Branch && self.always_runs(func.source(edge));
        decides.then(|| (func.operand(edge.op, 0), edge.index == 0))
    }

    /// The lanes in which `block` runs, if not all.
    fn mask(&mut self, block: Block) -> Verdict<Option<Id>> {
        if self.always_runs(block) {
            return Ok(None);
        }
        if let Some(&mask) = self.masks.get(&block) {
            return Ok(mask);
        }
        let mut any = None;
        for &edge in self.func.predecessors(block) {
            let Some(mask) = self.edge_mask(edge)? else { return Ok(None) };
            any = Some(if let Some(earlier) = any { self.pure(Opcode::Or, Type::I1, &[earlier, mask])? } else { mask });
        }
        self.masks.insert(block, any);
        Ok(any)
    }

    fn edge_mask(&mut self, edge: Edge) -> Verdict<Option<Id>> {
        let outer = self.mask(self.func.source(edge))?;
        if self.func.opcode(edge.op) == Opcode::Jump {
            return Ok(outer);
        }
        let mut condition = self.node(self.func.operand(edge.op, 0))?;
        if edge.index == 1 {
            let ones = self.push(Kind::Constant(Constant::Bits(1)), Type::I1, &[], Loc::UNKNOWN)?;
            condition = self.pure(Opcode::Xor, Type::I1, &[condition, ones])?;
        }
        let Some(outer) = outer else { return Ok(Some(condition)) };
        // The condition may be poison in the lanes that never reach it.
        let condition = self.pure(Opcode::Freeze, Type::I1, &[condition])?;
        self.pure(Opcode::And, Type::I1, &[outer, condition]).map(Some)
    }
}
