"""Correct programs check and run as typed; each mistake is rejected on its own line."""

import ast
import functools
import importlib
import sys

import pytest

from tests.typing.checkers import (
    CASES,
    CHECKERS,
    MISTAKES,
    area_of,
    check,
    disagreements,
    marked_lines,
)
from tests.typing.conformance import conforms

AREAS = {"loader", "pipes", "sharing", "multiprocessing", "collectives"}


@functools.cache
def report(checker):
    return check(checker, CASES + MISTAKES)


def case_names():
    return [
        (path.stem, node.name)
        for path in CASES
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    ]


@pytest.mark.parametrize("path", CASES + MISTAKES, ids=lambda p: f"{p.parent.name}/{p.stem}")
@pytest.mark.parametrize("checker", CHECKERS)
def test_errors_fall_on_the_marked_lines_alone(checker, path):
    problems = disagreements(path, report(checker), checker)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(("area", "name"), case_names())
def test_values_have_the_types_that_checkers_infer(area, name, monkeypatch):
    def assert_type(value, hint, /):
        __tracebackhide__ = True
        if isinstance(hint, str):
            caller = sys._getframe(1)
            hint = eval(hint, caller.f_globals, caller.f_locals)
        assert conforms(value, hint), f"{value!r} is not of type {hint}"
        return value

    module = importlib.import_module(f"tests.typing.cases.{area}")
    monkeypatch.setattr(module, "assert_type", assert_type)
    getattr(module, name)()


def test_cases_hold_no_mistakes():
    assert not any(map(marked_lines, CASES))


def test_there_are_forty_mistakes_across_every_area():
    counts = {path: len(marked_lines(path)) for path in MISTAKES}
    assert {area_of(path) for path, count in counts.items() if count} >= AREAS
    assert set(map(area_of, CASES)) >= AREAS
    assert sum(counts.values()) >= 40
