//! Where the options go that hcc does not act on itself.

use hopt_ir::Level;

/// Who gets an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// Clang, and the system compiler for a `.S` file.
    Preprocessor,
    Clang,
    Assembler,
    Linker,
    /// The linker, in order with the files.
    LinkerInput,
    PreprocessorAndLinker,
    /// It asks the system compiler where something is.
    Query,
    /// It tunes another compiler, or asks for what hcc always does.
    Ignored,
    /// The program works without it, but lacks a protection that was asked for.
    IgnoredWithWarning,
    /// The program would not do what was asked for.
    Unsupported,
}

use Route::*;

/// Options whose value is the next argument, unless it is joined to them.
const WITH_VALUE: &[(Route, &str)] = &[
    (Preprocessor, "-D -U -I -A -include -imacros -isystem -iquote -idirafter -iprefix -iwithprefix"),
    (Preprocessor, "-iwithprefixbefore -isysroot -imultilib -Xpreprocessor --include-directory --define-macro"),
    (Clang, "-Xclang -target -MJ"),
    (Assembler, "-Xassembler"),
    (LinkerInput, "-l -Xlinker"),
    (Linker, "-L -T -u -z -e -B"),
    (PreprocessorAndLinker, "--sysroot"),
    (Ignored, "-mllvm -aux-info -dumpbase -dumpdir"),
];

/// The first match counts. `*` matches any end, and `-f?` both `-f` and `-fno-`.
const PATTERNS: &[(Route, &str)] = &[
    (Ignored, "-pipe -m64 -mtune=* -mcmodel=small -mfpmath=sse -mred-zone -msse -msse2 -mabi=sysv -masm=att"),
    (Ignored, "-f?pie -f?PIE -f?plt -flto-compression-level=* -f?omit-frame-pointer -m?omit-leaf-frame-pointer"),
    (Ignored, "-f?function-sections -f?data-sections -f?unwind-tables -f?asynchronous-unwind-tables"),
    (Ignored, "-fprofile-correction -Wno-missing-profile -Wno-coverage-mismatch -fcf-protection=none -fno-sanitize*"),
    (Unsupported, "-m32 -m16 -mx32 -mcmodel=* -mabi=* -mno-red-zone -mno-sse -mno-sse2 -mno-80387 -msoft-float"),
    (
        Unsupported,
        "-mgeneral-regs-only -mfpmath=* -mlong-double-64 -mlong-double-128 -pg -p --coverage -ftest-coverage",
    ),
    (Unsupported, "-fsanitize* -fopenmp -fopenmp=* -fprofile-arcs -fprofile-instr* -fcoverage-mapping -fsplit-stack"),
    (Unsupported, "-finstrument-functions* -fpatchable-function-entry* -fauto-profile*"),
    (IgnoredWithWarning, "-fstack-protector* -fcf-protection* -fzero-call-used-regs*"),
    (IgnoredWithWarning, "-mretpoline -mindirect-branch* -mfunction-return* -mharden-sls*"),
    // GCC's default, which to Clang means that no operation on floats may be moved or folded.
    (Ignored, "-ftrapping-math"),
    (Ignored, "-f?tree-* -f?ipa-* -f?gcse* -f?sched* -f?align-* -f?dump-* -f?early-inlining -f?inline-limit*"),
    (Ignored, "-f?inline-functions* -f?unswitch-loops -f?split-loops -f?ivopts -f?tracer -f?web"),
    (Ignored, "-f?predictive-commoning -f?prefetch-loop-arrays -f?reorder-* -f?if-conversion* -f?vect-cost-model*"),
    (Ignored, "-f?expensive-optimizations -f?toplevel-reorder -f?guess-branch-probability -f?var-tracking*"),
    (Linker, "-static* -shared-libgcc -pie -no-pie -rdynamic -s -r -nostdlib -nostartfiles -nodefaultlibs -nolibc"),
    (Linker, "-fuse-ld=* -f?use-linker-plugin -specs=* -symbolic"),
    (LinkerInput, "-Wl,*"),
    (Assembler, "-Wa,*"),
    (Preprocessor, "-Wp,* -nostdinc -undef -P -C -CC -H -dM -dD -dI -dN -MP -MG -trigraphs -traditional-cpp"),
    (PreprocessorAndLinker, "-pthread"),
    (Clang, "-print-resource-dir --target=* -resource-dir=* --gcc-toolchain=* --gcc-install-dir=* -Qunused-arguments"),
    (Query, "-print-* --print-* -dumpmachine -dumpspecs"),
    (Clang, "-W* -w -f* -m* -std=* --std=* -ansi -pedantic* --pedantic* -nostdlibinc -nobuiltininc -R*"),
];

/// Where `option` goes, and whether the next argument goes with it.
pub(super) fn route(option: &str) -> Option<(Route, bool)> {
    let find = |table: &[(Route, &str)], matches: &dyn Fn(&str) -> bool| {
        table.iter().find(|(_, patterns)| patterns.split(' ').any(matches)).map(|entry| entry.0)
    };
    let separate = find(WITH_VALUE, &|name| name == option).map(|route| (route, true));
    let whole = || find(PATTERNS, &|pattern| matches(pattern, option));
    let joined = || find(WITH_VALUE, &|name| option.starts_with(name));
    separate.or_else(|| whole().or_else(joined).map(|route| (route, false)))
}

fn matches(pattern: &str, option: &str) -> bool {
    if let Some((start, rest)) = pattern.split_once('?') {
        return option.strip_prefix(start).is_some_and(|name| matches(rest, name.strip_prefix("no-").unwrap_or(name)));
    }
    pattern.strip_suffix('*').map_or(pattern == option, |start| option.starts_with(start))
}

/// The highest level that the processor named by `-march` runs.
pub(super) fn level_of(processor: &str) -> Option<Level> {
    const BASELINE: &str = "x86-64 x86-64-v2 nocona core2 penryn nehalem corei7* westmere sandybridge ivybridge \
        core-avx-i atom bonnell silvermont goldmont* tremont k8* opteron* athlon64* amdfam10 barcelona btver* bdver*";
    const V3: &str = "x86-64-v3 x86-64-v4 haswell core-avx2 broadwell skylake* cascadelake cooperlake cannonlake \
        icelake* rocketlake tigerlake alderlake raptorlake meteorlake arrowlake* lunarlake pantherlake \
        sapphirerapids emeraldrapids graniterapids* sierraforest znver*";
    let is_in = |names: &str| names.split(' ').any(|pattern| matches(pattern, processor));
    match processor {
        "native" => Some(hopt_codegen_x86::host_level()),
        _ if is_in(V3) => Some(Level::V3),
        _ => is_in(BASELINE).then_some(Level::Baseline),
    }
}

/// Whether `option` takes away instructions that x86-64-v3 has.
pub(super) fn rules_out_v3(option: &str) -> bool {
    let features = "sse3 ssse3 sse4* avx avx2 fma bmi bmi2 lzcnt popcnt";
    option.strip_prefix("-mno-").is_some_and(|name| features.split(' ').any(|pattern| matches(pattern, name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_reach_those_who_understand_them() {
        for (option, expected) in [
            ("-I", Some((Preprocessor, true))),
            ("-Iinclude", Some((Preprocessor, false))),
            ("-undef", Some((Preprocessor, false))),
            ("-umain", Some((Linker, false))),
            ("-lm", Some((LinkerInput, false))),
            ("-Wl,-z,now", Some((LinkerInput, false))),
            ("-Wlong-long", Some((Clang, false))),
            ("-fno-tree-pre", Some((Ignored, false))),
            ("-fwrapv", Some((Clang, false))),
            ("-fsanitize=address", Some((Unsupported, false))),
            ("-qversion", None),
        ] {
            assert_eq!(route(option), expected, "{option}");
        }
    }
}
