//! Whole modules: in the JIT, as objects and as listings.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use hopt_codegen_x86::{Jit, Options, disassemble, emit_object};
use hopt_ir::{Module, text};

fn parse(source: &str) -> Module {
    text::parse("module.hir", source).unwrap_or_else(|error| panic!("{error}"))
}

const PROGRAM: &str = r#"
global @log size(8) = zero
global @mine thread_local = i32 5
func @exit(i32) noreturn
func @atexit(ptr) -> i32
func @atoi(ptr) -> i32
constructor @second
constructor @first priority(200)
destructor @last

func @note(%digit: i64) internal {
  %old = load i64, @log
  %shifted = mul %old, 10
  %new = add %shifted, %digit
  store %new, @log
  return
}
func @first() {
  call @note(1)
  return
}
func @second() {
  call @note(2)
  return
}
func @handler() {
  call @note(3)
  return
}
func @last() {
  call @note(4)
  return
}
func @bump() -> i32 {
  %place = threadlocal.address @mine
  %old = load i32, %place
  %new = add %old, 1
  store %new, %place
  return %new
}
func @main(%argc: i32, %argv: ptr) -> i32 {
  %registered = call @atexit(@handler)
  %bare = icmp eq %argc, 1
  br %bare, ^back, ^leave
^back:
  return 7
^leave:
  %place = ptradd %argv, 8
  %argument = load ptr, %place
  %status = call @atoi(%argument)
  call @exit(%status)
  unreachable
}
"#;

#[test]
fn a_program_runs_from_its_constructors_to_its_destructors() {
    for (arguments, status) in [(&["program"][..], 7), (&["program", "42"], 42)] {
        let mut jit = Jit::new(&parse(PROGRAM), &Options::host()).unwrap();
        // SAFETY: the program is well defined.
        assert_eq!(unsafe { jit.run_main(arguments) }, Ok(status));
        assert_eq!(jit.variable("log").unwrap(), 1234u64.to_le_bytes());
    }
}

#[test]
fn each_thread_has_its_own_variables() {
    let jit = Jit::new(&parse(PROGRAM), &Options::host()).unwrap();
    // SAFETY: that is the function's signature.
    let bump: extern "C" fn() -> i32 = unsafe { std::mem::transmute(jit.address("bump").unwrap()) };
    assert_eq!([bump(), bump(), std::thread::spawn(move || bump()).join().unwrap(), bump()], [6, 7, 6, 8]);
    assert_eq!(jit.variable("mine").unwrap(), 8u32.to_le_bytes());
}

#[test]
fn no_page_is_both_writable_and_executable() {
    let jit = Jit::new(&parse(PROGRAM), &Options::host()).unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let permissions = |name| {
        maps.lines().find_map(|line| {
            let (range, rest) = line.split_once(' ')?;
            let [start, end] =
                <[_; 2]>::from(range.split_once('-')?).map(|hex| usize::from_str_radix(hex, 16).unwrap());
            (start..end).contains(&jit.address(name)?.addr()).then(|| &rest[..3])
        })
    };
    assert_eq!([permissions("main"), permissions("log")], [Some("r-x"), Some("rw-")]);
}

#[test]
fn the_host_provides_functions_and_a_missing_one_is_named() {
    extern "C" fn triple(x: i64) -> i64 {
        3 * x
    }
    let module =
        parse("func @from_host(i64) -> i64\nfunc @f(%x: i64) -> i64 {\n  %y = call @from_host(%x)\n  return %y\n}");
    let jit = Jit::with_symbols(&module, &Options::host(), |name| (name == "from_host").then_some(triple as *const u8));
    let jit = jit.unwrap();
    // SAFETY: that is the function's signature.
    let function: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(jit.address("f").unwrap()) };
    assert_eq!(function(14), 42);
    let error = Jit::new(&module, &Options::host()).err().unwrap().to_string();
    assert!(error.starts_with("module.hir:3") && error.ends_with("undefined symbol `from_host`"), "{error}");
}

#[test]
fn an_object_is_the_same_for_any_number_of_threads() {
    let function = |n| format!("func @f{n}(%x: f64) -> f64 {{\n  %y = fmul %x, {n}.5\n  return %y\n}}\n");
    let module = parse(&((0..200).map(function).collect::<String>() + PROGRAM));
    let mut options = Options::default();
    options.debug_lines = true;
    let [one, four] = [1, 4].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| emit_object(&module, &options).unwrap())
    });
    assert!(one == four);
}

#[test]
fn functions_are_ordered_by_heat_and_then_by_their_first_runs() {
    let function = |(name, profile)| format!("func @{name}() {profile} {{\n  return\n}}\n");
    let profiles = [
        ("never", "count(0)"),
        ("late", "count(10) first(30)"),
        ("hot", "count(90000) first(2)"),
        ("early", "count(1) first(3)"),
        ("hottest", "count(90000000) first(40)"),
    ];
    let listing = disassemble(&parse(&profiles.map(function).concat()), &Options::default()).unwrap();
    let order = [".text.hot", "hottest:", "hot:", ".text.sorted.", "early:", "late:", ".text.unlikely", "never:"];
    assert!(order.map(|text| listing.find(text).unwrap()).is_sorted(), "{listing}");
}
