#!/usr/bin/env python3
"""Compares what hopt promises with the listings beside this file, or with --bless rewrites them.

The library is read from rustdoc's pages, which show what macros generate and leave out what is hidden. The options,
passes and parameters are read from the tools.
"""

import argparse
import difflib
import html
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = ["hcc", "hopt", "hopt-reduce", "hprof", "hrun"]
# The other automatic traits come and go with private fields, and are not promised.
AUTO_TRAITS = ["Send", "Sync"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout


def text_of(markup: str) -> str:
    """A declaration on one line."""
    markup = (
        re.sub(r'<summary class="hideme">.*?</summary>', "", markup).replace("div>", "div> ").replace("<div", " <div")
    )
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("ⓘ", "").split())
    return text.replace("( ", "(").replace(", )", ")").rstrip(",")


def section(page: str, name: str) -> str:
    return page.partition(f'<h2 id="{name}"')[2].partition('<h2 id="')[0]


def headers(markup: str, levels: str) -> list[str]:
    return [text_of(found) for found in re.findall(rf'<h[{levels}] class="code-header">(.*?)</h\d>', markup, re.S)]


def describe(page: str) -> Iterator[str]:
    """The declaration of one item, and then its members in an order that does not depend on the source's."""
    declaration = text_of(page.partition('<pre class="rust item-decl">')[2].partition("</pre>")[0])
    head = declaration.partition(" {")[0]
    if not re.search(r"\bpub (struct|enum|trait) ", head):
        # The value of a constant is not promised.
        yield re.sub(r"^(pub (?:const|static) \w+: .*?) = .*", r"\1", declaration).rstrip(";")
        return
    yield head.rstrip(";") + (" { .. }" if "/* private fields */ }" in declaration else "")
    fields = re.findall(r'<span id="structfield\..*?<code>(.*?)</code>', section(page, "fields"), re.S)
    members = [f"field {text_of(field)}" for field in fields]
    if "pub enum " in head:
        members += [f"variant {variant}" for variant in variants(declaration)]
    for kind in ["required", "provided"]:
        for part in ["methods", "associated-types", "associated-consts"]:
            members += [f"{kind} {header}" for header in headers(section(page, f"{kind}-{part}"), "4")]
    members += [re.sub(r"^(pub const \w+: .*?) = .*", r"\1", h) for h in headers(section(page, "implementations"), "4")]
    traits = headers(section(page, "trait-implementations"), "3")
    members += [header for header in traits if "StructuralPartialEq" not in header]
    automatic = headers(section(page, "synthetic-implementations"), "3")
    members += [header for header in automatic if any(f" {name} for " in header for name in AUTO_TRAITS)]
    yield from (f"    {member}" for member in sorted(members))


def variants(declaration: str) -> Iterator[str]:
    body = declaration.partition("{")[2].rpartition("}")[0]
    depth, start = 0, 0
    for index, character in enumerate(body):
        depth += (character in "([{<") - (character in ")]}>")
        if character == "," and depth == 0:
            yield body[start:index].strip().replace(", }", " }")
            start = index + 1


def library(pages: Path) -> Iterator[str]:
    index = (pages / "all.html").read_text()
    items = re.findall(r'<li><a href="([^"#]+\.html)">([^<]+)</a></li>', index)
    if not items:
        sys.exit(f"no item was found in {pages / 'all.html'}; has rustdoc's layout changed?")
    for link, name in sorted(items, key=lambda item: (item[1].split("::")[:-1], item[1])):
        first, *members = describe((pages / link).read_text())
        yield f"hopt::{name}: {first}"
        yield from members


def options(directory: Path, command: list[str]) -> Iterator[str]:
    """The options in the help of `command`, and those of its subcommands."""
    text = output_of(directory / command[0], *command[1:], "--help")
    # An option is declared at the start of a line, and its description follows two spaces or a new line.
    declarations = " ".join(re.findall(r"^ {1,6}(-\S+(?: \S+)*)", text, re.M))
    names = set(re.findall(r"(?<![\w=\[|-])--?[A-Za-z][\w-]*", declarations))
    yield from (" ".join([*command, name]) for name in sorted(names))
    for name in re.findall(r"^  ([a-z][\w-]*)", text.partition("\nCommands:\n")[2].partition("\n\n")[0], re.M):
        if name != "help":
            yield from options(directory, [*command, name])


def commands(directory: Path) -> Iterator[str]:
    for tool in TOOLS:
        yield from options(directory, [tool])
    name, lines = "", []
    for line in output_of(directory / "hopt", "--list-passes").splitlines():
        if found := re.match(r"([a-z][\w-]*)(  |$)", line):
            name = found[1]
            lines.append(f"pass {name}")
        elif found := re.match(r" +([a-z][\w-]*)=", line):
            lines.append(f"pass {name} {found[1]}")
    yield from sorted(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bless", action="store_true", help="accept the differences")
    parser.add_argument("--no-build", action="store_true", help="take the pages and the tools as they were last built")
    arguments = parser.parse_args()
    if not arguments.no_build:
        output_of("cargo", "doc", "--locked", "--workspace", "--no-deps", "--lib")
        # With the examples, the dependencies have the features that the tests give them, and are not built again.
        output_of("cargo", "build", "--locked", "--workspace", "--bins", "--examples")
    target = Path(json.loads(output_of("cargo", "metadata", "--no-deps", "--format-version=1"))["target_directory"])

    differs = False
    for name, lines in [("library.txt", library(target / "doc/hopt")), ("commands.txt", commands(target / "debug"))]:
        path, found = HERE / name, [line + "\n" for line in lines]
        if arguments.bless:
            path.write_text("".join(found))
        elif diff := list(difflib.unified_diff(path.read_text().splitlines(True), found, name, "now")):
            sys.stdout.writelines(diff)
            differs = True
    if differs:
        print("The public interface has changed. A line that is gone breaks its users, and a new one is supported for")
        print("good. To accept this, run `tests/api/check.py --bless`.")
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
