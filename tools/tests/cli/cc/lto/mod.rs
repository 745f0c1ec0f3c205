//! `-flto`.

mod builds;
mod dask;
mod objects;
mod plans;
mod symbols;

use super::{HCC, Project, messages, succeeds};

/// A program of several partitions, when it is linked by [`CHAIN`].
fn chain() -> Project {
    let function = |n: u32| {
        let next = if n < 23 { format!("f{}(x + 1) ^ f{}(x & 1)", n + 1, (n + 7).min(24)) } else { "1".into() };
        format!(
            "unsigned f{}(unsigned), f{}(unsigned);\n__attribute__((noinline)) unsigned f{n}(unsigned x) {{\n  \
             if (x == 99999) puts(\"f{n}\");\n  return x * 10{n} + ({next});\n}}\n",
            n + 1,
            (n + 7).min(24),
        )
    };
    let file =
        |numbers: std::ops::Range<u32>| format!("#include <stdio.h>\n{}", numbers.map(function).collect::<String>());
    let main = "#include <stdio.h>\nunsigned f0(unsigned);\nunsigned f24(unsigned x) { return x; }\n\
        int main(int n, char **v) { printf(\"%u\\n\", f0(n)); }";
    let project = Project::new(&[("a.c", &file(0..12)), ("b.c", &file(12..24)), ("main.c", main)]);
    project.hcc("-O2 -flto -c a.c b.c main.c");
    project
}

const CHAIN: &str = "-flto --param lto-max-partition=128 main.o a.o b.o";

impl Project {
    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn script(&self, name: &str, text: &str) {
        use std::os::unix::fs::PermissionsExt;
        // Another test's child could inherit a descriptor of this process, and make the file busy.
        succeeds(self.command("sh", "-c").args(["printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\"", name, text]));
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    fn tool(&self, program: &str, arguments: &str) -> String {
        succeeds(&mut self.command(program, arguments))
    }

    /// What `-fopt-info` says.
    #[track_caller]
    fn explained(&self, arguments: &str) -> String {
        messages(self.command(HCC, arguments).arg("-fopt-info-all"), 0)
    }

    /// Checks that a link to `program` fails with all of `words`, and leaves the earlier output and no other file.
    #[track_caller]
    fn refuses(&self, arguments: &str, words: &[&str]) {
        self.write("program", "earlier");
        let before = self.files();
        says(&messages(self.command(HCC, arguments).args(["-o", "program"]), 1), words);
        assert_eq!((self.read("program").as_str(), self.files()), ("earlier", before));
    }
}

#[track_caller]
fn says(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "no `{word}` in:\n{text}"));
}
