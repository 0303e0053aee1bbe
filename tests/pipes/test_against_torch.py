"""The operators that torch has give torch's results."""

import operator

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data.datapipes import iter as torch_iter
from torch.utils.data.datapipes import map as torch_map

from tests.effort import examples
from typedmp import pipes


def odd(x):
    return x % 2 == 1


def third(x):
    return x % 3


def third_or_none(x):
    return x % 3 if x % 3 < 2 else None


def row(x):
    return x, x + 1, x + 2


def record(x):
    return {"a": x, "b": -x}


CHAINS = {
    "map": lambda p, q: p.map(third),
    "map a column": lambda p, q: p.map(row).map(third, input_col=1),
    "map columns": lambda p, q: p.map(row).map(operator.sub, input_col=(2, 0)),
    "append a column": lambda p, q: p.map(row).map(third, 0, -1),
    "map a key": lambda p, q: p.map(record).map(third, "a", "c"),
    "filter": lambda p, q: p.filter(odd),
    "filter a column": lambda p, q: p.map(row).filter(odd, input_col=1),
    "batch": lambda p, q: p.batch(3),
    "drop_last": lambda p, q: p.batch(3, drop_last=True),
    "unbatch": lambda p, q: p.batch(2).batch(3).unbatch(),
    "unbatch all": lambda p, q: p.batch(2).batch(3).unbatch(-1),
    "collate": lambda p, q: p.batch(4).collate().map(torch.Tensor.tolist),
    "concat": lambda p, q: p.concat(q),
    "zip": lambda p, q: p.zip(q),
    "mux": lambda p, q: p.mux(q),
    "groupby": lambda p, q: p.groupby(third),
    "groupby in a small buffer": lambda p, q: p.groupby(third, buffer_size=4),
    "groupby with keys": lambda p, q: p.groupby(third, keep_key=True, group_size=2),
    "groupby that drops": lambda p, q: p.groupby(
        third, buffer_size=4, group_size=4, guaranteed_group_size=3, drop_remaining=True
    ),
    "fork": lambda p, q: zipped(p),
    "sharding_filter": lambda p, q: p.sharding_filter(),
    "shuffle": lambda p, q: p.shuffle(buffer_size=7),
    "shuffle all": lambda p, q: p.map(third).shuffle(),
}
MAP_CHAINS = {
    "map": lambda p, q: p.map(third),
    "batch": lambda p, q: p.batch(3),
    "drop_last": lambda p, q: p.batch(3, drop_last=True),
    "concat": lambda p, q: p.concat(q),
    "zip": lambda p, q: p.zip(q),
}
data = st.lists(st.integers(0, 50), max_size=60)


def zipped(pipe):
    left, right = pipe.fork(2)
    return left.zip(right)


def outcome(pipe):
    torch.manual_seed(3)
    items = [item for item in pipe]  # noqa: C416  # `list` would ask for the length
    try:
        return items, len(pipe)
    except TypeError:
        return items, None


@examples(40)
@given(data, data)
def test_iterable_pipes(first, second):
    for name, chain in CHAINS.items():
        ours = chain(pipes.IterableWrapper(first), pipes.IterableWrapper(second))
        theirs = chain(torch_iter.IterableWrapper(first), torch_iter.IterableWrapper(second))
        assert outcome(ours) == outcome(theirs), name


@given(data, data)
def test_map_style_pipes(first, second):
    for name, chain in MAP_CHAINS.items():
        ours = chain(pipes.SequenceWrapper(first), pipes.SequenceWrapper(second))
        theirs = chain(torch_map.SequenceWrapper(first), torch_map.SequenceWrapper(second))
        assert list(ours) == [theirs[index] for index in range(len(theirs))], name
        with pytest.raises(IndexError):
            ours[len(ours)]


@given(data, st.integers(1, 70), st.integers(0, 2**40))
def test_a_seed_gives_torchs_order(items, size, seed):
    theirs = torch_iter.IterableWrapper(items).shuffle(buffer_size=size).set_seed(seed)
    assert list(pipes.IterableWrapper(items).shuffle(buffer_size=size, seed=seed)) == list(theirs)
    theirs = torch_map.SequenceWrapper(items).shuffle().set_seed(seed)
    assert list(pipes.SequenceWrapper(items).shuffle(seed=seed)) == list(theirs)


@given(data)
def test_demux(items):
    ours = pipes.IterableWrapper(items).demux(2, third_or_none, drop_none=True)
    theirs = torch_iter.IterableWrapper(items).demux(2, third_or_none, drop_none=True)
    assert [list(branch) for branch in ours] == [list(branch) for branch in theirs]


@pytest.mark.parametrize("mode", ["r", "b"])
def test_files(tmp_path, mode):
    for name in ("b.txt", "a.txt", "c.bin"):
        (tmp_path / name).write_text(name * 3)
    ours, theirs = (
        module.FileOpener(module.FileLister(str(tmp_path), "*.txt"), mode).read_from_stream(4)
        for module in (pipes, torch_iter)
    )
    assert list(ours) == list(theirs) != []
