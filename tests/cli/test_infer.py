import ast
import contextlib
import dataclasses
import datetime
import functools
import io
import itertools
import sys
import types
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from tests.typing.checkers import CHECKERS, check
from typedmp import DataLoader, IterableDataset, default_collate
from typedmp._cli.main import main


class Pair(NamedTuple):
    index: object
    weight: object


ODD_KEYS = [
    *(
        "class",
        "a b",
        "",
        "1st",
        "__x",
        "_y",
        "ﬁle",
        "mro",
        "self",
        "Tensor",
        "list",
        "é",
        "\ud800",
    ),
    *("'\"\\", "x: int\nraise SystemExit #", "\u202e", '"""', "{0}", "coding:x"),
]


@dataclasses.dataclass
class Example:
    x: object
    y: object


class Numbers(IterableDataset):
    def __iter__(self):
        return ({"n": n, "digits": [int(d) for d in str(n)]} for n in itertools.count())


class Broken(IterableDataset):
    def __iter__(self):
        raise OSError("no such\nfile")


class Graph:
    """Keeps its fields out of sight, and lists them."""

    def __init__(self, **fields):
        self._store = fields

    def keys(self):
        return list(self._store)

    def __getattr__(self, name):
        if name not in self._store:
            raise AttributeError(name)
        return self._store[name]


class Rows(dict):
    def __iter__(self):
        raise TypeError("use keys()")


def looped(n):
    sample = {"n": n}
    sample["again"] = sample
    return sample


SAMPLES = {
    "pair": lambda n: (torch.zeros(3, 8, 8), n),
    "text": lambda n: {"ids": [1] * n, "mask": np.ones(n, bool), "score": 0.5, "source": "a"},
    "detection": lambda n: (
        np.zeros((3, 8 + n, 9 - n % 2), "u1")[::-1],
        {"boxes": torch.ones(n, 4), "labels": torch.arange(n), "size": (8, 9), "tags": ["a"] * n},
    ),
    "objects": lambda n: Example(Pair(n, np.float32(1)), [torch.ones(2), torch.ones(3)]),
    "namespace": lambda n: types.SimpleNamespace(x=n, count=n, _hidden=1),
    "gathered": lambda n: {
        "photo": PIL.Image.new("L", (2, 2)),
        "path": Path("a"),
        "day": datetime.date(2020, 1, 1),
        "sometimes": n or None,
        "never": None,
        "words": np.array(["a"]),
        "ragged": [[1], [1, 2]],
        "ranks": torch.ones([1] * (n % 2)),
        "by_number": {1: 2},
        "counts": {f"word {n}": 1},
        "huge": 2**70,
        "empty": [],
        "thing": object(),
        "sparse": torch.ones(2).to_sparse(),
    },
    "mixed": lambda n: {"x": n if n % 2 else 0.5, "y": np.ones(2, "f4" if n % 2 else "f8")},
    "optional": lambda n: {"x": n} | ({"rare\n": 1} if n == 5 else {}),
    "odd keys": lambda n: {key: {key: n} for key in ODD_KEYS},
    "shadows": lambda n: {"list": n, "names": "a", "a": {"Batch": {"x": n}}, "A": {"x": n}},
    "tensor": lambda n: torch.ones(n + 1),
    "string": str,
    "tokens": lambda n: [1] * n,
    "image": lambda n: PIL.Image.new("L", (2, 2)),
    "uneven tuples": lambda n: ("a", *range(n)),
    "looped": looped,
}
COLLATES = {
    "default": default_collate,
    "padded": lambda samples: {
        "ids": pad_sequence([torch.ones(s[1] + 1).long() for s in samples]),
        "longest": max(s[1] for s in samples),
        "a b": [str(s[1]) for s in samples],
        "weights": torch.ones(len(samples)) if len(samples) > 2 else None,
        **({"extra": np.ones(2)} if len(samples) > 2 else {}),
    },
    "lists": lambda samples: tuple(zip(*samples, strict=True)),
    "tuple": lambda samples: (*default_collate(samples), {"loss": torch.tensor(0.0)}),
    "named": lambda samples: Pair(*default_collate(samples)),
    "object": lambda samples: Example(*default_collate(samples)),
    "same": list,
}


def run(dataset, *options, collate=None):
    """Return the command's status, output and errors."""
    user = types.ModuleType("user_code")
    user.dataset, user.collate = dataset, collate
    arguments = ["infer", "user_code:dataset", *options]
    out, err = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "user_code", user)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(arguments + ["--collate=user_code:collate"] * bool(collate))
        written = types.ModuleType("written")
        patch.setitem(sys.modules, "written", written)
        exec(compile(out.getvalue().encode(), "written", "exec"), vars(written))
    return Result(status, out.getvalue(), err.getvalue(), getattr(written, "collate_fn", None))


class Result(NamedTuple):
    status: int
    source: str
    errors: str
    collate_fn: object


def dataset_of(name):
    return [SAMPLES[name](n) for n in range(10)]


STYLES = [
    ("--style=dataclass", "--jaxtyping"),
    ("--style=namedtuple", "--no-jaxtyping"),
    ("--style=TypedDict", "--jaxtyping"),
]


def test_what_it_prints():
    assert run(dataset_of("text")).source == (
        "# Written by `typedmp infer` from 10 of the dataset's samples.\n\n"
        "from dataclasses import dataclass\n"
        "from typing import Annotated\n\n"
        "from jaxtyping import Bool, Float64, Int64\n"
        "from torch import Tensor\n\n"
        "from typedmp import Pad, collate_as\n\n\n"
        "@dataclass\n"
        "class Batch:\n"
        '    ids: Annotated[Int64[Tensor, "batch n"], Pad(0)]\n'
        '    mask: Annotated[Bool[Tensor, "batch n"], Pad(0)]\n'
        '    score: Float64[Tensor, "batch"]\n'
        "    source: list[str]\n\n\n"
        "collate_fn = collate_as(Batch)\n"
    )
    plain = run(dataset_of("pair"), "--no-jaxtyping", "--name=Photos").source
    assert "class Photos:\n    field_0: Tensor  # float32, shape (batch, 3, 8, 8)\n" in plain


@pytest.mark.parametrize("options", STYLES)
@pytest.mark.parametrize("name", SAMPLES)
def test_the_output_runs_on_its_dataset(name, options):
    dataset = dataset_of(name)
    collate_fn = run(dataset, *options).collate_fn
    for size, count in [(1, 10), (4, 3)]:
        assert len(list(DataLoader(dataset, size, collate_fn=collate_fn))) == count


@pytest.mark.parametrize("key", ODD_KEYS)
def test_a_key_stays_text(key):
    result = run([{key: n, "name": "a"} for n in range(3)], "--style=typeddict")
    assert result.collate_fn([{key: 2, "name": "a"}])[key].tolist() == [2]
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(result.source)))


leaves = st.sampled_from(
    [
        *(int, float, bool, str, np.int16, lambda n: None, lambda n: n or None),
        *(torch.ones, np.arange, lambda n: [0.5] * n, lambda n: [[1, 2]] * n, lambda n: (n, 1)),
        *(lambda n: n if n % 2 else torch.tensor(0.5), lambda n: [n] if n % 2 else np.ones(n)),
    ]
)


def container(wrap, parts):
    return lambda n: wrap([part(n) for part in parts])


def keyed(keys):
    return lambda items: dict(zip(keys, items, strict=False))


wraps = st.one_of(
    st.sampled_from([tuple, list, lambda v: Pair(v[0], v[-1]), lambda v: Example(v[0], v[-1])]),
    st.lists(st.text(max_size=3) | st.sampled_from(["a", "b", "str", "np"]), max_size=3).map(keyed),
)
makers = st.recursive(
    leaves, lambda parts: st.builds(container, wraps, st.lists(parts, min_size=1, max_size=3))
)


@settings(max_examples=150)
@given(makers, st.sampled_from(STYLES))
def test_the_output_runs_on_any_dataset(make, options):
    dataset = [make(n) for n in range(5)]
    collate_fn = run(dataset, *options).collate_fn
    assert all(collate_fn(dataset[n:m]) is not None for n in range(5) for m in (n + 1, 5))


@pytest.mark.parametrize("kind", [Graph, Rows])
def test_fields_are_found_through_keys(kind):
    dataset = [kind(x=torch.ones(2)), kind(x=torch.ones(1))]
    assert run(dataset).collate_fn(dataset).x.tolist() == [[1, 1], [1, 0]]


def test_it_looks_beyond_the_first_samples():
    dataset = [torch.ones(2)] * 5000 + [torch.ones(3)]
    assert "Pad(0)" in run(dataset, "--samples=2").source
    assert "Pad(0)" in run([*dataset[2500:], *dataset[:2500]]).source


def test_an_endless_dataset_from_a_function_that_prints():
    result = run(lambda: print("loading") or Numbers(), "--samples=20")
    assert result.errors == "loading\n"
    assert result.collate_fn([{"n": 1, "digits": [1]}]).digits.tolist() == [[1]]
    assert "from 20 of" in result.source


def described(name):
    return run(dataset_of("pair"), collate=COLLATES[name])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("default", 'Batch = list[Float32[Tensor, "batch 3 8 8"] | Int64[Tensor, "batch"]]'),
        ("padded", """'ids': Int64[Tensor, "n batch"],"""),
        ("padded", "'longest': int,\n        'a b': list[str],"),
        ("padded", """'weights': Float32[Tensor, "batch"] | None,"""),
        ("padded", "'extra': NotRequired[np.ndarray[Any, Any]],"),
        ("lists", "Batch = tuple[tuple[Tensor, ...], tuple[int, ...]]"),
        ("tuple", 'class Batch2(TypedDict):\n    loss: Float32[Tensor, ""]'),
        ("named", 'Batch = tuple[Float32[Tensor, "batch 3 8 8"], Int64[Tensor, "batch"]]'),
        ("object", 'class Batch(Protocol):\n    x: Float32[Tensor, "batch 3 8 8"]'),
        ("same", "Batch = list[tuple[Tensor, int]]"),
    ],
)
def test_an_existing_function_is_described(name, expected):
    result = described(name)
    assert expected in result.source
    assert result.collate_fn is COLLATES[name]


@pytest.mark.parametrize(
    ("dataset", "collate", "message"),
    [
        ([], None, "empty dataset"),
        (5, None, "not a dataset"),
        ({"a": 1}, None, "loading sample 0 failed: KeyError"),
        (Broken(), None, "reading the dataset failed"),
        ([1], int, "the collate function failed: TypeError"),
    ],
)
def test_trouble_is_one_line(dataset, collate, message):
    result = run(dataset, collate=collate)
    assert (result.status, result.source, result.errors.count("\n")) == (2, "", 1)
    assert message in result.errors


@pytest.mark.parametrize("option", ["--name=Tensor", "--name=a b", "--samples=0", "--style=x"])
def test_bad_options_are_refused(option):
    with pytest.raises(SystemExit, match="2"):
        run([1], option)


@functools.cache
def all_outputs():
    use = "\nfrom typing import assert_type\n\nassert_type(collate_fn([]), Batch)\n"
    sources = [run(dataset_of(name), *options).source for name in SAMPLES for options in STYLES]
    return [source + use for source in sources + [described(name).source for name in COLLATES]]


@pytest.mark.xdist_group("typing.test_cases")  # mypy has its cache from there
@pytest.mark.parametrize("checker", CHECKERS)
def test_the_output_passes_the_checkers(checker, tmp_path):
    files = [tmp_path / f"inferred_{number}.py" for number in range(len(all_outputs()))]
    for file, source in zip(files, all_outputs(), strict=True):
        file.write_text(source, encoding="utf-8")
    wrong = tmp_path / "wrong.py"
    wrong.write_text(run(dataset_of("text")).source + "collate_fn([]).ids.no_such_method()\n")
    found = check(checker, [*files, wrong])
    assert [str(each) for each in found if each.path.name != wrong.name] == []
    assert any("no_such_method" in each.message for each in found)
