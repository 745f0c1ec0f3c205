//! `hopt::jit`: counters, recompilation, the host's symbols, errors and memory.

use hopt::ErrorKind;
use hopt::ir::{Function, Module, Signature, text};
use hopt::jit::{Code, Compiler, Error, Options};
use hopt::passes::RemarkKind;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicI64, Ordering};

const SUM: &str = "
func @sum(%cells: ptr, %n: i64) -> i32 {
  %total = for %i = 0 to %n carry(%sum = 0 : i32) {
    %place = ptradd %cells, %i, 4
    %cell = load i32, %place
    %next = add %sum, %cell
    yield %next
  }
  return %total
}
func @hidden() internal used {
  return
}";

fn compiler(source: &str, options: Options) -> Result<Compiler, Error> {
    Compiler::new(text::parse("test.hir", source).unwrap_or_else(|error| panic!("{error}")), options)
}

fn sum(code: &Code, cells: &[i32]) -> i32 {
    let function = code.function::<extern "C" fn(*const i32, usize) -> i32>("sum").unwrap();
    // SAFETY: it reads that many cells.
    unsafe { function.call((cells.as_ptr(), cells.len())) }
}

/// The histogram of the first loop, without its residues.
fn trips(code: &Code) -> String {
    let histogram = code.profile().unwrap().functions[0].loops[0].histogram().unwrap().to_string();
    histogram.split([';', '>']).next().unwrap().replace("hist<", "")
}

#[test]
fn counters_are_read_while_they_go_on_counting() {
    let code = compiler(SUM, Options::default()).unwrap().compile_with_counters().unwrap();
    assert_eq!(code.profile().unwrap().functions[0].entries, 0);
    assert_eq!([sum(&code, &[1, 2, 3]), sum(&code, &[4, 5, 6])], [6, 15]);
    assert_eq!(trips(&code), "3: 2");
    assert_eq!(sum(&code, &[7]), 7);
    assert_eq!(trips(&code), "1: 1, 3: 2");
}

#[test]
fn the_histogram_shapes_the_code_but_not_its_results() {
    let mut options = Options::default();
    options.settings.remarks = true;
    let compiler = compiler(SUM, options).unwrap();
    let counting = compiler.compile_with_counters().unwrap();
    (0..10_000).for_each(|_| assert_eq!(sum(&counting, &[1, 2, 3]), 6));
    let tuned = compiler.compile_with_profile(&counting.profile().unwrap()).unwrap();
    drop(counting);

    let follows_histogram = |code: &Code| {
        code.remarks().iter().any(|remark| remark.kind == RemarkKind::Applied && remark.pass.ends_with("-hist"))
    };
    assert!(follows_histogram(&tuned), "{:#?}", tuned.remarks());
    assert!(!follows_histogram(&compiler.compile().unwrap()));
    assert!(matches!(tuned.profile(), Err(Error::NoCounters)));
    assert!(tuned.assembly().unwrap().contains("sum:"));
    let cells: Vec<i32> = (1..100).collect();
    (0..cells.len()).for_each(|n| assert_eq!(sum(&tuned, &cells[..n]), cells[..n].iter().sum::<i32>()));
}

#[test]
fn the_profile_of_another_module_gives_a_warning() {
    let other = compiler("func @other() {\n  return\n}", Options::default()).unwrap();
    let profile = other.compile_with_counters().unwrap().profile().unwrap();
    let code = compiler(SUM, Options::default()).unwrap().compile_with_profile(&profile).unwrap();
    assert_eq!(code.remarks()[0].to_string(), "warning: profile: the profile matches no function of this module");
    assert_eq!(sum(&code, &[20, 22]), 42);
}

#[test]
fn threads_share_code_and_atomic_counters_lose_nothing() {
    let mut options = Options::default();
    options.atomic_counters = true;
    let compiler = compiler(SUM, options).unwrap();
    let code = compiler.compile_with_counters().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..20_000).for_each(|_| assert_eq!(sum(&code, &[1, 2]), 3)));
        }
        let meanwhile = compiler.compile_with_profile(&code.profile().unwrap()).unwrap();
        assert_eq!(sum(&meanwhile, &[1, 2]), 3);
    });
    assert_eq!(trips(&code), "2: 80000");
}

#[test]
fn every_build_calls_the_hosts_functions_and_shares_its_variables() {
    static TOTAL: AtomicI64 = AtomicI64::new(0);
    extern "C" fn scale(x: f64, by: i32) -> f64 {
        TOTAL.fetch_add(10, Ordering::Relaxed);
        x * f64::from(by)
    }
    extern "C" fn not_a_root(x: f64) -> f64 {
        x + 1.0
    }
    let source = "
global @total size(8)
func @scale(f64, i32) -> f64
func @sqrt(f64) -> f64
func @f(%x: f64) -> f64 {
  %scaled = call @scale(%x, 3)
  %old = load i64, @total
  %new = add %old, 1
  store %new, @total
  %y = call @sqrt(%scaled)
  return %y
}";
    let options = Options::default()
        .with_function("scale", scale as extern "C" fn(f64, i32) -> f64)
        .with_function("sqrt", not_a_root as extern "C" fn(f64) -> f64)
        .with_address("total", TOTAL.as_ptr());
    let compiler = compiler(source, options).unwrap();
    let counting = compiler.compile_with_counters().unwrap();
    let tuned = compiler.compile_with_profile(&counting.profile().unwrap()).unwrap();
    for code in [compiler.compile().unwrap(), counting, tuned] {
        // SAFETY: it touches only `TOTAL`, which no other thread uses.
        assert_eq!(unsafe { code.function::<extern "C" fn(f64) -> f64>("f").unwrap().call((3.0,)) }, 10.0);
    }
    assert_eq!(TOTAL.load(Ordering::Relaxed), 33);
}

#[test]
fn signatures_are_checked_both_ways() {
    extern "C" fn narrow(_: i32) {}
    let options = Options::default().with_function("host", narrow as extern "C" fn(i32));
    for declared in ["(i64)", "(i32, ...)", "(i32) -> i32", "()"] {
        let error = compiler(&format!("func @host{declared}"), options.clone()).unwrap_err();
        assert!(matches!(error, Error::Signature { .. }));
        assert_eq!(error.to_string(), format!("@host is `{declared}` in the module, but `(i32)` in the host"));
    }
    let code = compiler(SUM, options).unwrap().compile_with_counters().unwrap();
    assert!(matches!(code.function::<extern "C" fn(*const i32, i32) -> i32>("sum"), Err(Error::Signature { .. })));
    for name in ["absent", "hidden"] {
        assert!(matches!(code.function::<extern "C" fn()>(name), Err(Error::NoSuchFunction(_))));
    }
}

#[test]
fn bad_modules_are_errors() {
    let mut unfinished = Module::default();
    unfinished.define(Function::new("f".into(), Signature::default()));
    assert!(matches!(Compiler::new(unfinished, Options::default()), Err(Error::Invalid(_))));
    let with_constructor = compiler("func @f() {\n  return\n}\nconstructor @f", Options::default());
    assert!(matches!(with_constructor, Err(Error::Invalid(_))));

    let calls_nothing = compiler("func @nowhere()\nfunc @f() {\n  call @nowhere()\n  return\n}", Options::default());
    let Err(Error::Compile(error)) = calls_nothing.unwrap().compile() else { panic!("it compiles") };
    assert_eq!((error.kind(), error.message()), (ErrorKind::Input, "undefined symbol `nowhere`"));
    assert_eq!(error.position().unwrap().line, 3);
}

/// A constant, a variable and code, each of which holds `mark`.
fn marked(mark: u64) -> String {
    format!(
        "\nglobal @fixed constant = i64 {mark}\nglobal @changing = i64 {mark}\nfunc @code() -> i64 {{\n  return {mark}\n}}"
    )
}

/// The permissions of the page at `address`, such as `r-x`.
fn permissions(address: usize) -> Option<String> {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let [start, end] = <[_; 2]>::from(range.split_once('-')?).map(|hex| usize::from_str_radix(hex, 16).unwrap());
        (start..end).contains(&address).then(|| rest[..3].to_owned())
    })
}

#[test]
fn memory_is_freed_on_drop() {
    const MARK: u64 = 0x1bad_c0de_5eed_f00d;
    let code = compiler(&marked(MARK), Options::default()).unwrap().compile().unwrap();
    let addresses = ["code", "fixed", "changing"].map(|name| code.address(name).unwrap().addr());
    // Another test may map the same pages at once, so this asks whether they still hold our bytes.
    let is_marked = |address| {
        let mut bytes = [0; 16];
        let is_mapped =
            std::fs::File::open("/proc/self/mem").unwrap().read_exact_at(&mut bytes, address as u64).is_ok();
        is_mapped && bytes.windows(8).any(|window| window == MARK.to_le_bytes())
    };
    assert_eq!(addresses.map(is_marked), [true; 3]);
    drop(code);
    assert_eq!(addresses.map(is_marked), [false; 3]);
}

/// Has the kernel refuse this thread any page that is both writable and executable.
fn forbid_writable_code() {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let (load, equals, both) =
        (BPF_LD | BPF_W | BPF_ABS, BPF_JMP | BPF_JEQ, (libc::PROT_WRITE | libc::PROT_EXEC) as u32);
    let third_argument = std::mem::offset_of!(libc::seccomp_data, args) as u32 + 16;
    let mut steps = [
        step(load, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0, 0),
        step(equals, libc::SYS_mmap as u32, 1, 0),
        step(equals, libc::SYS_mprotect as u32, 0, 4),
        step(load, third_argument, 0, 0),
        step(BPF_ALU | BPF_AND, both, 0, 0),
        step(equals, both, 0, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel copies the filter, and the mapping, which must fail, would replace no other.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const filter), 0);
        let anonymous = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        assert_eq!(libc::mmap(std::ptr::null_mut(), 4096, both as i32, anonymous, -1, 0), libc::MAP_FAILED);
    }
}

#[test]
fn no_page_is_ever_writable_and_executable() {
    let compiler = compiler(&[SUM, &marked(1)].concat(), Options::default()).unwrap();
    let under_the_filter = std::thread::spawn(move || {
        forbid_writable_code();
        let counting = compiler.compile_with_counters().unwrap();
        assert_eq!(sum(&counting, &[1, 2]), 3);
        for code in [compiler.compile_with_profile(&counting.profile().unwrap()).unwrap(), counting] {
            let found =
                ["code", "fixed", "changing"].map(|name| permissions(code.address(name).unwrap().addr()).unwrap());
            assert_eq!(found, ["r-x", "r--", "rw-"]);
        }
    });
    under_the_filter.join().unwrap();
}
