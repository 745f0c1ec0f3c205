//! Inline assembly.

use super::{HCC, Project, messages};

#[test]
fn operands_of_every_kind_reach_the_text() {
    let source = include_str!("assembly.c");
    // Without assembly at file scope, the object does not go through the assembler.
    let inline_only = source.replace("asm(\".text", "int from_assembly(int x) { return helper(x + 1); } //");
    let project = Project::new(&[("all.c", source), ("inline.c", &inline_only)]);
    for options in ["-O0 all.c", "-O2 -g all.c", "-O0 inline.c", "-O3 -march=native inline.c"] {
        project.hcc(&format!("{options} -o program"));
        assert_eq!(project.run("program"), "done\n", "with {options}");
    }
}

#[test]
fn what_cannot_be_encoded_is_named_with_its_line() {
    let cases = [
        (r#"asm("call abort");"#, "`abort` needs a relocation"),
        (r#"asm("frobnicate");"#, "frobnicate"),
        (r#"asm(".pushsection .data; .long 1; .popsection");"#, "section `.data`"),
        (r#"asm(".globl entry; entry: nop");"#, "symbol `entry`"),
        (r#"asm("addl %0, %%eax" :: "i"(x));"#, "not a constant"),
        (r#"asm("" :: "Q"(x), "Q"(x + 1), "Q"(x + 2), "Q"(x + 3), "Q"(x + 4));"#, "more registers"),
    ];
    for (statement, reason) in cases {
        let project = Project::new(&[("bad.c", &format!("void f(int x) {{\n  asm(\"nop\");\n  {statement}\n}}\n"))]);
        let message = messages(&mut project.command(HCC, "-O2 -c bad.c"), 1);
        assert!(message.contains("bad.c:3") && message.contains(reason), "{statement}\n{message}");
        assert_eq!(project.files(), ["bad.c"]);
    }
}
