import collections
import contextlib
import enum
import functools
import types
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
import pytest
import torch
import torch.utils.data as stock
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from tests.data.compare import as_worker, assert_same
from typedmp import Jagged, Pad, collate_as, default_collate, default_convert
from typedmp._data import stack_tensors
from typedmp._torch.collate import replace_stock_tensor_collate, uses_stock_tensor_collate

Colour = enum.IntEnum("Colour", "RED GREEN")
NUMPY_DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4", "f8", "c8"]
TORCH_DTYPES = [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float32, torch.cfloat]


class Point(NamedTuple):
    x: object
    y: object


class Tagged(torch.Tensor):
    pass


class Row(list):
    pass


def numbers(seed, shape):
    return np.asarray(np.random.default_rng(seed).integers(100, size=shape))


def array(dtype, shape, transposed, seed):
    values = numbers(seed, shape).astype(dtype)
    return values.T if transposed else values


def tensor(dtype, shape, transposed, seed):
    return torch.as_tensor(array("i8", shape, transposed, seed)).to(dtype)


def partials(function, *arguments):
    return st.builds(functools.partial, st.just(function), *arguments)


# Each strategy draws a function from a seed to a sample, so that a batch shares one structure.
shapes = st.lists(st.integers(0, 3), max_size=4).map(tuple)
leaves = st.one_of(
    partials(array, st.sampled_from(NUMPY_DTYPES), shapes, st.booleans()),
    partials(tensor, st.sampled_from(TORCH_DTYPES), shapes, st.booleans()),
    st.sampled_from([int, float, bool, str, bytes, np.float32, np.float64, np.int16, np.bool_]),
)
CONTAINERS = [
    tuple,
    list,
    Row,
    collections.deque,
    lambda items: Point(items[0], items[-1]),
    lambda items: dict(enumerate(items)),
    lambda items: collections.OrderedDict(zip("cba", items, strict=False)),
    lambda items: collections.UserDict(enumerate(items)),
    lambda items: types.MappingProxyType(dict(enumerate(items))),
]


def containing(wrap, parts):
    return lambda seed: wrap([part(seed) for part in parts])


makers = st.recursive(
    leaves,
    lambda parts: st.builds(
        containing, st.sampled_from(CONTAINERS), st.lists(parts, min_size=1, max_size=3)
    ),
    max_leaves=6,
)
places = pytest.mark.parametrize("place", [contextlib.nullcontext, as_worker])


@places
@settings(max_examples=200)
@given(makers, st.integers(1, 4))
def test_batches_are_torchs(place, make, size):
    samples = [make(seed) for seed in range(size)]
    with place():
        assert_same(default_collate(samples), stock.default_collate(samples))


@given(makers)
def test_conversions_are_torchs(make):
    assert_same(default_convert(make(1)), stock.default_convert(make(1)))


def channels_last():
    return torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)


UNUSUAL = {
    "int then float": [1, 2.5],
    "float then int": [2.5, 1],
    "bool then int": [True, 2],
    "int then bool": [2, True],
    "int then NumPy": [1, np.int8(2)],
    "int then tensor": [1, torch.tensor(2.5)],
    "enum": list(Colour),
    "extremes": [2**63 - 1, -(2**63)],
    "nan": [float("nan"), float("inf")],
    "mixed scalars": [np.float32(1), np.float64(2)],
    "wider tensor": [torch.ones(2), torch.ones(2, dtype=torch.float64)],
    "narrower tensor": [torch.ones(2), torch.ones(2, dtype=torch.int64)],
    "wider integers": [torch.ones(2, dtype=torch.int8), torch.ones(2, dtype=torch.int64)],
    "mixed arrays": [np.ones(2, "f4"), np.ones(2, "f8")],
    "mixed 0-d arrays": [np.array(1.5, "f4"), np.array(2)],
    "array then tensor": [np.ones(2), torch.ones(2)],
    "array then list": [np.ones(2), [0.1, 0.2]],
    "masked arrays": [np.ma.masked_array([1, 2], [0, 0])] * 2,
    "channels last": [channels_last(), channels_last()],
    "channels-last arrays": [channels_last().numpy(), channels_last().numpy()],
    "subclass": [torch.ones(2).as_subclass(Tagged)] * 2,
    "later subclass": [torch.ones(2), torch.ones(2).as_subclass(Tagged)],
    "ranges": [range(2), range(1, 3)],
    "empty containers": [((), {}, [])] * 2,
    "default dicts": [collections.defaultdict(int, a=1), collections.defaultdict(int)],
    "counters": [collections.Counter("ab"), collections.Counter("a")],
    "tuple as the batch": torch.ones(3, 2).unbind(),
}


@places
@pytest.mark.parametrize("samples", UNUSUAL.values(), ids=UNUSUAL)
def test_unusual_batches_are_torchs(place, samples):
    with place():
        assert_same(default_collate(samples), stock.default_collate(samples))


REFUSED = {
    "None": [None],
    "later None": [torch.ones(1), None],
    "None among ints": [1, None],
    "None among floats": [1.5, None],
    "None among arrays": [np.ones(1), None],
    "None among dicts": [{"a": 1}, None],
    "None among tuples": [(1,), None],
    "too large": [2**70],
    "strings in an array": [np.array(["a"])],
    "dates": [np.zeros(2, "M8[D]")],
    "sparse": [torch.ones(2).to_sparse()],
    "lengths with the right total": [np.ones(3), np.ones(2), np.ones(4)],
    "shapes that would broadcast": [np.ones((2, 3)), np.ones((2, 1))],
    "one size in two shapes": [np.ones((1, 3)), np.ones(3)],
    "0-d then 1-d": [np.ones(()), np.ones(1)],
    "1-d then 0-d": [np.ones(1), np.ones(())],
    "short named tuple": [Point(1, 2), (1,)],
    "nothing": [],
}


@pytest.mark.parametrize("samples", REFUSED.values(), ids=REFUSED)
def test_errors_are_of_torchs_types(samples):
    with pytest.raises(Exception) as theirs:  # noqa: PT011  (its type is what is compared)
        stock.default_collate(samples)
    with pytest.raises(theirs.type):
        default_collate(samples)


@places
def test_gradients_flow_through_a_batch(place):
    leaf = torch.ones(2, requires_grad=True)
    with place():
        default_collate([torch.ones(2), leaf]).sum().backward()
    assert leaf.grad.tolist() == [1, 1]


@places
def test_conjugate_views_are_resolved(place):
    with place():
        assert default_collate([torch.tensor([1j]).conj()] * 2).tolist() == [[-1j], [-1j]]


def test_a_worker_does_not_wrap_integers_around_as_torchs_does():
    with as_worker():
        batch = default_collate([torch.tensor(1, dtype=torch.uint8), torch.tensor(300)])
    assert batch.tolist() == [1, 300]


def test_flipped_and_read_only_arrays():
    flipped, frozen = np.arange(3)[::-1], np.broadcast_to(np.int64(7), 3)
    assert default_collate([flipped, frozen]).tolist() == [[2, 1, 0], [7, 7, 7]]


def packed_field():
    return np.array([(0, n) for n in range(3)], "i1,f4")["f1"]


ODD_LAYOUTS = {
    "flipped": np.arange(6.0).reshape(2, 3)[:, ::-1],
    "flipped video": np.arange(16, dtype="u1").reshape(2, 2, 2, 2)[..., ::-1],
    "big-endian": np.arange(3, dtype=">i2"),
    "big-endian 0-d": np.array(2.5, dtype=">f8"),
    "both": np.arange(3, dtype=">f4")[::-1],
    "packed field": packed_field(),
}


@places
@pytest.mark.parametrize("odd", ODD_LAYOUTS.values(), ids=ODD_LAYOUTS)
def test_arrays_convert_in_any_layout(place, odd):
    plain = np.array(odd.tolist(), odd.dtype.name)
    expected = stock.default_collate([plain, plain])
    assert_same(default_convert({"a": odd}), {"a": expected[0]})
    with place():
        for pair in ([odd, odd], [plain, odd], [odd, plain], [odd, expected[0]]):
            assert_same(default_collate(pair), expected)
            for hint in (torch.Tensor, Annotated[torch.Tensor, Pad()]):
                assert_same(collate_as(tuple[hint])([[each] for each in pair])[0], expected)
    if odd.ndim:
        [jagged] = collate_as(tuple[Annotated[torch.Tensor, Jagged()]])([[odd]])
        assert_same(jagged.values(), expected[0])


@pytest.mark.parametrize(
    "bad", [np.array(["a"]), np.array([None]), np.zeros(1, "M8[D]"), np.zeros(1, "i1,i1")], ids=repr
)
@pytest.mark.parametrize(
    "collate_fn", [default_collate, collate_as(dict[str, dict[str, torch.Tensor]])]
)
def test_the_field_whose_array_cannot_become_a_tensor_is_named(collate_fn, bad):
    for position, values in enumerate([(bad, bad), (np.ones(1), bad)]):
        message = rf"^sample\['meta'\]\['when'\] has type ndarray with dtype .* position {position}"
        with pytest.raises(TypeError, match=message):
            collate_fn([{"meta": {"when": value}} for value in values])


def test_conversion_names_the_field_too():
    message = r"^sample\['a'\]\[1\]\.y has type ndarray with dtype datetime64\[D\]: no tensor"
    with pytest.raises(TypeError, match=message):
        default_convert({"a": [0, Point(1, np.zeros(1, "M8[D]"))]})


def test_the_first_sample_is_left_alone():
    class Record(collections.abc.MutableMapping):
        def __init__(self, **fields):
            self.fields = fields

        __getitem__ = lambda self, key: self.fields[key]  # noqa: E731
        __setitem__ = lambda self, key, value: self.fields.update({key: value})  # noqa: E731
        __iter__ = lambda self: iter(self.fields)  # noqa: E731
        __len__ = lambda self: len(self.fields)  # noqa: E731
        __delitem__ = None

    samples = [Record(a=1), Record(a=2)]
    assert default_collate(samples)["a"].tolist() == [1, 2]
    assert samples[0].fields == {"a": 1}


@pytest.mark.parametrize("sample", [torch.ones(3, 2).T, np.ones((3, 2)).T])
def test_a_worker_stacks_into_reserved_memory(sample):
    with as_worker() as handed_out:
        batch = default_collate([sample] * 4)
    assert [batch.data_ptr()] == [memory.data_ptr() for memory in handed_out]


def test_the_default_device_is_honoured():
    with torch.device("meta"):
        batch = default_collate([(1, 0.5, True, np.int8(1), np.ones(2))])
    assert {part.device.type for part in batch} == {"meta"}


def test_attributes_of_containers_survive():
    row = Row([1])
    row.source = "a"
    assert default_collate([row, row]).source == "a"


class TestTheMap:
    def test_an_added_entry(self, monkeypatch):
        def gather(batch, *, collate_fn_map):
            return collate([len(item) for item in batch], collate_fn_map=collate_fn_map)

        monkeypatch.setitem(default_collate_fn_map, (set, frozenset), gather)
        assert default_collate([{"a": {1}}, {"a": {1, 2}}])["a"].tolist() == [1, 2]

    @pytest.mark.parametrize("kind", [int, float, str, np.ndarray, torch.Tensor, tuple, dict])
    def test_a_replaced_entry(self, monkeypatch, kind):
        monkeypatch.setitem(default_collate_fn_map, kind, lambda batch, collate_fn_map: "mine")
        samples = [[1, True, 0.5, "a", np.ones(1), torch.ones(1), (1,), {"a": 1}]]
        assert_same(default_collate(samples), stock.default_collate(samples))
        assert "mine" in [part for part in default_collate(samples) if isinstance(part, str)]

    def test_torchs_collate_can_stack_into_reserved_memory(self, monkeypatch):
        monkeypatch.setitem(
            default_collate_fn_map, torch.Tensor, default_collate_fn_map[torch.Tensor]
        )
        replace_stock_tensor_collate(stack_tensors)
        assert uses_stock_tensor_collate()
        with as_worker() as handed_out:
            assert stock.default_collate([np.ones(2)]).data_ptr() == handed_out[0].data_ptr()

    def test_a_users_function_is_not_replaced(self, monkeypatch):
        monkeypatch.setitem(default_collate_fn_map, torch.Tensor, print)
        replace_stock_tensor_collate(stack_tensors)
        assert default_collate_fn_map[torch.Tensor] is print
        assert not uses_stock_tensor_collate()


class TestDataclasses:
    @pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}, {"kw_only": True}])
    def test_fields_are_batched(self, options):
        @dataclass(**options)
        class Sample:
            size: int
            name: str
            mask: None = None

        batch = default_collate([Sample(size=1, name="a"), Sample(size=2, name="b")])
        assert type(batch) is Sample
        assert (batch.size.tolist(), batch.name, batch.mask) == ([1, 2], ["a", "b"], None)

    def test_initialisers_do_not_run_again(self):
        @dataclass
        class Sample:
            size: int
            double: int = field(init=False)
            unset: int = field(init=False)

            def __post_init__(self):
                self.size += 1
                self.double = 2 * self.size

            @functools.cached_property
            def half(self):
                return self.size / 2

        samples = [Sample(1), Sample(3)]
        assert samples[0].half == 1
        batch = default_collate(samples)
        assert (batch.size.tolist(), batch.double.tolist()) == ([2, 4], [4, 8])
        assert batch.half.tolist() == [1, 2]
        assert not hasattr(batch, "unset")

    def test_a_subclasss_fields_are_not_dropped(self):
        @dataclass
        class Sample:
            size: int

        @dataclass
        class Weighted(Sample):
            weight: float

        with pytest.raises(TypeError, match="'weight'"):
            default_collate([Sample(1), Weighted(1, 0.5)])
