"""Random chains: every item comes once, and every state resumes exactly."""

import contextlib
import functools
import random
from collections import Counter

import pytest
import torch
from hypothesis import example, given, reject
from hypothesis import strategies as st

import typedmp
from tests.effort import examples
from tests.pipes.support import (
    Doubled,
    Pairs,
    Stateful,
    Unreplicable,
    all_shards,
    items_of,
    numbers,
    read_shards,
)
from typedmp._engine import PipeEpoch
from typedmp._random import borrowed_globals, mix, reseed
from typedmp.pipes import IterableWrapper, IterDataPipe, SampleMultiplexer, SequenceWrapper

pytestmark = pytest.mark.filterwarnings("ignore::typedmp.LoaderWarning")


def fold(values):
    return functools.reduce(lambda total, value: (total * 31 + value) % 10_007, values, 1)


def forked(pipe):
    left, right = pipe.fork(2)
    return left.map(abs).zip(right).map(fold)


def demuxed(pipe):
    even, odd = pipe.demux(2, lambda x: x % 2)
    return even.concat(odd)


def unzipped(pipe):
    left, right = pipe.map(lambda x: (x, x + 1)).unzip(2)
    return left.batch(2).map(fold).mux(right.prefetch(2))


def joined(pipe):
    left, right = pipe.enumerate().fork(2)
    backwards = right.batch(5).flatmap(reversed)
    return left.zip_with_iter(backwards, lambda x: x[0], merge_fn=lambda a, b: fold([*a, *b]))


def packed(pipe, **options):
    rows = pipe.map(lambda x: [x] * (x % 7)).pack(5, **options)
    return rows.map(lambda row: fold(torch.cat(row).tolist()))


def running_total(items):
    total = 0
    for item in items:
        total += item
        yield total


SOURCES = {
    "range": numbers,
    "list": lambda n: IterableWrapper(list(range(n))),
    "iterator": lambda n: IterableWrapper(iter(range(n))),
    "stateful": lambda n: IterableWrapper(Stateful(n)),
    "indexed": lambda n: SequenceWrapper(range(n)).to_iter_datapipe(),
}
BY_ITEM = {
    "map": lambda p: p.map(lambda x: x + 1),
    "filter": lambda p: p.filter(lambda x: x % 3),
    "flatmap": lambda p: p.flatmap(lambda x: (x + 100 * n for n in range(x % 3))),
    "rebatch": lambda p: p.batch(3).unbatch(),
    "map_batches": lambda p: p.map_batches(sorted, 4),
    "threads": lambda p: p.threadpool_map(abs, scheduled_tasks=3, max_workers=2),
    "prefetch": lambda p: p.prefetch(3),
    "cache": lambda p: p.in_memory_cache(),
    "concat": lambda p: p.concat(numbers(5)),
    "cycle": lambda p: p.cycle(2),
    "groupby": lambda p: p.groupby(lambda x: x % 5, buffer_size=7).unbatch(),
    "demux": demuxed,
    "subclass": Doubled,
    "repeat": lambda p: p.repeat(2),
    "mux_longest": lambda p: p.mux_longest(numbers(9)),
    "turns": lambda p: functools.reduce(IterDataPipe.concat, p.round_robin_demux(3)),
    "zip_with_map": lambda p: p.zip_with_map(SequenceWrapper(range(3)), lambda x: x % 3).map(fold),
    "token buckets": lambda p: p.max_token_bucketize(9, lambda x: x % 4, buffer_size=3).unbatch(),
    "unreplicable": Unreplicable,
}
BY_POSITION = {
    "batch": lambda p: p.batch(3).map(fold),
    "drop_last": lambda p: p.batch(2, drop_last=True).map(fold),
    "header": lambda p: p.header(23),
    "enumerate": lambda p: p.enumerate(1).map(fold),
    "zip": lambda p: p.zip(numbers(50).filter(lambda x: x % 4)).map(fold),
    "mux": lambda p: p.mux(numbers(17)),
    "groups": lambda p: p.groupby(lambda x: x % 4, group_size=3).map(fold),
    "fork": forked,
    "unzip": unzipped,
    "join": joined,
    "zip_longest": lambda p: p.zip_longest(numbers(17), fill_value=0).map(fold),
    "one turn": lambda p: p.round_robin_demux(3)[1],
    "add_index": lambda p: p.map(lambda x: {"x": x}).add_index().map(lambda d: fold(d.values())),
    "pack": lambda p: packed(p),
    "pack whole": lambda p: packed(p, whole_documents=True, buffer_rows=3),
    "own buffer": lambda p: Pairs(p).map(fold),
    "apply": lambda p: p.apply(running_total),
}
SHUFFLING = {
    "shuffle": lambda p: p.shuffle(buffer_size=5),
    "shuffle all": lambda p: p.shuffle(buffer_size=1000),
    "bucketbatch": lambda p: p.bucketbatch(2, False, 3, 2, sorted, False).unbatch(),
    "in_batch_shuffle": lambda p: p.batch(4).in_batch_shuffle().unbatch(),
    "mix": lambda p: SampleMultiplexer({p: 2, numbers(7): 1}),
}
MARKERS = {
    "sharding_filter": lambda p: p.sharding_filter(),
    "dispatch": lambda p: p.sharding_round_robin_dispatch(),
}
DRAWING = {
    "noise": lambda p: p.map(lambda x: x + random.randrange(9)),
    "rng": lambda p: p.map(lambda x: x + int(typedmp.rng().integers(9))),
    "coin": lambda p: p.filter(lambda _: random.random() < 0.8),
    "lazy noise": lambda p: p.flatmap(lambda x: (x + random.randrange(9) for _ in range(2))),
}
STEPS = BY_ITEM | BY_POSITION | SHUFFLING | MARKERS | DRAWING

sources = st.tuples(st.sampled_from(list(SOURCES)), st.sampled_from([0, 1, 2, 7, 40, 90]))


def steps(*tables, most=4):
    return st.lists(st.sampled_from([name for table in tables for name in table]), max_size=most)


def build(source, names):
    kind, count = source
    return functools.reduce(lambda pipe, name: STEPS[name](pipe), names, SOURCES[kind](count))


@contextlib.contextmanager
def unless_a_mix_is_starved():
    """A source of one or two items may leave a shard without any, which a mix refuses."""
    try:
        yield
    except ValueError as error:
        if "cannot keep its weights" not in str(error):
            raise
        reject()


@examples(75)
@example(("range", 40), [], ["shuffle", "sharding_filter", "subclass"], 3, 1)
@given(
    sources,
    # Each shard packs rows of its own.
    steps(BY_ITEM, [name for name in BY_POSITION if not name.startswith("pack")]),
    steps(BY_ITEM, SHUFFLING, MARKERS),
    st.integers(1, 4),
    st.integers(1, 2),
)
@unless_a_mix_is_starved()
def test_the_shards_together_give_what_plain_iteration_does(source, head, rest, shards, ranks):
    pipe = build(source, head + rest)
    parts = all_shards(pipe, shards, ranks)
    assert Counter(item for part in parts for item in part) == Counter(pipe)


@examples(75)
@given(sources, steps(STEPS, most=5), st.integers(1, 3), st.data())
@unless_a_mix_is_starved()
def test_a_state_resumes_exactly(source, names, shards, data):
    draws = any(name in DRAWING for name in names) or data.draw(st.booleans())
    run = PipeEpoch(7, shards, reseed=(lambda *place: reseed(mix(*place))) if draws else None)
    states = None
    with borrowed_globals():
        expected = [items_of(shard) for shard in read_shards(build(source, names), run)]
        for _ in range(3):
            found = read_shards(build(source, names), run, states)
            assert [items_of(shard) for shard in found] == expected
            cuts = [data.draw(st.integers(0, len(shard) - 1)) for shard in found]
            states = [shard[cut][1] for shard, cut in zip(found, cuts, strict=True)]
            expected = [shard[cut + 1 :] for shard, cut in zip(expected, cuts, strict=True)]


def test_forks_within_forks_resume_without_a_seed():
    pipe, run = build(("range", 7), ["unzip", "join"]), PipeEpoch(7)
    [found] = read_shards(pipe, run)
    for cut, (_, state) in enumerate(found):
        assert items_of(*read_shards(pipe, run, [state])) == items_of(found)[cut + 1 :]


@examples(13)
@given(sources, steps(BY_ITEM, SHUFFLING, MARKERS), st.integers(0, 3), st.data())
@unless_a_mix_is_starved()
def test_a_real_loader_gives_each_item_once_and_resumes(source, names, workers, data):
    pipe = build(source, names)

    def loader(count):
        return typedmp.DataLoader(pipe, 3, num_workers=count, collate_fn=list, seed=5)

    with loader(workers) as first:
        batches, states = [], [first.state_dict()]
        for batch in first:
            batches.append(batch)
            states.append(first.state_dict())
    assert Counter(item for batch in batches for item in batch) == Counter(pipe)
    cut = data.draw(st.integers(min(1, len(batches)), len(batches)))
    with loader(data.draw(st.integers(0, 2))) as second:
        second.load_state_dict(states[cut])
        assert list(second) == batches[cut:]


@given(sources, steps(BY_ITEM, BY_POSITION, SHUFFLING, MARKERS))
def test_a_length_is_true_or_refused(source, names):
    pipe = build(source, names)
    try:
        length = len(pipe)
    except TypeError:
        return
    assert sum(1 for _ in pipe) == length


@examples(75)
@given(
    sources,
    steps(BY_ITEM, BY_POSITION, SHUFFLING, MARKERS),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from([None, True]),
)
@unless_a_mix_is_starved()
def test_shard_lengths_are_true_or_refused(source, names, shards, ranks, shuffle):
    pipe, epoch = build(source, names), PipeEpoch(3, shards, ranks - 1, ranks, shuffle)
    try:
        lengths = pipe.__typedmp_stream__().shard_lengths(epoch)
    except TypeError:
        return
    assert lengths == [len(items_of(shard)) for shard in read_shards(pipe, epoch)]


def fragile(x):
    if x % 5 == 2:
        raise ValueError(x)
    return x


@examples(60)
@given(
    st.sampled_from([3, 40, 90]), steps(BY_ITEM, SHUFFLING, MARKERS), st.integers(1, 3), st.data()
)
@unless_a_mix_is_starved()
def test_skipped_items_cost_no_others_and_a_state_resumes_past_them(count, names, shards, data):
    def after(head):
        return functools.reduce(lambda pipe, name: STEPS[name](pipe), names, head)

    pipe, epoch = after(numbers(count).map(fragile)), PipeEpoch(7, shards, skips_errors=True)
    found = read_shards(pipe, epoch)
    good = after(numbers(count).filter(lambda x: x % 5 != 2))
    assert Counter(item for shard in found for item in items_of(shard)) == Counter(good)
    cuts = [data.draw(st.integers(0, len(shard) - 1)) for shard in found]
    states = [shard[cut][1] for shard, cut in zip(found, cuts, strict=True)]
    rest = [items_of(shard)[cut + 1 :] for shard, cut in zip(found, cuts, strict=True)]
    assert [items_of(shard) for shard in read_shards(pipe, epoch, states)] == rest


def test_zipping_a_branch_that_is_dispatched_again_is_refused():
    first, second = IterableWrapper(range(9)).shuffle().sharding_round_robin_dispatch().fork(2)
    with pytest.raises(ValueError, match="dispatched a second time"):
        first.sharding_round_robin_dispatch().zip(second)
