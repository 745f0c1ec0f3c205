//! The compact form in which functions are executed: a register machine without phis or regions.

use crate::cell::{Cell, Place, Reg};
use hopt_ir::eval::Operation;
use hopt_ir::{Attr, FloatPredicate, Loc, Opcode, Passing};
use smallvec::SmallVec;

/// The index of an instruction. While decoding, a number that stands for one.
pub(crate) type Label = u32;

/// The operands of an instruction on scalars of at most 64 bits. One with a single operand has it twice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operands {
    pub(crate) to: Reg,
    pub(crate) a: Reg,
    pub(crate) b: Reg,
    /// 64 less the width.
    pub(crate) unused: u8,
    /// Whether a signed overflow, an inexact result or a common bit gives poison, as the instruction has it.
    pub(crate) signed: bool,
    /// Whether an unsigned overflow gives poison.
    pub(crate) unsigned: bool,
}

/// The operands of a load or store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub(crate) value: Reg,
    pub(crate) address: Reg,
    /// The bits of the address that must be clear.
    pub(crate) misaligned: u8,
}

/// The floating-point operations that the host does.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Sqrt,
}

/// One step. What is common has a variant of its own, and the rest is [`Inst::General`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Inst {
    Move {
        to: Reg,
        from: Reg,
    },
    Add(Operands),
    Sub(Operands),
    Mul(Operands),
    And(Operands),
    Or(Operands),
    Xor(Operands),
    Shl(Operands),
    LShr(Operands),
    AShr(Operands),
    UDiv(Operands),
    URem(Operands),
    SDiv(Operands),
    SRem(Operands),
    SMin(Operands),
    SMax(Operands),
    UMin(Operands),
    UMax(Operands),
    Eq(Operands),
    Ne(Operands),
    Slt(Operands),
    Sle(Operands),
    Ult(Operands),
    Ule(Operands),
    /// Keeps all but this many high bits, and forgets what a pointer is based on.
    Trunc(Operands, u8),
    /// `zext nneg`; without the flag it is a move.
    ZExt(Operands),
    SExt {
        to: Reg,
        from: Reg,
        unused_before: u8,
        unused_after: u8,
    },
    Select {
        to: Reg,
        condition: Reg,
        if_true: Reg,
        if_false: Reg,
    },
    Single {
        operation: Arithmetic,
        to: Reg,
        a: Reg,
        b: Reg,
    },
    Double {
        operation: Arithmetic,
        to: Reg,
        a: Reg,
        b: Reg,
    },
    FCmp {
        predicate: FloatPredicate,
        double: bool,
        to: Reg,
        a: Reg,
        b: Reg,
    },
    SiToFp {
        to: Reg,
        from: Reg,
        unused: u8,
        double: bool,
    },
    FpExt {
        to: Reg,
        from: Reg,
    },
    FpTrunc {
        to: Reg,
        from: Reg,
    },
    PtrAdd {
        to: Reg,
        base: Reg,
        index: Reg,
        scale: i32,
        inbounds: bool,
    },
    Load8(Transfer),
    Load16(Transfer),
    Load32(Transfer),
    Load64(Transfer),
    Store8(Transfer),
    Store16(Transfer),
    Store32(Transfer),
    Store64(Transfer),
    Alloca {
        to: Reg,
        size: u64,
        align: u32,
    },
    Count {
        counter: Reg,
        amount: Reg,
    },
    Jump(Label),
    Branch {
        condition: Reg,
        if_true: Label,
        if_false: Label,
    },
    /// By an index into [`Code::switches`].
    Switch(u32),
    /// By an index into [`Code::generals`].
    General(u32),
    /// An instruction that needs more than its own frame and the memory.
    Leave(Event),
}

/// Why the inner loop hands control back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    /// By an index into [`Code::calls`].
    Call(u32),
    /// By an index into [`Code::returns`].
    Return(u32),
    VaStart(Reg),
    Trace(Reg),
}

/// An operation as the IR has it.
#[derive(Debug)]
pub(crate) struct General {
    pub(crate) opcode: Opcode,
    pub(crate) attr: Attr,
    /// Set if the operation is pure.
    pub(crate) pure: Option<Operation>,
    pub(crate) operands: SmallVec<[Place; 3]>,
    pub(crate) results: SmallVec<[Place; 2]>,
}

#[derive(Debug)]
pub(crate) struct Switch {
    pub(crate) value: Place,
    /// In order of value.
    pub(crate) cases: Vec<(u128, Label)>,
    pub(crate) default: Label,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) callee: Reg,
    pub(crate) args: Vec<Place>,
    pub(crate) passing: Vec<Passing>,
    pub(crate) results: Vec<Place>,
}

/// A decoded function.
#[derive(Debug, Default)]
pub(crate) struct Code {
    pub(crate) insts: Vec<Inst>,
    /// The location of each instruction.
    pub(crate) locs: Vec<Loc>,
    /// A fresh frame. It holds the constants, which no instruction overwrites.
    pub(crate) frame: Vec<Cell>,
    pub(crate) params: Vec<Place>,
    pub(crate) generals: Vec<General>,
    pub(crate) switches: Vec<Switch>,
    pub(crate) calls: Vec<Call>,
    pub(crate) returns: Vec<Vec<Place>>,
}
