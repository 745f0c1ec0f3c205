"""Prints each piece of a text after the innermost scope that a TextMate grammar gives it: scopes.py GRAMMAR TEXT."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from babi.highlight import Grammars, highlight_line


def main(grammar: Path, text: Path) -> None:
    scope = json.loads(grammar.read_text(encoding="utf-8"))["scopeName"]
    with tempfile.TemporaryDirectory() as directory:
        # babi finds a grammar by its file's name.
        shutil.copy(grammar, Path(directory, f"{scope}.json"))
        compiler = Grammars(directory).compiler_for_scope(scope)
    state = compiler.root_state
    for number, line in enumerate(text.read_text(encoding="utf-8").splitlines(keepends=True)):
        state, regions = highlight_line(compiler, state, line, number == 0)
        for start, end, scopes in regions:
            sys.stdout.buffer.write(f"{scopes[-1]} {line[start:end].strip()}\n".encode())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
