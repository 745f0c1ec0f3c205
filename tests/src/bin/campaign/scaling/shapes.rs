//! Large inputs that the optimizer cannot simply fold away.

/// How deep the loops of [`Shape::Nests`] go.
const NEST_DEPTH: usize = 8;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Shape {
    /// Blocks that jump to the next, with one long chain of arithmetic
    Chain,
    /// Tests that each may leave for one shared block, as error handling does
    Exits,
    /// If-then-else in a row, which load and store
    Diamonds,
    /// The same with variables in stack slots, as a front end writes them
    Slots,
    /// If within if within if
    Pyramid,
    /// Loops in a row
    Loops,
    /// Nests of loops in a row, as regions
    Nests,
    /// One loop around all the diamonds
    BigLoop,
    /// One switch in a loop, as in an interpreter
    Switch,
    /// Functions with a loop each, that do not call each other
    Functions,
    /// Internal functions that each call the next
    Calls,
}

/// `pattern` for each number below `count`, with that number for `#` and the next for `&`.
fn repeat(count: usize, pattern: &str) -> String {
    (0..count).map(|index| pattern.replace('#', &index.to_string()).replace('&', &(index + 1).to_string())).collect()
}

/// A function whose body starts at `^b0` with `%x0`, and leaves `%x<count>` in `^b<count>`.
fn function(prologue: &str, count: usize, step: &str, epilogue: &str) -> String {
    let head = "func @sink(i64)\nfunc @f(%p: ptr, %q: ptr, %n: i64, %x0: i64) -> i64 {\n";
    format!("{head}{prologue}{}{}}}\n", repeat(count, step), epilogue.replace('#', &count.to_string()))
}

const START: &str = "jump ^b0\n^b0:\n";
const RETURN: &str = "return %x#\n";

const DIAMOND: &str = "\
%a# = ptradd %p, #, 8
%v# = load i64, %a#
%c# = icmp slt %v#, %x#
br %c#, ^t#, ^e#
^t#:
%s# = add %x#, %v#
store %s#, %q
jump ^b&
^e#:
%d# = xor %x#, %n
jump ^b&
^b&:
%x& = phi i64 [^t#: %s#], [^e#: %d#]
";

const SLOT_DIAMOND: &str = "\
%v# = load i64, %sum
store %v#, %local#
%c# = icmp slt %v#, #
br %c#, ^t#, ^b&
^t#:
%l# = load i64, %local#
call @sink(%l#)
%s# = mul %l#, %n
store %s#, %sum
jump ^b&
^b&:
";

const LOOP: &str = "\
jump ^h#
^h#:
%i# = phi i64 [^b#: 0], [^l#: %j#]
%x& = phi i64 [^b#: %x#], [^l#: %s#]
%c# = icmp slt %i#, %n
br %c#, ^l#, ^b&
^l#:
%a# = ptradd inbounds %p, %i#, 8
%v# = load i64, %a#
%s# = add %x&, %v#
store %s#, %a#
%j# = add nsw %i#, 1
jump ^h#
^b&:
";

const LOOPING_FUNCTION: &str = "\
func @f#(%p: ptr, %n: i64) -> i64 {
%sum = for %i = 0 to %n carry(%s = # : i64) {
%a = ptradd inbounds %p, %i, 8
%v = load i64, %a
%t = add %s, %v
yield %t
}
return %sum
}
";

impl Shape {
    /// A module with about `size` blocks in one function, or with `size` functions.
    pub(super) fn text(self, size: usize) -> String {
        match self {
            Self::Chain => function(START, size, "%m# = mul %x#, %n\n%x& = add %m#, #\njump ^b&\n^b&:\n", RETURN),
            Self::Exits => {
                let step = "%x& = mul %x#, %n\nstore %x&, %p\n%c# = icmp ult %x&, #\nbr %c#, ^out, ^b&\n^b&:\n";
                let entries = repeat(size, "[^b#: %x#], ");
                function(START, size, step, &format!("jump ^out\n^out:\n%r = phi i64 {entries}[^b#: 0]\nreturn %r\n"))
            }
            Self::Diamonds => function(START, size / 3, DIAMOND, RETURN),
            Self::Slots => {
                let slots = repeat(size / 2, "%local# = alloca i64\n");
                let prologue = format!("%sum = alloca i64\n{slots}store %x0, %sum\n");
                function(&prologue, size / 2, SLOT_DIAMOND, "%r = load i64, %sum\nreturn %r\n")
            }
            Self::Pyramid => {
                let down = "%x& = load volatile i64, %p\n%c# = icmp slt %x&, %x#\nbr %c#, ^b&, ^up#\n^b&:\n";
                let up = repeat(size / 2, "^up&:\ncall @sink(#)\njump ^up#\n");
                function(START, size / 2, down, &format!("jump ^up#\n{up}^up0:\nreturn 0\n"))
            }
            Self::Loops => function(START, size / 3, LOOP, RETURN),
            Self::Nests => {
                let open = repeat(NEST_DEPTH, "for %i# = 0 to %n {\n%p& = ptradd %p#, %i#, 8\n");
                let body = format!("%v = load i64, %p{NEST_DEPTH}\n%w = add %v, #\nstore %w, %q\n");
                let nest = [open, body, "}\n".repeat(NEST_DEPTH)].concat();
                function("%p0 = ptradd %p, 1\n", size / (3 * NEST_DEPTH), &nest, "return 0\n")
            }
            Self::BigLoop => {
                let count = size / 3;
                let prologue = format!("jump ^b0\n^b0:\n%y = phi i64 [^entry: %x0], [^b{count}: %x{count}]\n");
                let epilogue = "%again = icmp ult %x#, %n\nbr %again, ^b0, ^out\n^out:\nreturn %y\n";
                function(&prologue, count, DIAMOND, epilogue).replace("%v0, %x0", "%v0, %y")
            }
            Self::Switch => {
                let (entries, cases) = (repeat(size, ", [^c#: %y#]"), repeat(size, "#: ^c#, "));
                let prologue = format!(
                    "jump ^head\n^head:\n%x = phi i64 [^entry: %x0]{entries}\n\
                     %a = ptradd %p, %x, 4\n%code = load i32, %a\nswitch %code, ^out [{cases}]\n"
                );
                function(&prologue, size, "^c#:\n%y# = mul %x, &\nstore %y#, %q\njump ^head\n", "^out:\nreturn %x\n")
            }
            Self::Functions => repeat(size, LOOPING_FUNCTION),
            Self::Calls => {
                let link = "func @f#(%x: i64) -> i64 internal {\n%y = call @f&(%x)\n%z = mul %y, %x\nreturn %z\n}\n";
                let start = "func @start(%x: i64) -> i64 {\n%y = call @f0(%x)\nreturn %y\n}\n";
                format!("{start}{}func @f{size}(i64) -> i64\n", repeat(size, link))
            }
        }
    }
}
