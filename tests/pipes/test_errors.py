"""`retries=` and `skip_errors=` inside a pipe."""

import gzip
import io
import itertools
import random
from collections import Counter

import pytest

import typedmp
from tests.effort import some
from tests.pipes.support import Doubled, draws, numbers, open_shards, read_with_reports
from typedmp._engine import PipeEpoch
from typedmp._random import borrowed_globals, mix, reseed
from typedmp.pipes import FileLister, IterableWrapper


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("typedmp.pipes._graph.core.errors.sleep", taken.append)
    return taken


def bad(*values, error=ValueError):
    def check(x):
        if x in values:
            raise error(x)
        return x

    return check


def flaky(times=1):
    """Fails the first `times` calls for each item."""
    calls = Counter()

    def check(x):
        calls[x] += 1
        if calls[x] <= times:
            raise ConnectionError(x)
        return x

    return check


def skipping(pipe, shards=1, states=None, **options):
    return read_with_reports(pipe, PipeEpoch(0, shards, skips_errors=True, **options), states)


STEPS = {
    "map": lambda p, fn: p.map(fn),
    "filter": lambda p, fn: p.filter(lambda x: fn(x) >= 0),
    "flatmap": lambda p, fn: p.flatmap(lambda x: [fn(x)]),
    "lazy flatmap": lambda p, fn: p.flatmap(lambda x: (fn(x) for _ in "a")),
    "inner pipe": lambda p, fn: p.flatmap(lambda x: IterableWrapper([x]).map(fn)),
    "map_batches": lambda p, fn: p.map_batches(lambda xs: [fn(*xs)], 1),
    "threadpool_map": lambda p, fn: p.threadpool_map(fn, scheduled_tasks=3),
    "groupby": lambda p, fn: p.sharding_filter().groupby(fn, group_size=1).unbatch(),
    "demux": lambda p, fn: p.demux(1, lambda x: fn(x) * 0)[0],
    "len_fn": lambda p, fn: p.max_token_bucketize(50, fn).unbatch(),
    "merge_fn": lambda p, fn: p.zip_with_iter(p, abs, merge_fn=lambda x, _: fn(x)),
    "before a repeated shuffle": lambda p, fn: p.map(fn).shuffle().sharding_filter(),
    "before a repeated batch": lambda p, fn: (
        p.map(fn).batch(3).shuffle().sharding_filter().unbatch()
    ),
    "before a dispatch": lambda p, fn: p.map(fn).sharding_round_robin_dispatch(),
    "batched before a dispatch": lambda p, fn: (
        p.map(fn).batch(2).sharding_round_robin_dispatch().unbatch()
    ),
    "before a subclass": lambda p, fn: Doubled(p.map(fn)).map(lambda x: x // 2),
    "before a fork": lambda p, fn: (lambda a, b: a.zip(b).map(max))(*p.map(fn).fork(2)),
}


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("name", STEPS)
def test_each_failure_is_left_out_and_reported_once(name, shards):
    found = skipping(STEPS[name](numbers(), bad(4, 11)), shards)
    assert sorted(found.items) == [x for x in range(20) if x not in (4, 11)]
    assert sorted(error.args for _, error in found.skipped) == [(4,), (11,)]


@pytest.mark.parametrize("name", STEPS)
def test_retries_pause_for_longer_each_time_and_then_raise(name, pauses):
    found = read_with_reports(STEPS[name](numbers(1), flaky(3)), PipeEpoch(0, retries=3))
    assert found.items == [0]
    assert pauses == sorted(set(pauses))
    assert len(pauses) == 3
    with pytest.raises(ConnectionError):
        read_with_reports(STEPS[name](numbers(1), flaky(99)), PipeEpoch(0, retries=3))


@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.parametrize("name", ["map", "flatmap", "lazy flatmap"])
def test_a_retry_makes_the_same_draws(name, seeded):
    drawn, fail = [], flaky()

    def draw(x):
        drawn.append((draws(), typedmp.rng().random()))
        return fail(x)

    seeding = (lambda *place: reseed(mix(*place))) if seeded else None
    with borrowed_globals():
        reseed(0)
        read_with_reports(STEPS[name](numbers(3), draw), PipeEpoch(0, reseed=seeding, retries=1))
    assert drawn[::2] == drawn[1::2]
    assert len(set(drawn)) == 3


def test_a_retry_continues_a_flatmap_where_it_stopped():
    fail = flaky()
    pipe = numbers(2).flatmap(lambda x: (fail((x, n)) for n in range(3)))
    found = read_with_reports(pipe, PipeEpoch(0, retries=3))
    assert found.items == list(itertools.product(range(2), range(3)))


def test_a_retry_never_sees_a_half_read_input():
    fail = flaky()
    streams = IterableWrapper([("a", io.BytesIO(b"data"))])
    found = read_with_reports(streams.map(lambda p: fail(p[1].read())), PipeEpoch(0, retries=1))
    assert found.items == [b"data"]
    once = numbers(1).map(lambda _: map(bad(1), range(3))).flatmap()
    with pytest.raises(ValueError, match="1"):
        read_with_reports(once, PipeEpoch(0, retries=1))


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_unreadable_files_are_named_and_the_others_read(tmp_path, shards):
    for name in "abc":
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(f'"{name}1"\n"{name}2"\n'.encode()))
    (tmp_path / "b.gz").write_bytes(b"\x1f\x8b\x08 this is no gzip stream")
    found = skipping(FileLister(tmp_path).open_files("b").decompress().parse_jsonl(), shards)
    assert sorted(found.items) == ["a1", "a2", "c1", "c2"]
    [(name, _)] = found.skipped
    assert str(tmp_path / "b") in name


@pytest.mark.parametrize(
    "read",
    [
        lambda files: files.decompress().parse_jsonl(),
        lambda files: files.decompress().readlines(return_path=False).map(int),
        lambda files: (
            files.decompress().map(lambda pair: pair[1].read().split()).flatmap().map(int)
        ),
    ],
)
@pytest.mark.parametrize("kept", [None, 0.5])
def test_a_retry_reads_a_file_that_has_arrived_but_no_new_version(
    read, kept, tmp_path, monkeypatch
):
    path = tmp_path / "a.gz"
    data = gzip.compress(b"".join(b"%-400d\n" % number for number in range(900)))
    if kept:
        path.write_bytes(data[: int(len(data) * kept)])
    monkeypatch.setattr("typedmp.pipes._graph.core.errors.sleep", lambda _: path.write_bytes(data))
    pipe = read(IterableWrapper([str(path)]).open_files("b"))
    if kept:
        with pytest.raises(ValueError, match="changed while it was being read"):
            read_with_reports(pipe, PipeEpoch(0, retries=1))
    else:
        assert read_with_reports(pipe, PipeEpoch(0, retries=1)).items == list(range(900))


def test_a_skipped_item_takes_its_partner_in_a_zip_with_it():
    images, labels = numbers(6).fork(2)
    found = skipping(images.map(bad(2)).prefetch().enumerate().zip(labels), 2)
    assert sorted(found.items) == [((x, x), x) for x in (0, 1, 3, 4, 5)]
    assert skipping(numbers(3).map(bad(1)).mux(numbers(3))).items == [0, 0, 1, 2, 2]


@pytest.mark.parametrize(
    "left",
    [
        lambda p: p.map(bad(2)).batch(2),
        lambda p: p.filter(bad(2)),
        lambda p: p.flatmap(lambda x: [bad(2)(x)]),
        lambda p: p.map(bad(2)).batch(2).sharding_round_robin_dispatch(),
    ],
)
def test_a_skip_that_would_pair_items_wrongly_raises(left):
    with pytest.raises(ValueError, match="pair the later items wrongly"):
        skipping(left(numbers()).zip(numbers()))


def test_shards_that_repeat_a_step_never_disagree_about_a_failure():
    failures = [OSError("once")]

    def once(x):
        if x == 3 and failures:
            raise failures.pop()
        return x

    def repeated(fn):
        return numbers().map(fn).batch(2).shuffle().sharding_filter().unbatch()

    assert sorted(skipping(repeated(once), 2).items) == list(range(20))
    with pytest.raises(ConnectionError, match="sharding_filter"):
        skipping(repeated(bad(3, error=ConnectionError)), 2)


AFTER = {
    "nothing": lambda p: p,
    "shuffle": lambda p: p.shuffle(buffer_size=6),
    "batch, shuffle": lambda p: p.batch(2).shuffle(buffer_size=3).unbatch(),
    "pack": lambda p: p.map(lambda x: [x] * 3).pack(4).map(lambda row: row.tokens.tolist()),
    "buckets": lambda p: p.max_token_bucketize(90, abs, buffer_size=4),
    "groupby": lambda p: p.groupby(lambda x: x % 3, group_size=2),
    "flatmap": lambda p: p.flatmap(lambda x: (bad(18)(x + n) for n in (0, 10))),
    "subclass": Doubled,
}


@pytest.mark.parametrize("name", AFTER)
def test_a_resume_reports_no_failure_a_second_time(name):
    pipe = AFTER[name](numbers(30).map(bad(1, 7, 22, 29)))
    whole = skipping(pipe)
    for cut in some(range(1, len(whole.items) + 1), 3):
        [cursor], _ = open_shards(pipe, PipeEpoch(0, skips_errors=True))
        head = list(itertools.islice(cursor, cut))
        before, rest = cursor.report().skipped, skipping(pipe, states=[cursor.state()])
        assert head + rest.items == whole.items
        assert [n for n, _ in [*before, *rest.skipped]] == [n for n, _ in whole.skipped]


def test_a_failure_that_has_gone_moves_no_other_item_in_a_resumed_shuffle():
    failing = set(random.Random(0).sample(range(60), 10))
    pipe = numbers(60).map(lambda x: bad(*failing)(x)).shuffle(buffer_size=20)
    [cursor], _ = open_shards(pipe, PipeEpoch(0, skips_errors=True))
    head = list(itertools.islice(cursor, 25))
    lost = [error.args[0] for _, error in cursor.report().skipped]
    failing.clear()
    assert sorted(head + lost + skipping(pipe, states=[cursor.state()]).items) == list(range(60))


def test_a_state_saved_without_skipping_resumes_with_it():
    pipe = numbers(30).map(bad(20)).batch(2).unbatch()
    [cursor], _ = open_shards(pipe, PipeEpoch(0))
    head = list(itertools.islice(cursor, 15))
    assert head + skipping(pipe, states=[cursor.state()]).items == [*range(20), *range(21, 30)]


def test_an_endless_pipe_of_failures_ends_at_the_limit():
    with pytest.raises(ValueError, match="skip_errors=5 is used up"):
        skipping(numbers(1).cycle().map(bad(0)), skip_limit=5)
