"""Finds the examples in a source file's docstrings, and runs them as a user at a prompt would."""

import ast
import contextlib
import doctest
import sys
import tempfile
from pathlib import Path


def with_examples(file):
    """Each docstring that has an example, with the line on which it starts."""
    for node in ast.walk(ast.parse(Path(file).read_text(encoding="utf-8"))):
        match node:
            case ast.Expr(value=ast.Constant(value=str(text))) if ">>> " in text:
                yield node.lineno, text


def run(file):
    """Each example starts in an empty folder and an empty `__main__`. Returns the failures."""
    names = vars(sys.modules["__main__"])
    empty = dict(names)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for line, text in with_examples(file):
        example = doctest.DocTestParser().get_doctest(text, {}, Path(file).name, file, line - 1)
        example.globs = names
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            runner.run(example, clear_globs=False)
            names.clear()
            names.update(empty)
    return runner.failures
