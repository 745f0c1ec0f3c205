//! One compiled function, before it has an address: what the object writer, the JIT and the listing all start from.

use hopt_ir::{Name, SourcePosition};

/// The machine code of one function.
#[derive(Clone, Debug, Default)]
pub(crate) struct MachineCode {
    /// The part with the entry, then the code that never ran in training, if that is set apart.
    pub(crate) parts: Vec<Part>,
    /// Read-only data, reached by [`Referent::Constant`].
    pub(crate) constants: Vec<u8>,
    /// A power of two that must divide the address of `constants`; zero counts as one.
    pub(crate) constant_align: u32,
    pub(crate) jump_tables: Vec<JumpTable<Label>>,
    /// How many of its instructions training ran.
    pub(crate) heat: f64,
}

/// A place in one of [`MachineCode::parts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    pub(crate) part: usize,
    pub(crate) offset: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct JumpTable<T> {
    pub(crate) targets: Vec<T>,
    /// Whether an entry is an address, which the loader must relocate. Otherwise it is an `i32`: its target less the
    /// table's start.
    pub(crate) is_absolute: bool,
}

impl<T: Copy> JumpTable<T> {
    pub(crate) fn map<U>(&self, convert: impl FnMut(T) -> U) -> JumpTable<U> {
        JumpTable { targets: self.targets.iter().copied().map(convert).collect(), is_absolute: self.is_absolute }
    }
}

/// Code in one piece. Every offset counts bytes from its first instruction.
#[derive(Clone, Debug, Default)]
pub(crate) struct Part {
    /// Instructions and nothing else, with zeros under the relocations.
    pub(crate) bytes: Vec<u8>,
    /// A power of two that must divide the address of the first byte.
    pub(crate) align: u32,
    /// In order of offset.
    pub(crate) relocations: Vec<CodeRelocation>,
    /// How the frame changes, in order. A step holds from its offset on, which is the end of the instruction that caused it.
    pub(crate) unwind: Vec<(u32, UnwindStep)>,
    /// Where the code from each offset on came from, in order. Empty unless [`Options::debug_lines`](crate::Options).
    pub(crate) lines: Vec<(u32, SourcePosition)>,
}

/// Four bytes of code that depend on an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CodeRelocation {
    pub(crate) offset: u32,
    pub(crate) kind: RelocationKind,
    pub(crate) referent: Referent,
    /// As in ELF: for a field relative to `rip`, it includes minus the bytes from the field to the instruction's end.
    pub(crate) addend: i64,
}

/// What a relocation refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Referent {
    /// A symbol. One that the module does not declare is an external function, such as `memcpy`.
    Symbol(Name),
    /// This offset in [`MachineCode::constants`].
    Constant(u32),
    /// This one of [`MachineCode::jump_tables`].
    JumpTable(u32),
    /// A place in the function's other part.
    Code(Label),
}

/// How a relocation's field is computed. The linker rewrites the thread-local sequences, so they must be exactly these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RelocationKind {
    /// `call f` or `jmp f`, for any function, local or not.
    Call,
    /// `[rip + x]`, for constants, jump tables and the symbols that are [`is_local`](crate::options::is_local).
    Relative,
    /// `mov r64, [rip + x@GOTPCREL]`, for other symbols. An offset from the symbol is added afterwards.
    Got,
    /// `66 48 8d 3d <this>` then `66 66 48 e8 <Call __tls_get_addr>`: an ordinary call that leaves the address in `rax`.
    TlsGeneralDynamic,
    /// `mov r64, fs:[0]` then `add r64, [rip + <this>]`.
    TlsInitialExec,
    /// `mov r64, fs:[0]` then `lea r64, [r64 + <this>]`. The field is not relative to `rip`.
    TlsLocalExec,
}

/// A change in how to find the caller's frame. Registers are general ones, by their number in the encoding.
///
/// The frame address is `rsp` as it was before the call: on entry, `rsp + 8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UnwindStep {
    /// The frame address is now `register + offset`.
    FrameAddress { register: u8, offset: u32 },
    /// The caller's `register` is stored `below` bytes under the frame address.
    Saved { register: u8, below: u32 },
    /// Keeps the present rules, before an epilogue that other code follows.
    Remember,
    /// Goes back to the rules that were last kept.
    Restore,
}
