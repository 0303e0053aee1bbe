"""With the same arguments and seed, we yield what torch yields and draw what torch draws."""

import collections
import itertools
import random
import sys
import typing

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import data
from torch.utils.data.datapipes.iter import IterableWrapper
from torch.utils.data.datapipes.map import SequenceWrapper

import typedmp
from tests.effort import examples
from tests.parity.compare import describe

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torch needs fork for closures")


class Pair(typing.NamedTuple):
    left: object
    right: object


DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
# On either side of each size at which the transport changes its route.
SHAPES = [(), (0,), (3,), (2, 3), (700,), (3, 160, 160)]


def tensors(dtype, shape, transposed):
    def make():
        tensor = (torch.rand(shape) * 9).to(dtype)
        return tensor.permute(*reversed(range(len(shape)))) if transposed and shape else tensor

    return make


leaves = st.one_of(
    st.builds(tensors, st.sampled_from(DTYPES), st.sampled_from(SHAPES), st.booleans()),
    st.builds(
        lambda dtype, shape: lambda: np.asarray(np.random.random(shape) * 9).astype(dtype),
        st.sampled_from([np.float32, np.float64, np.int16, np.bool_]),
        st.sampled_from(SHAPES[:-1]),
    ),
    st.sampled_from(
        [
            random.random,
            lambda: random.randrange(1000),
            lambda: random.random() < 0.5,
            lambda: str(random.random()),
            lambda: random.randbytes(3),
            lambda: np.float32(np.random.random()),
        ]
    ),
)


def containers(parts):
    shapes = [
        tuple,
        list,
        lambda values: Pair(values[0], values[-1]),
        lambda values: dict(zip("abc", values, strict=False)),
        lambda values: collections.OrderedDict(zip("cba", values, strict=False)),
    ]
    return st.builds(
        lambda shape, makers: lambda: shape([make() for make in makers]),
        st.sampled_from(shapes),
        st.lists(parts, min_size=1, max_size=3),
    )


def worker():
    info = data.get_worker_info()
    return (-1, 0, 0) if info is None else (info.id, info.num_workers, info.seed)


class Indexed(data.Dataset):
    def __init__(self, length, make):
        self.length, self.make = length, make

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return int(index), worker(), self.make()


class InBulk(Indexed):
    def __getitems__(self, indices):
        return [self[index] for index in reversed(indices)]


class Uneven(data.IterableDataset):
    """Each worker's share has another length."""

    def __init__(self, length, make):
        self.length, self.make = length, make

    def __iter__(self):
        for n in range(self.length // (worker()[0] + 2)):
            yield n, worker(), self.make()


class Eager(data.Sampler):
    """Draws as soon as it is asked for an iterator."""

    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return iter(torch.randperm(self.length).tolist())


class Lazy(Eager):
    """Draws for every index, so that the moment of each request matters."""

    def __iter__(self):
        return (int(torch.randint(self.length, ())) for _ in range(self.length))


def table(length):
    return data.TensorDataset(torch.rand(length, 2, 3), torch.arange(length))


MAPS = {
    "indexed": Indexed,
    "bulk": InBulk,
    "subset": lambda n, make: data.Subset(InBulk(n + 2, make), range(2, n + 2)),
    "table": lambda n, _: table(n),
    "table subset": lambda n, _: data.Subset(table(2 * n), torch.arange(n) * 2),
    "list": lambda n, make: [make() for _ in range(n)],
    "torch map pipe": lambda n, make: SequenceWrapper([make() for _ in range(n)]),
}
STREAMS = {
    "uneven": Uneven,
    "torch pipe": lambda n, _: IterableWrapper(range(n)).shuffle().sharding_filter(),
}
ORDERS = {
    "sequential": lambda n, g: {},
    "shuffle": lambda n, g: {"shuffle": True},
    "replacement": lambda n, g: {"sampler": data.RandomSampler(range(n), True, 40, g)},
    "weighted": lambda n, g: {"sampler": data.WeightedRandomSampler([1.0] * n, n, generator=g)},
    "eager": lambda n, g: {"sampler": Eager(n)},
    "lazy": lambda n, g: {"sampler": Lazy(n)},
    "batches": lambda n, g: {
        "batch_sampler": [list(range(n))[start::3] for start in range(min(n, 3))],
        "batch_size": 1,
        "drop_last": False,
    },
}


def run(loader_class, kind, order, length, make, own_generator, stop_after, options):
    torch.manual_seed(1), random.seed(2), np.random.seed(3)
    generator = torch.Generator().manual_seed(4) if own_generator else None
    dataset = {**MAPS, **STREAMS}[kind](length, make)
    ordering = ORDERS[order](length, generator) if kind in MAPS else {}
    loader = loader_class(dataset, generator=generator, **{**options, **ordering})
    seen = []
    for stop in (stop_after, None):
        for batch in itertools.islice(loader, stop):
            seen.append((describe(batch), torch.rand(()).item()))  # as dropout would draw
        seen.append(torch.get_rng_state().numpy().tobytes())
    own = generator.get_state().numpy().tobytes() if generator else None
    return seen, own, random.random(), np.random.random()


@st.composite
def arguments(draw, workers):
    options = {"num_workers": draw(workers), "batch_size": draw(st.sampled_from([None, 1, 2, 5]))}
    if options["batch_size"]:
        options["drop_last"] = draw(st.booleans())
    if options["num_workers"]:
        options["prefetch_factor"] = draw(st.sampled_from([None, 1, 3]))
        options["persistent_workers"] = draw(st.booleans())
        options["worker_init_fn"] = draw(st.sampled_from([None, lambda n: random.seed(n + 7)]))
        options["multiprocessing_context"] = "fork"
    options["collate_fn"] = draw(st.sampled_from([None, None, lambda samples: [samples]]))
    return options


def cases(workers):
    return st.tuples(
        st.sampled_from([*MAPS, *STREAMS]),
        st.sampled_from(list(ORDERS)),
        st.integers(1, 17),
        st.recursive(leaves, containers, max_leaves=4),
        st.booleans(),
        st.sampled_from([None, None, 0, 2]),
        arguments(workers),
    )


@examples(100)
@given(cases(st.just(0)))
def test_without_workers(case):
    assert run(typedmp.DataLoader, *case) == run(data.DataLoader, *case)


@pytest.mark.slow
@examples(15)
@given(cases(st.integers(1, 3)))
def test_with_workers(case):
    assert run(typedmp.DataLoader, *case) == run(data.DataLoader, *case)


def draws():
    return torch.rand(2), random.random(), np.random.random()


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_other_start_methods(method):
    options = {"num_workers": 2, "batch_size": 2, "persistent_workers": True}
    case = "indexed", "shuffle", 9, lambda: draws(), False, None
    ours = run(typedmp.DataLoader, *case, {**options, "multiprocessing_context": method})
    assert ours == run(data.DataLoader, *case, {**options, "multiprocessing_context": "fork"})


@pytest.mark.parametrize("dataset", [Indexed(23, int), Uneven(23, int)], ids=["map", "stream"])
def test_out_of_order_gives_the_same_samples(dataset):
    ours, theirs = (
        sorted(int(batch[0]) for batch in loader(dataset, num_workers=2, in_order=False))
        for loader in (typedmp.DataLoader, data.DataLoader)
    )
    assert ours == theirs


def test_none_of_torchs_machinery_runs(monkeypatch):
    monkeypatch.setattr(data.dataloader._BaseDataLoaderIter, "__init__", None)
    monkeypatch.setattr(data.dataloader._DatasetKind, "create_fetcher", None)
    monkeypatch.setattr(data._utils.worker, "_worker_loop", None)
    for workers in (0, 2):
        assert list(typedmp.DataLoader(range(4), None, num_workers=workers)) == [0, 1, 2, 3]
