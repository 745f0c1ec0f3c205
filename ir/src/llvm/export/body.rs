//! A function's body: names, blocks, phis, terminators and calls.

use super::Writer;
use super::spelling::{self, flag_words, function_attrs, identifier, join, quoted, result_attrs, tuple, type_name};
use crate::analysis::Dominators;
use crate::{Attr, Block, CallSite, Diagnostic, Entity, Flags, Function, InlineAsm, Name, Op, Opcode, Type, Value};
use rustc_hash::FxHashMap;

/// A copy that LLVM can express: a plain CFG, in which two edges between the same blocks carry the same values.
pub(super) fn prepare(func: &Function) -> Function {
    let mut func = func.clone();
    crate::lower::lower_regions(&mut func);
    func.remove_unreachable_blocks();
    for block in func.blocks().collect::<Vec<_>>() {
        let mut first_edges = FxHashMap::default();
        for edge in func.edges(block) {
            let first = *first_edges.entry(func.target(edge)).or_insert(edge);
            if first != edge && func.edge_args(first) != func.edge_args(edge) {
                func.split_edge(edge);
            }
        }
    }
    func
}

/// Names end in a letter for their kind and a number, which keeps them apart.
fn local(name: Option<&Name>, kind: char, number: usize) -> String {
    name.map_or_else(|| format!("{kind}{number}"), |name| identifier(&format!("{name}.{kind}{number}")))
}

pub(super) fn operand(func: &Function, value: Value) -> String {
    match func.as_constant(value) {
        Some(constant) => spelling::constant(func.ty(value), constant),
        None => format!("%{}", local(func.value_name(value), 'v', value.index())),
    }
}

pub(super) fn write(writer: &mut Writer, func: &Function) -> Result<(), Diagnostic> {
    let (dominators, loops) = (Dominators::new(func), FxHashMap::default());
    let mut body = Body { writer, func, dominators, loops, place: String::new(), temporaries: 0 };
    for block in func.blocks() {
        body.writer.line(format!("{}:", body.label(block)));
        for op in func.ops(block) {
            body.place = body.writer.metadata.place(func, op);
            match func.attr(op) {
                Attr::Call(site) => body.call(op, site),
                Attr::Asm(asm) => body.inline_asm(op, asm),
                _ if func.is_phi(op) => body.phi(op),
                _ if func.opcode(op).is_terminator() => body.terminator(op),
                _ => body.operation(op)?,
            }
        }
    }
    Ok(())
}

pub(super) struct Body<'b, 'm> {
    pub(super) writer: &'b mut Writer<'m>,
    pub(super) func: &'b Function,
    dominators: Dominators,
    /// What is attached to the latches of each header.
    loops: FxHashMap<Block, String>,
    /// The `!dbg` of the operation being written.
    place: String,
    temporaries: usize,
}

/// An operand of an instruction. It displays with its type.
#[derive(Clone)]
pub(super) struct Typed {
    pub(super) ty: Type,
    pub(super) text: String,
}

impl Typed {
    pub(super) fn number(ty: Type, bits: u128) -> Self {
        Self { ty, text: spelling::scalar(ty, bits) }
    }
}

impl std::fmt::Display for Typed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", type_name(self.ty), self.text)
    }
}

impl Body<'_, '_> {
    fn label(&self, block: Block) -> String {
        local(self.func.block_name(block), 'b', block.index())
    }

    pub(super) fn typed(&self, value: Value) -> Typed {
        Typed { ty: self.func.ty(value), text: operand(self.func, value) }
    }

    fn instruction(&mut self, text: &str) {
        self.writer.line(format!("  {text}{}", self.place));
    }

    /// Writes an instruction that only helps another, and returns its name.
    pub(super) fn temporary(&mut self, text: String) -> String {
        self.temporaries += 1;
        let name = format!("%t{}", self.temporaries);
        self.instruction(&format!("{name} = {text}"));
        name
    }

    /// Writes the instruction that gives the results of `op`, as a structure if there are several.
    pub(super) fn define(&mut self, op: Op, text: String) {
        match self.func.results(op) {
            [] => self.instruction(&text),
            [only] => self.instruction(&format!("{} = {text}", operand(self.func, *only))),
            several => {
                let (ty, all) = (self.tuple_of(several), self.temporary(text));
                for (index, &result) in several.iter().enumerate() {
                    self.instruction(&format!("{} = extractvalue {ty} {all}, {index}", operand(self.func, result)));
                }
            }
        }
    }

    pub(super) fn tuple_of(&self, values: &[Value]) -> String {
        tuple(values.iter().map(|&value| self.func.ty(value)))
    }

    /// The flags of `op`. LLVM allows those for floats only where there are floats, and in version 19 not on casts.
    pub(super) fn flags(&self, op: Op) -> String {
        let (func, opcode) = (self.func, self.func.opcode(op));
        let gives_float = matches!(func.results(op), [only] if func.ty(*only).element().is_float());
        let is_float = opcode == Opcode::FCmp || gives_float && !matches!(opcode, Opcode::FpExt | Opcode::FpTrunc);
        flag_words(if is_float { func.flags(op) } else { func.flags(op).without(Flags::FAST_MATH) })
    }

    fn phi(&mut self, op: Op) {
        let func = self.func;
        let sources = func.predecessor_blocks(func.block_of(op)).zip(func.operands(op));
        let incoming =
            join(sources.map(|(block, &value)| format!("[ {}, %{} ]", operand(func, value), self.label(block))));
        self.define(op, format!("phi {} {incoming}", type_name(func.ty(func.result(op)))));
    }

    fn terminator(&mut self, op: Op) {
        let func = self.func;
        let targets: Vec<String> =
            func.edges_of(op).map(|it| format!("label %{}", self.label(func.target(it)))).collect();
        let text = match (func.opcode(op), func.attr(op)) {
            (Opcode::Jump, _) => format!("br {}", targets[0]),
            (Opcode::Branch, _) => format!("br {}, {}", self.typed(func.operand(op, 0)), join(targets)),
            (_, Attr::Cases(cases)) => {
                let value = self.typed(func.operand(op, 0));
                let case = |(&case, target)| format!("\n    {}, {target}", Typed::number(value.ty, case));
                format!(
                    "switch {value}, {} [{}\n  ]",
                    targets[0],
                    cases.iter().zip(&targets[1..]).map(case).collect::<String>()
                )
            }
            (Opcode::Return, _) => format!("ret {}", self.returned(func.operands(op))),
            (opcode, _) => {
                if opcode == Opcode::Trap {
                    let trap = self.intrinsic("trap", &[], "", "void", &[]);
                    self.instruction(&trap);
                }
                "unreachable".into()
            }
        };
        let (latch, metadata) = (func.block_of(op), &mut self.writer.metadata);
        let weights = metadata.weights(func, op);
        let mut headers = func.successors(latch).filter(|&target| self.dominators.dominates(target, latch));
        let pragmas = headers.next().and_then(|header| {
            let attrs = func.loop_attrs(header)?;
            Some(self.loops.entry(header).or_insert_with(|| metadata.pragmas(func, attrs)).clone())
        });
        self.instruction(&format!("{text}{weights}{}", pragmas.unwrap_or_default()));
    }

    fn returned(&mut self, values: &[Value]) -> String {
        let ty = self.tuple_of(values);
        match values {
            [] => ty,
            [only] => self.typed(*only).to_string(),
            _ => values.iter().enumerate().fold(format!("{ty} poison"), |all, (index, &value)| {
                format!("{ty} {}", self.temporary(format!("insertvalue {all}, {}, {index}", self.typed(value))))
            }),
        }
    }

    fn call(&mut self, op: Op, site: &CallSite) {
        let (func, signature) = (self.func, &site.signature);
        let mut ty = self.tuple_of(func.results(op));
        if signature.variadic {
            let named = signature.params[..site.named_params as usize].iter().map(|param| type_name(param.ty));
            ty = format!("{ty} ({})", join(named.chain(["...".into()])));
        }
        let args = signature.params.iter().zip(&func.operands(op)[1..]);
        let args = join(args.map(|(param, &value)| format!("{} {}", spelling::param(param), operand(func, value))));
        let (callee, attrs) = (operand(func, func.operand(op, 0)), function_attrs(site.attrs));
        self.define(
            op,
            format!("call{} {}{ty} {callee}({args}){attrs}", self.flags(op), result_attrs(&signature.results)),
        );
    }

    fn inline_asm(&mut self, op: Op, asm: &InlineAsm) {
        let takes_operand = |constraint: &&str| constraint.contains('*') || !constraint.starts_with(['=', '~']);
        let mut constraints = asm.constraints.split(',').filter(takes_operand);
        let args = join(self.func.operands(op).iter().map(|&value| match constraints.next() {
            Some(constraint) if constraint.contains('*') => {
                format!("ptr elementtype(i8) {}", operand(self.func, value))
            }
            _ => self.typed(value).to_string(),
        }));
        let effects = if asm.side_effects { " sideeffect" } else { "" };
        let syntax = if asm.intel_syntax { " inteldialect" } else { "" };
        let [template, constraints] = [&asm.template, &asm.constraints].map(|text| quoted(text.as_bytes()));
        let ty = self.tuple_of(self.func.results(op));
        self.define(op, format!("call {ty} asm{effects}{syntax} {template}, {constraints}({args})"));
    }

    /// Declares `llvm.name`, and returns a call of it.
    pub(super) fn intrinsic(
        &mut self,
        name: &str,
        overloads: &[Type],
        flags: &str,
        ty: &str,
        args: &[Typed],
    ) -> String {
        let suffix: String = overloads.iter().map(|&ty| format!(".{}", spelling::overload(ty))).collect();
        let params = join(args.iter().map(|arg| type_name(arg.ty)));
        self.writer.intrinsics.insert(format!("declare {ty} @llvm.{name}{suffix}({params})"));
        format!("call{flags} {ty} @llvm.{name}{suffix}({})", join(args.iter().map(Typed::to_string)))
    }
}
