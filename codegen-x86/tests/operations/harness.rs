//! Runs small straight-line functions natively at every level, and compares them with `hopt_ir::eval`.

use hopt_codegen_x86::{Jit, Options, disassemble, host_level};
use hopt_ir::eval::{Lanes, Operation, lanes_of, pack, unpack};
use hopt_ir::{Function, Level, Module, Opcode, Scalar, Target, Type, sign_extend, text, truncate};
use std::collections::HashMap;
use std::ffi::CString;
use std::process::Command;

/// The bytes set aside for each operand and for the result.
const SLOT: usize = 1024;
const RUNS: usize = 48;
const SAMPLE_STEP: usize = 7;
const UNTOUCHED: u8 = 0xa5;

pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ mixed >> 27
    }

    pub(crate) fn below(&mut self, limit: u32) -> u32 {
        (self.next() % u64::from(limit)) as u32
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// An integer that is likely to be near an edge.
    pub(crate) fn integer(&mut self, bits: u32) -> u128 {
        let any = u128::from(self.next()) << 64 | u128::from(self.next());
        let near = |edge: u128| edge.wrapping_add(any % 3).wrapping_sub(1);
        let choices = [
            any,
            any >> self.below(128),
            any % u128::from(bits),
            any % u128::from(bits),
            near(0),
            near(1 << (bits - 1)),
            near(1 << self.below(bits)),
            near(!0 << self.below(bits)),
        ];
        truncate(self.pick(&choices), bits)
    }

    fn lane(&mut self, ty: Type) -> u128 {
        if !ty.is_float() {
            return self.integer(ty.bits());
        }
        let width = self.pick(&[8, 16, 32, 64, 128]);
        let whole = self.integer(width);
        let special = self.pick(&[0.0, -0.0, 0.5, -1.5, 2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
        let number = self.pick(&[special, whole as f64, sign_extend(whole, width) as f64, whole as i16 as f64 / 7.0]);
        let mut scratch = Function::new("scratch".into(), Default::default());
        let constant = scratch.float(ty, number);
        // The last bits of the widest format are beyond those of an `f64`.
        let noise = if ty == Type::F80 && number.is_normal() { self.below(3) } else { 0 };
        scratch.as_bits(constant).unwrap() | u128::from(noise)
    }
}

/// Operations on `%a`, `%b` and `%c` that end by defining `%r`.
pub(crate) struct Case {
    params: Vec<Type>,
    body: String,
    result: Type,
}

impl Case {
    pub(crate) fn new(params: &[Type], body: impl Into<String>, result: Type) -> Self {
        Self { params: params.to_vec(), body: body.into(), result }
    }

    /// The function `@pure{index}`, and `@run{index}`, which calls it or does the same between loads and a store.
    fn text(&self, index: usize, calls: bool) -> String {
        let Self { body, result, .. } = self;
        let params = self.params.iter().zip("abc".chars());
        let declared: Vec<_> = params.clone().map(|(ty, name)| format!("%{name}: {ty}")).collect();
        let passed: Vec<_> = params.clone().map(|(_, name)| format!("%{name}")).collect();
        let loads = params.zip((0..).step_by(SLOT)).map(|((ty, name), offset)| {
            format!("%at.{name} = ptradd %in, {offset}\n%{name} = load {ty}, %at.{name} {{align = 1}}\n")
        });
        let work = if calls { format!("%r = call @pure{index}({})", passed.join(", ")) } else { body.clone() };
        format!(
            "func @pure{index}({}) -> {result} {} {{\n{body}\nreturn %r\n}}\n\
             func @run{index}(%in: ptr, %out: ptr) {{\n{}{work}\nstore %r, %out {{align = 1}}\nreturn\n}}\n",
            declared.join(", "),
            if calls { "" } else { "available_externally" },
            loads.collect::<String>()
        )
    }
}

/// The result for these arguments; none if they make the function undefined.
fn evaluate(func: &Function, arguments: &[Lanes]) -> Option<Lanes> {
    let mut known: HashMap<_, _> = func.params().iter().copied().zip(arguments.iter().cloned()).collect();
    for op in func.ops(func.entry()) {
        let lanes = |&value| {
            func.as_constant(value).map_or_else(|| known[&value].clone(), |c| lanes_of(c, func.ty(value)).unwrap())
        };
        let operands: Vec<Lanes> = func.operands(op).iter().map(lanes).collect();
        if func.opcode(op) == Opcode::Return {
            return Some(operands[0].clone());
        }
        let operands: Vec<_> = operands.iter().map(|lanes| &lanes[..]).collect();
        known.insert(func.result(op), Operation::of(func, op).unwrap().apply(&operands).ok()?);
    }
    unreachable!("the function returns")
}

fn is_nan(bits: u128, ty: Type) -> bool {
    match ty.scalar() {
        Scalar::F32 => f32::from_bits(bits as u32).is_nan(),
        Scalar::F64 => f64::from_bits(bits as u64).is_nan(),
        Scalar::F80 => bits >> 64 & 0x7fff == 0x7fff && (bits as u64) << 1 != 0,
        _ => false,
    }
}

/// Options for each level that this machine runs.
pub(crate) fn levels() -> impl Iterator<Item = Options> {
    [Level::Baseline, Level::V3].into_iter().filter(|&level| level <= host_level()).map(|level| {
        let mut options = Options::new(Target::new(level));
        options.check_allocation = true;
        options
    })
}

fn parse<'c>(cases: impl Iterator<Item = (usize, &'c Case)>) -> Module {
    let source: String = cases.map(|(index, case)| case.text(index, Random(index as u64).below(4) == 0)).collect();
    text::parse("cases", &source).unwrap_or_else(|error| {
        panic!("{error}\n{}", source.lines().nth(error.position.as_ref().unwrap().line as usize - 1).unwrap())
    })
}

/// Assembles the listing of `module` into a shared library, which stays loaded.
fn load_listing(module: &Module, mut options: Options) -> *mut libc::c_void {
    options.shared = true;
    let directory = tempfile::tempdir().unwrap();
    // The loader knows libraries by their path, which is new each time.
    let (listing, library) = (directory.path().join("cases.s"), directory.path().join("cases.so"));
    std::fs::write(&listing, disassemble(module, &options).unwrap()).unwrap();
    let mut cc = Command::new("cc");
    let built = cc.arg(&listing).args(["-shared", "-Wa,--fatal-warnings", "-lm", "-o"]).arg(&library).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let path = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the library has no constructors.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
    assert!(!handle.is_null());
    handle
}

/// Checks all `cases` in the JIT, and a sample also by way of the assembler.
pub(crate) fn check(cases: &[Case]) {
    let (module, sample) = (parse(cases.iter().enumerate()), parse(cases.iter().enumerate().step_by(SAMPLE_STEP)));
    let engines = levels()
        .map(|options| (options.target.level, Jit::new(&module, &options).unwrap(), load_listing(&sample, options)));
    let (engines, random): (Vec<_>, _) = (engines.collect(), &mut Random(1));
    let failures = cases.iter().enumerate().filter_map(|(index, case)| {
        let (func, name) = (&module.functions[format!("pure{index}").as_str()], format!("run{index}"));
        let (mut entries, c_name) = (Vec::new(), CString::new(name.as_str()).unwrap());
        for (level, jit, library) in &engines {
            entries.push((format!("the JIT at {level}"), jit.address(&name).unwrap()));
            if index % SAMPLE_STEP == 0 {
                // SAFETY: the library is loaded.
                let entry = unsafe { libc::dlsym(*library, c_name.as_ptr()) };
                entries.push((format!("the listing at {level}"), entry.cast()));
            }
        }
        (0..RUNS).find_map(|_| run_once(case, func, &entries, random)).map(|failure| format!("{func}{failure}\n"))
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures[..failures.len().min(8)].concat());
}

fn run_once(case: &Case, func: &Function, entries: &[(String, *mut u8)], random: &mut Random) -> Option<String> {
    let mut arguments: Vec<Lanes> = Vec::new();
    for ty in &case.params {
        let mut lanes: Lanes = (0..ty.lanes()).map(|_| Some(random.lane(ty.element()))).collect();
        if random.below(6) == 0 && *ty == case.params[0] {
            lanes = arguments.first().cloned().unwrap_or(lanes);
        }
        arguments.push(lanes);
    }
    let expected = evaluate(func, &arguments)?;
    let mut input = [UNTOUCHED; 3 * SLOT + 1];
    for (slot, (lanes, ty)) in input[1..].chunks_mut(SLOT).zip(arguments.iter().zip(&case.params)) {
        pack(lanes, *ty, &mut slot[..ty.bytes() as usize]);
    }
    let (ty, size) = (case.result, case.result.bytes() as usize);
    entries.iter().find_map(|(engine, entry)| {
        let mut output = [UNTOUCHED; SLOT];
        // SAFETY: the function has this signature, stays within the slots, and is defined for these arguments.
        unsafe {
            std::mem::transmute::<*mut u8, extern "C" fn(*const u8, *mut u8)>(*entry)(&input[1], output.as_mut_ptr())
        };
        let found: Vec<u128> = unpack(&output, ty).collect();
        let agrees = |(expected, &found): (&Option<u128>, &u128)| {
            expected.is_none_or(|expected| expected == found || is_nan(expected, ty) && is_nan(found, ty))
        };
        let right =
            expected.iter().zip(&found).all(agrees) && output[size..size + 64].iter().all(|&byte| byte == UNTOUCHED);
        (!right).then(|| {
            format!("in {engine}, for {arguments:x?}\nexpected {expected:x?}\nfound {found:x?}").replace("Some", "")
        })
    })
}
