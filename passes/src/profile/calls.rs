//! What is known of a call for the purpose of counting: whether it comes back, and whether it does I/O.

use hopt_ir::analysis::{Dominators, Loop, Loops};
use hopt_ir::{Block, Effects, Function, Linkage, Module, Name, Op, Opcode};
use rustc_hash::{FxHashMap, FxHashSet};

/// Library functions that write to a stream.
const OUTPUT: &str = "printf fprintf vprintf vfprintf dprintf puts fputs putchar putc fputc fwrite fflush perror \
    __printf_chk __fprintf_chk __vfprintf_chk";
/// Library functions that may wait, so that a signal's handler may well end the program in them.
const WAITING_IO: &str = "scanf fscanf getchar getc fgetc fgets getline getdelim fread fopen fclose open close read \
    write pread pwrite readv writev send recv sendto recvfrom";
/// Others that run none of the program's code and return once, or else end the process without a profile.
const SELF_CONTAINED: &str = "malloc calloc realloc free strdup strlen strnlen strcmp strncmp strcoll strcpy strncpy \
    strcat strncat strchr strrchr strstr strpbrk strspn strcspn memcmp bcmp memchr memcpy memmove memset sprintf \
    snprintf vsprintf vsnprintf atoi atol strtol strtoul strtoll strtod rand sqrt pow exp log sin cos fmod frexp ldexp \
    abort __assert_fail";
/// A loop with more operations than this may well spend its time on them.
const MAX_IO_LOOP_SIZE: usize = 200;

/// The calls of one module.
pub(super) struct Calls {
    defined: FxHashSet<Name>,
    /// The functions of the module that reach nothing such as `exit`, `longjmp` or `fork`.
    returning: FxHashSet<Name>,
}

impl Calls {
    pub(super) fn new(module: &Module) -> Self {
        let is_exact = |name: &&Name| {
            module
                .symbols
                .get(name)
                .is_some_and(|symbol| matches!(symbol.linkage, Linkage::External | Linkage::Internal))
        };
        let returning = module.functions.keys().filter(is_exact).cloned().collect();
        let mut calls = Self { defined: module.functions.keys().cloned().collect(), returning };
        let (mut callers, mut leaving) = (FxHashMap::<&Name, Vec<&Name>>::default(), Vec::new());
        for func in module.functions.values() {
            for op in func.blocks().flat_map(|block| func.ops(block)) {
                if calls.may_leave(module, func, op) {
                    leaving.push(func.name());
                } else if let Some(callee) = func.callee(op) {
                    callers.entry(callee).or_default().push(func.name());
                }
            }
        }
        while let Some(name) = leaving.pop() {
            if calls.returning.remove(name) {
                leaving.extend(callers.get(name).into_iter().flatten());
            }
        }
        calls
    }

    /// Whether `op` may return never or twice in a run whose counts are saved.
    pub(super) fn may_leave(&self, module: &Module, func: &Function, op: Op) -> bool {
        func.effects(op, &module.symbols).contains(Effects::DIVERGES)
            && !func.callee(op).is_some_and(|callee| self.returning.contains(callee))
            && !self.is_library(func, op, &[OUTPUT, SELF_CONTAINED])
    }

    /// Whether `block` has a call that may run code with counters.
    pub(super) fn reenters(&self, func: &Function, block: Block) -> bool {
        func.ops(block).any(|op| self.calls_program(func, op))
    }

    /// The I/O function that `lp` calls in every iteration, if it does little else.
    pub(super) fn dominant_io<'f>(
        &self,
        func: &'f Function,
        (loops, dominators): (&Loops, &Dominators),
        lp: Loop,
    ) -> Option<&'f Name> {
        let latch = loops.latch(func, lp).filter(|_| loops.is_innermost(lp))?;
        let always = loops.blocks(lp).iter().filter(|&&block| dominators.dominates(block, latch));
        let call =
            always.flat_map(|&block| func.ops(block)).find(|&op| self.is_library(func, op, &[OUTPUT, WAITING_IO]))?;
        let is_slight = loops.ops(func, lp).count() <= MAX_IO_LOOP_SIZE
            && !loops.blocks(lp).iter().any(|&block| self.reenters(func, block));
        func.callee(call).filter(|_| is_slight)
    }

    fn calls_program(&self, func: &Function, op: Op) -> bool {
        func.opcode(op) == Opcode::Call && !self.is_library(func, op, &[OUTPUT, WAITING_IO, SELF_CONTAINED])
    }

    fn is_library(&self, func: &Function, op: Op, lists: &[&str]) -> bool {
        func.callee(op).filter(|callee| !self.defined.contains(*callee)).is_some_and(|callee| {
            // glibc's headers rename some.
            let name = ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| callee.strip_prefix(prefix));
            lists.iter().flat_map(|list| list.split_ascii_whitespace()).any(|known| known == name.unwrap_or(callee))
        })
    }
}
