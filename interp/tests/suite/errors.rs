//! Undefined behaviour and exhausted limits stop a run, with their place.

use crate::parse;
use hopt_interp::{Error, ErrorKind, Interpreter, Limits};

const DECLARATIONS: &str = "
global @table align(4) = i32 [1, 2, 3]
global @other size(8) align(4) = zero
global @fixed align(4) constant = i32 [1]
global @elsewhere size(4)
func @malloc(i64) -> ptr
func @free(ptr)
func @strlen(ptr) -> i64
func @abort()
func @fopen(ptr, ptr) -> ptr
func @longjmp(ptr, i32)
func @_setjmp(ptr) -> i32 returns_twice
func @escape() -> ptr {
  %slot = alloca 4
  return %slot
}
func @set(%buffer: ptr) {
  %first = call @_setjmp(%buffer)
  return
}";

/// The error of a `@main` with these statements, which start on line 2.
fn error_of(statements: &str, limits: Limits) -> Error {
    let body = statements.replace("; ", "\n");
    let module = parse(&format!("func @main() -> i32 {{\n{body}\nreturn 0\n}}{DECLARATIONS}"));
    Interpreter::new(&module).limits(limits).run_main(&["test"]).expect_err(statements)
}

/// Checks that the last of `statements` fails so.
fn check(statements: &str, kind: ErrorKind, message: &str) {
    let error = error_of(statements, Limits::default());
    assert_eq!((error.kind, error.message.as_str()), (kind, message));
    assert_eq!(error.position.unwrap().line as usize, 1 + statements.split("; ").count(), "{statements}");
}

#[test]
fn accesses_out_of_bounds() {
    let outside = |statements, message| check(statements, ErrorKind::OutOfBounds, message);
    outside("%x = load i32, @table+12", "out-of-bounds read of 4 bytes at offset 12 of @table of 12 bytes");
    outside(
        "%s = alloca 8; %p = ptradd inbounds %s, -1; store 1 : i8, %p",
        "out-of-bounds write of 1 byte at offset -1 of a stack slot of 8 bytes",
    );
    outside("%x = load i64, null", "read of 8 bytes through a null pointer");
    outside("memset @other, 1, 9", "out-of-bounds write of 9 bytes at offset 0 of @other of 8 bytes");
    outside(
        "memset @other, 1, 8; %n = call @strlen(@other)",
        "out-of-bounds read of 9 bytes at offset 0 of @other of 8 bytes",
    );
    outside(
        "%m = icmp ne <1, 0, 0, 1> : <4 x i8>, splat(0); %v = masked.load <4 x i32>, @table, %m {align = 4}",
        "out-of-bounds read of 4 bytes at offset 12 of @table of 12 bytes",
    );
}

#[test]
fn a_pointer_stays_based_on_its_object() {
    let statements = "%a = ptrtoint @table to i64; %b = ptrtoint @other to i64; %d = sub %b, %a; \
                      %p = ptradd @table, %d; %x = load i32, %p";
    let error = error_of(statements, Limits::default());
    assert_eq!(error.kind, ErrorKind::OutOfBounds);
    assert!(error.message.contains("of @table"), "{error}");
}

#[test]
fn dead_memory() {
    let dead = |statements, message| check(statements, ErrorKind::UseAfterFree, message);
    dead(
        "%p = call @malloc(4); call @free(%p); %q = call @malloc(4); %x = load i32, %p",
        "use after free: read of 4 bytes in a heap block that was freed",
    );
    dead("%p = call @malloc(4); call @free(%p); call @free(%p)", "a heap block is freed twice");
    let ended = "use after free: write of 1 byte in a stack slot whose lifetime has ended";
    dead("%p = call @escape(); store 1 : i8, %p", ended);
    dead("%m = stacksave; %p = alloca.dynamic 4 {align = 4}; stackrestore %m; store 1 : i8, %p", ended);
    dead(
        "%p = call @escape(); for %i = 0 : i32 to 1000 {; %q = call @escape(); }; %x = load i8, %p",
        "use after free: read of 1 byte in an object that no longer exists",
    );
}

#[test]
fn invalid_accesses() {
    let invalid = |statements, message| check(statements, ErrorKind::InvalidAccess, message);
    invalid("store 2 : i32, @fixed", "write of 4 bytes in @fixed, which is constant");
    invalid("%x = load i32, @table+2", "read of 4 bytes at offset 2 of @table is not aligned to 4");
    invalid("call @free(@table)", "the pointer to free is not that of a live heap block");
}

#[test]
fn poison_spreads_through_values_and_memory() {
    let copied = "%x = add nsw 127 : i8, 1; store %x, @other+1; memcpy @table, @other, 8; %y = load i32, @table; \
                  %c = icmp eq %y, 0; if %c {; }";
    let error = error_of(copied, Limits::default());
    assert_eq!(error.to_string().split_once(' ').unwrap().1, "branch on poison, in @main");
    assert_eq!((error.kind, error.position.unwrap().line), (ErrorKind::Poison, 7));
    check(
        "%p = ptradd inbounds @table, 13; %q = ptradd %p, -13; %x = load i8, %q",
        ErrorKind::Poison,
        "read of 1 byte at an address that is poison",
    );
    check("%x = shl 1 : i32, 32; %y = udiv 1, %x", ErrorKind::Poison, "division with poison");
}

#[test]
fn other_faults() {
    check("%x = load i32, @other; %y = srem 1, %x", ErrorKind::Arithmetic, "division by zero");
    check("%y = sdiv -128 : i8, -1", ErrorKind::Arithmetic, "signed division overflows");
    check("call @abort()", ErrorKind::Aborted, "the program called abort");
    check("memcpy @table, @table+4, 8", ErrorKind::Undefined, "the ranges of a memcpy overlap");
    check(
        "%b = alloca 200; call @set(%b); call @longjmp(%b, 1)",
        ErrorKind::Undefined,
        "longjmp to a buffer that no running function has set",
    );
    let missing = |name| format!("@{name} is not defined, and the interpreter's library lacks it");
    check("%f = call @fopen(null, null)", ErrorKind::Unsupported, &missing("fopen"));
    check("%x = load i32, @elsewhere", ErrorKind::Unsupported, &missing("elsewhere"));
}

#[test]
fn limits() {
    let limits = Limits::default();
    let endless = "jump ^again; ^again:; jump ^again; ^never:";
    assert_eq!(error_of(endless, limits.with_fuel(1000)).kind, ErrorKind::OutOfFuel);
    assert_eq!(error_of("%s = alloca 2000000", limits.with_memory(1 << 20)).kind, ErrorKind::OutOfMemory);
    // Far deeper than the host's stack would allow.
    let error = error_of("%r = call @main()", limits);
    assert_eq!((error.kind, error.backtrace.len()), (ErrorKind::StackOverflow, Error::MAX_BACKTRACE));
}
