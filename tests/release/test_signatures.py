"""Every call that the release accepted is still accepted, and means the same."""

import enum
import json
import pkgutil
import sys

import pytest

from tests.release.runs import RECORDED
from tests.release.signatures import PACKAGES, calls_that_break, parameters_of

RELEASED = json.loads((RECORDED / "0.1.0-signatures.json").read_text())


def problems_of(name):
    try:
        value = pkgutil.resolve_name(name)
    except AttributeError:
        return ["is gone"]
    # An enum's signature is Python's own, and was recorded on 3.11.
    if isinstance(value, enum.EnumType) and sys.version_info >= (3, 12):
        return []
    return list(calls_that_break(RELEASED[name], parameters_of(value))) if RELEASED[name] else []


@pytest.mark.parametrize("package", PACKAGES)
def test_the_released_names_take_the_released_calls(package):
    names = [name for name in RELEASED if name.startswith(f"{package}:")]
    exported = {name.partition(":")[2].partition(".")[0] for name in names}
    assert exported <= set(pkgutil.resolve_name(package).__all__)
    assert {name: problems_of(name) for name in names if problems_of(name)} == {}


@pytest.mark.parametrize(
    ("later", "problems"),
    [
        (lambda x, /, b=1, d=0, *, c=2, e=0: 0, []),
        (lambda a, /, b=1, c=2: 0, []),
        (lambda a, /, b=1: 0, ["c cannot be passed"]),
        (lambda a, b=1, /, *, c=2: 0, ["b cannot be passed"]),
        (lambda a, /, c=2, b=1: 0, ["b has moved"]),
        (lambda a, /, b=3, *, c=2: 0, ["b has another default"]),
        (lambda a, /, b=1, *, c=2, d: 0, ["d is new and required"]),
    ],
)
def test_what_counts_as_a_break(later, problems):
    released = parameters_of(lambda a, /, b=1, *, c=2: 0)
    assert list(calls_that_break(released, parameters_of(later))) == problems
