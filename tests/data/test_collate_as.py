"""This file's annotations are strings, which is the harder case."""

from __future__ import annotations

import collections
import pickle
import re
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    Required,
    TypedDict,
    TypeVar,
)

import cloudpickle
import numpy as np
import pytest
import torch
from torch import Tensor
from typing_extensions import TypeAliasType

from tests.data.compare import as_worker, assert_same
from typedmp import Jagged, Pad, collate_as
from typedmp._data.collation.mismatch import name_samples

T = TypeVar("T")
Padded = Annotated[Tensor, Pad(-1)]
Ragged = Annotated[Tensor, Jagged()]


@dataclass(frozen=True, slots=True)
class AsDataclass:
    size: Tensor
    name: list[str]


class AsNamedTuple(NamedTuple):
    size: Tensor
    name: list[str]


class AsTypedDict(TypedDict):
    size: Tensor
    name: list[str]


@dataclass
class Nested:
    inner: AsNamedTuple
    pair: tuple[Padded, AsTypedDict]
    extras: dict[str, Tensor]
    views: tuple[Tensor, ...]


@dataclass
class Recursive:
    child: Recursive | None


@dataclass
class Wrapper(Generic[T]):
    one: T
    many: list[T] | None = None


class Reordered(NamedTuple):
    name: str
    size: int


Renamed = collections.namedtuple("Renamed", "a b")  # noqa: PYI024  (it must lack annotations)
SAMPLES = {
    "tuple": lambda size, name: (size, name),
    "list": lambda size, name: [size, name],
    "dict": lambda size, name: {"name": name, "spare": None, "size": size},
    "object": lambda size, name: SimpleNamespace(name=name, size=size),
    "dataclass": AsDataclass,
    "reordered named tuple": lambda size, name: Reordered(name, size),
    "renamed named tuple": Renamed,
}


def one_field(declared, values):
    return collate_as(tuple[declared])([(value,) for value in values])[0]


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
@pytest.mark.parametrize("declared", [AsDataclass, AsNamedTuple, AsTypedDict])
def test_fields_match_by_name_or_position(declared, sample):
    batch = collate_as(declared)([sample(1, "a"), sample(2, "b")])
    if declared is AsTypedDict:
        batch = AsDataclass(**batch)
    else:
        assert type(batch) is declared
    assert (batch.size.tolist(), batch.name) == ([1, 2], ["a", "b"])


@pytest.mark.parametrize("sample", [SAMPLES["tuple"], AsDataclass, Renamed])
def test_a_tuple_stays_a_tuple(sample):
    batch = collate_as(tuple[Tensor, list[str]])([sample(1, "a")])
    assert_same(batch, (torch.tensor([1]), ["a"]))


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_nested_types_after_pickling(dumps):
    collate = pickle.loads(dumps(collate_as(Nested)))
    batch = collate([((n, "a"), ([n] * n, (n, "b")), {"k": n}, (n, n)) for n in (1, 2)])
    ones = torch.tensor([1, 2])
    assert_same(batch.inner, AsNamedTuple(ones, ["a", "a"]))
    assert_same(batch.pair, (torch.tensor([[1, -1], [2, 2]]), {"size": ones, "name": ["b", "b"]}))
    assert_same(batch.extras, {"k": ones})
    assert_same(batch.views, (ones, ones))
    assert repr(collate) == "collate_as(Nested)"


def test_local_classes_may_name_each_other():
    class Inner(NamedTuple):
        size: Tensor

    @dataclass
    class Outer:
        inner: Inner

    collate = pickle.loads(cloudpickle.dumps(collate_as(Outer)))
    assert collate([((1,),)]).inner.size.tolist() == [1]


def test_generic_classes_and_aliases():
    assert collate_as(Wrapper[Padded])([([1],), ([],)]).one.tolist() == [[1], [-1]]
    assert one_field(TypeAliasType("Alias", Padded), [[1], []]).tolist() == [[1], [-1]]
    assert one_field(NewType("Image", Tensor), [1]).tolist() == [1]
    assert one_field(Annotated[Tensor, "batch width"], [1]).tolist() == [1]


def test_the_batchs_initialiser_runs():
    @dataclass
    class Batch:
        limit: ClassVar[int] = 3
        tokens: Padded
        scale: InitVar[Tensor]
        mask: Tensor = field(init=False)

        def __post_init__(self, scale):
            self.mask = (self.tokens >= 0) * scale[:, None]

    assert collate_as(Batch)([([5], 2), ([5, 6], 3)]).mask.tolist() == [[2, 0], [3, 3]]


class TestOptionalFields:
    @dataclass
    class Batch:
        size: Tensor
        mask: Padded | None
        tags: list[str] = field(default_factory=list)

    @pytest.mark.parametrize("sample", [{"size": 1}, {"size": 1, "mask": None}, (1,), (1, None)])
    def test_absent(self, sample):
        batch = collate_as(self.Batch)([sample, sample])
        assert (batch.mask, batch.tags) == (None, [])

    def test_present(self):
        batch = collate_as(self.Batch)([(1, [1], "a"), (1, [], "b")])
        assert (batch.mask.tolist(), batch.tags) == ([[1], [-1]], ["a", "b"])

    @pytest.mark.parametrize("other", [{"size": 1}, {"size": 1, "mask": None}])
    @pytest.mark.parametrize("order", [1, -1])
    def test_present_in_some(self, other, order):
        with pytest.raises((KeyError, TypeError), match=r"mask.*in every sample or in none"):
            collate_as(self.Batch)([{"size": 1, "mask": [1]}, other][::order])

    def test_keys_that_are_not_required(self):
        class Total(TypedDict):
            size: Tensor
            mask: NotRequired[Padded]

        class Partial(TypedDict, total=False):
            size: Required[Tensor]
            mask: Annotated[Tensor | None, Pad(-1)]

        for declared in (Total, Partial):
            assert list(collate_as(declared)([{"size": 1}])) == ["size"]
            assert collate_as(declared)([(1, [1]), (1, [])])["mask"].tolist() == [[1], [-1]]
            with pytest.raises(KeyError, match="'size'"):
                collate_as(declared)([{"mask": [1]}])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.5, 1.5], torch.tensor([0.5, 1.5], dtype=torch.float64)),
        ([[1, 2], [3, 4]], torch.tensor([[1, 2], [3, 4]])),
        ([np.ones(1, "f4"), torch.ones(1)], torch.ones(2, 1)),
        ([torch.ones(1), np.ones(1, "f4")], torch.ones(2, 1)),
    ],
)
def test_a_tensor_field_is_stacked(values, expected):
    assert_same(one_field(Tensor, values), expected)


@pytest.mark.parametrize(
    ("declared", "values"),
    [
        (list[Tensor], [torch.ones(1), torch.ones(2)]),
        (list[Path | None], [Path("a"), None]),
        (list[float], [1, 0.5]),
        (list[Literal["a"]], ["a"]),
        (list[AsTypedDict], [{}]),
        (list[Any], [None, 1]),
        (list, [None, 1]),
        (Sequence[list[int]], [[1], [1, 2]]),
    ],
)
def test_a_list_field_is_gathered(declared, values):
    assert_same(one_field(declared, values), values)


class TestPad:
    def test_every_dimension_is_padded(self):
        batch = one_field(Padded, [torch.ones(1, 2), np.ones((2, 1), "f4")[::-1]])
        assert_same(batch, torch.tensor([[[1.0, 1], [-1, -1]], [[1, -1], [1, -1]]]))

    def test_an_empty_list_does_not_change_the_dtype(self):
        assert_same(one_field(Padded, [[], [7]]), torch.tensor([[-1], [7]]))

    def test_dtypes_are_promoted(self):
        assert one_field(Padded, [[1], [0.5, 2]]).tolist() == [[1, -1], [0.5, 2]]

    def test_in_a_worker_it_fills_reserved_memory(self):
        with as_worker() as handed_out:
            batch = one_field(Padded, [[1], [2, 3]])
        assert batch.tolist() == [[1, -1], [2, 3]]
        assert batch.data_ptr() == handed_out[0].data_ptr()

    @pytest.mark.parametrize(
        ("value", "dtype"),
        [(-100, torch.uint8), (0.5, torch.int64), (float("nan"), torch.int64), (2, torch.bool)],
    )
    def test_a_value_that_would_change_is_refused(self, value, dtype):
        with pytest.raises(TypeError, match="does not fit"):
            one_field(Annotated[Tensor, Pad(value)], [torch.ones(1, dtype=dtype)])

    def test_it_takes_a_number(self):
        with pytest.raises(TypeError, match="number"):
            Pad("<pad>")


def test_jagged():
    rows = [torch.rand(3, 2), torch.rand(0, 2), torch.rand(1, 2)]
    batch = one_field(Ragged, rows)
    assert batch.layout is torch.jagged
    assert_same(list(batch.unbind()), rows)
    assert_same(one_field(Ragged, [[], [1, 2]]).values(), torch.tensor([1, 2]))


@pytest.mark.parametrize(
    ("declared", "good", "bad", "kind", "message"),
    [
        (AsDataclass, {"size": 1, "name": "a"}, {"size": 1}, KeyError, "lacks the field 'name'"),
        (AsDataclass, (1, "a"), (1, 2), TypeError, "field 'name' of AsDataclass"),
        (AsDataclass, (1, "a"), ("b", "a"), TypeError, "field 'size' of AsDataclass"),
        (AsDataclass, (1, "a"), (None, "a"), RuntimeError, "field 'size' of AsDataclass"),
        (AsDataclass, ([1], "a"), ([1, 2], "a"), RuntimeError, "field 'size' of AsDataclass"),
        (AsDataclass, (1, "a"), (1, "a", 2), RuntimeError, "has 2 fields (size, name)"),
        (AsDataclass, (1, "a"), (1,), RuntimeError, "has length 1"),
        (AsDataclass, (1, "a"), None, TypeError, "is None"),
        (AsDataclass, (1, "a"), {}, TypeError, "has type dict"),
        (AsDataclass, AsDataclass(1, "a"), AsDataclass(1, 2), TypeError, "sample.name has type"),
        (tuple[Padded], ([1],), ([[1]],), RuntimeError, "Pad cannot add dimensions"),
        (tuple[Ragged], ([[1]],), ([[1, 2]],), RuntimeError, "only the first dimension"),
        (tuple[Ragged], ([1],), (1,), RuntimeError, "sample[0] is a scalar"),
        (dict[str, Tensor], {}, {"a": 1}, KeyError, "lacks the field 'a'"),
        (Mapping[str, Tensor], {}, {1: 1}, TypeError, "keys are strings"),
    ],
)
def test_a_sample_that_does_not_fit(declared, good, bad, kind, message):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        collate_as(declared)([good, bad])
    name_samples(caught.value, [good, bad], [5, 5])
    assert "dataset index 5" in str(caught.value)


def test_a_tuple_does_not_rely_on_the_order_of_keys():
    with pytest.raises(TypeError, match="no names to match"):
        collate_as(tuple[Tensor, Tensor])([{"a": 1, "b": 2}])


def test_no_samples():
    with pytest.raises(ValueError, match="at least one sample"):
        collate_as(AsDataclass)([])


@dataclass
class Unresolved:
    image: Picture  # noqa: F821  (the point of the class)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (Wrapper[int], "Wrapper[int].one: int cannot hold a batch"),
        (Wrapper, "Wrapper.one: ~T cannot hold a batch"),
        (tuple[Tensor, str], "[1]: str cannot hold a batch"),
        (tuple[Tensor | list[int]], "cannot hold a batch"),
        (tuple[Annotated[Tensor, Jagged]], "must be called"),
        (tuple[Annotated[list[int], Pad(0)]], "goes on a Tensor"),
        (tuple[Annotated[Tensor, Pad(0), Jagged()]], "one Pad or Jagged"),
        (tuple, "tuple cannot hold a batch"),
        (Renamed, "Renamed.a: the field has no annotation"),
        (Recursive, "Recursive.child: Recursive contains itself"),
        (Unresolved, "'Picture' is not defined"),
        (AsDataclass(1, 2), "pass the class"),
    ],
)
def test_a_declaration_that_cannot_be_built(declared, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        collate_as(declared)
