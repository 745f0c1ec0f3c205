//! The objects, as other tools and later releases see them.

use super::{HCC, Project, messages, says};

const MAIN: &str = "#include <stdio.h>\nint twice(int);\nint main(void) { printf(\"%d\\n\", twice(21)); }";

fn compiled() -> Project {
    let project = Project::new(&[("main.c", MAIN), ("twice.c", "int twice(int x) { return 2 * x; }")]);
    project.hcc("-O2 -flto -c main.c twice.c");
    project
}

/// The sample is `version-1.c`, compiled with `-O2 -flto -c` and the profile of one run.
#[test]
fn the_first_version_still_links() {
    let project = Project::new(&[]);
    project.write("sample.o", include_bytes!("version-1.o"));
    says(&project.explained("sample.o --print-after=inline -o program"), &["is removed", "[0, 823, 840, 0,"]);
    assert_eq!(project.run("program"), "start\n1680 3.5 7\n");
}

/// `new` has the length of `old`, and the index gets a true checksum again.
fn with_index_edited(mut object: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    use object::{Object, ObjectSection};
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*object).unwrap();
    let (start, length) = file.section_by_name(".hopt.index").unwrap().file_range().unwrap();
    let (header, fields) = object[start as usize..][..length as usize].split_at_mut(20);
    let place = fields.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    fields[place..][..old.len()].copy_from_slice(new.as_bytes());
    header[12..].copy_from_slice(&xxhash_rust::xxh3::xxh3_64(fields).to_le_bytes());
    object
}

#[test]
fn a_parameter_of_another_release_does_not_stop_the_link() {
    let project = compiled();
    project.hcc("-O2 -flto --param unroll-factor=2 -c twice.c");
    project.write("old.o", with_index_edited(project.bytes("twice.o"), "unroll-factor", "unroll-legacy"));
    let warning = messages(&mut project.command(HCC, "main.o old.o -o program"), 0);
    says(&warning, &["warning", "`--param=unroll-legacy=2`"]);
    assert_eq!(project.run("program"), "42\n");
}

#[test]
fn binutils_see_the_symbols() {
    let project = compiled();
    says(&project.tool("nm", "main.o"), &["T main", "U twice"]);
    project.tool("ar", "rcS libtwice.a twice.o");
    project.tool("ranlib", "libtwice.a");
    project.tool("ar", "rcT libthin.a twice.o");
    project.tool("strip", "-g libtwice.a");
    for library in ["-L. -ltwice", "libthin.a", "-Wl,--whole-archive,libtwice.a,--no-whole-archive"] {
        project.hcc(&format!("main.o {library} -o program"));
        assert_eq!(project.run("program"), "42\n");
    }
}

#[test]
fn a_link_without_hcc_names_the_cause() {
    let project = compiled();
    for options in ["", "-shared", "-Wl,--gc-sections"] {
        let complaint = messages(&mut project.command("gcc", &format!("main.o twice.o {options}")), 1);
        says(&complaint, &["compiled_with_flto_and_must_be_linked_by_hcc"]);
    }
    project.hcc("-O2 -flto -ffat-lto-objects -c twice.c");
    project.hcc("-r main.o -o native.o");
    project.tool("gcc", "native.o twice.o -o program");
    assert_eq!(project.run("program"), "42\n");
}

#[test]
fn damaged_inputs_are_refused() {
    let project = compiled();
    let whole = project.bytes("twice.o");
    for length in [0, 3, 40, whole.len() / 2, whole.len() - 1] {
        project.write("short.o", &whole[..length]);
        project.refuses("main.o short.o", &["`short.o` is cut off"]);
    }
    for (text, complaint) in
        [("twice.c", "its index does not match"), ("return", "`twice` does not match its checksum")]
    {
        let mut changed = whole.clone();
        changed[whole.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()] ^= 1;
        project.write("changed.o", changed);
        project.refuses("main.o changed.o", &["`changed.o` is damaged", complaint]);
    }
    project.tool("ar", "rc short.a twice.o");
    project.write("short.a", &project.bytes("short.a")[..whole.len()]);
    project.refuses("main.o short.a", &["`short.a` is cut off"]);
    project.tool("ld", "-r main.o twice.o -o joined.o");
    project.refuses("joined.o", &["`ld -r` has joined"]);
}

#[test]
fn bad_options_are_refused() {
    let project = Project::new(&[]);
    for option in ["-flto=0", "-flto=many", "-flto-cache=", "-flto-cache-size=1T", "--param=lto-max-partition=0"] {
        says(&messages(&mut project.command(HCC, option), 2), &["takes"]);
    }
}
