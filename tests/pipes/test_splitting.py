"""Where a pipe is split: few files, mixtures, endless pipes, and shares that change."""

import contextlib
import itertools
import json
import tarfile
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import typedmp
from tests.effort import some
from tests.pipes.support import all_shards, items_of, numbers, open_shards, read_shards
from typedmp._engine import PipeEpoch
from typedmp.pipes import FileLister, IterableWrapper, SampleMultiplexer
from typedmp.pipes._formats import ListFiles


def files(*lengths):
    return IterableWrapper(list(enumerate(lengths)))


def read(file):
    return [(file[0], line) for line in range(file[1])]


def starts(pipe, shards, count, seed=0):
    """The first items of each shard of an endless pipe."""
    cursors, dispatcher = open_shards(pipe, PipeEpoch(seed, shards))
    with contextlib.ExitStack() as stack:
        for each in filter(None, [*cursors, dispatcher]):
            stack.callback(each.close)
        return [list(itertools.islice(cursor, count)) for cursor in cursors]


@pytest.mark.parametrize(
    "make",
    [
        lambda: files(12, 24).sharding_filter().flatmap(read),
        lambda: files(12, 24).shuffle().sharding_filter().map(tuple).flatmap(read).shuffle(),
        lambda: files(3, 3, 3, 3, 24).flatmap(read),
    ],
)
def test_few_files_are_shared_by_record(make):
    parts = all_shards(make(), 2, ranks=2)
    assert list(map(len, parts)) == [9] * 4
    assert Counter(itertools.chain(*parts)) == Counter(make())


@pytest.mark.parametrize(("count", "marked"), [(2, True), (8, False)])
def test_enough_files_are_each_read_by_one_shard(count, marked):
    opened = []
    names = numbers(count).sharding_filter() if marked else numbers(count)
    all_shards(names.flatmap(lambda name: opened.append(name) or [name]), 2)
    assert sorted(opened) == list(range(count))


@pytest.mark.parametrize(
    "group",
    [
        lambda p: p.batch(2),
        lambda p: p.map(tuple).filter(bool).batch(2),
        lambda p: p.groupby(lambda line: (line[0], line[1] // 2)),
        lambda p: p.apply(lambda lines: map(list, zip(lines, lines, strict=True))),
    ],
)
def test_records_that_a_later_step_groups_stay_together(group):
    pipe = group(files(6, 4).sharding_filter().flatmap(read))
    assert sorted(itertools.chain(*all_shards(pipe, 3))) == sorted(pipe)


def test_the_members_of_a_sample_stay_together(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in itertools.product("012345", [".x", ".y"]):
            archive.addfile(tarfile.TarInfo("".join(name)))
    members = FileLister(tmp_path).sharding_filter().open_files("b").load_from_tar()
    parts = all_shards(members.read_from_stream().webdataset().map(len), 3)
    assert parts == [[3, 3]] * 3


def test_one_row_group_is_shared_by_row(tmp_path):
    pq.write_table(pa.table({"n": range(12)}), tmp_path / "a.parquet")
    for names in FileLister(tmp_path), FileLister(tmp_path).sharding_filter():
        parts = all_shards(names.parse_parquet().map(lambda row: row["n"]), 3)
        assert parts == [list(range(start, 12, 3)) for start in range(3)]


def test_each_shard_packs_its_own_documents():
    seen = []
    rows = numbers(40).map(lambda n: seen.append(n) or [n + 1] * 3).pack(8)
    tokens = [row.tokens.tolist() for part in all_shards(rows, 3) for row in part]
    assert sorted(seen) == list(range(40))
    assert sorted(filter(None, itertools.chain(*tokens))) == sorted(list(range(1, 41)) * 3)


@pytest.mark.parametrize("marked", [False, True])
def test_a_small_corpus_keeps_its_weight_in_every_shard(marked):
    def corpus(name, count):
        names = IterableWrapper([name] * count)
        return (names.sharding_filter() if marked else names).flatmap(lambda x: [x] * 50).cycle()

    mixture = SampleMultiplexer({corpus("web", 64): 1, corpus("wiki", 2): 1})
    assert all(160 < part.count("wiki") < 240 for part in starts(mixture, 8, 400))


def test_weights_that_cannot_hold_are_refused():
    wiki = files(50).sharding_filter().flatmap(read).groupby(lambda line: line[1] // 2)
    with pytest.raises(ValueError, match=r"cannot keep its weights: pipe 2 of 2"):
        all_shards(SampleMultiplexer({numbers(99).sharding_filter(): 1, wiki: 1}), 2)
    assert (
        sum(map(len, all_shards(SampleMultiplexer({numbers(9).map(abs): 1, numbers(1): 1}), 4)))
        == 10
    )


ENDLESS = {
    "files cycled": lambda p: p.cycle().flatmap(read),
    "files cycled, then marked": lambda p: p.cycle().sharding_filter().flatmap(read),
    "files cycled, then dispatched": lambda p: (
        p.cycle().sharding_round_robin_dispatch().flatmap(read)
    ),
    "records cycled": lambda p: p.flatmap(read).cycle(),
    "marked records cycled": lambda p: p.sharding_filter().flatmap(read).cycle(),
    "dispatched records cycled": lambda p: p.sharding_round_robin_dispatch().flatmap(read).cycle(),
    "shuffled and marked": lambda p: p.shuffle().sharding_filter().flatmap(read).cycle(),
    "cached": lambda p: p.flatmap(read).in_memory_cache().cycle(),
    "marked and cached": lambda p: p.sharding_filter().flatmap(read).in_memory_cache().cycle(),
    "dispatched and cached": lambda p: (
        p.sharding_round_robin_dispatch().flatmap(read).in_memory_cache().cycle()
    ),
    "from an iterator, and cached": lambda p: (
        IterableWrapper(iter(list(p))).flatmap(read).in_memory_cache().cycle()
    ),
}


@pytest.mark.parametrize("lengths", [(2, 18), (1, 9) * 4])
@pytest.mark.parametrize("name", ENDLESS)
def test_each_record_of_cycled_files_comes_equally_often(name, lengths):
    found = Counter(itertools.chain(*starts(ENDLESS[name](files(*lengths)), 2, 2000)))
    each = 4000 / sum(lengths)
    assert len(found) == sum(lengths)
    assert all(0.8 * each < count < 1.2 * each for count in found.values())


@pytest.mark.parametrize("name", ENDLESS)
def test_a_shard_that_meets_only_empty_files_goes_on(name):
    for part in starts(ENDLESS[name](files(1, 0)), 2, 100):
        assert part == [(0, 0)] * 100


def mark(p):
    return p.sharding_filter()


def once(p):
    return IterableWrapper(iter(list(p)))


def dispatched(p):
    return p.sharding_round_robin_dispatch()


CYCLED = {
    "records": lambda p: mark(p).flatmap(read).cycle(),
    "files": lambda p: mark(p).cycle().flatmap(read),
    "marked later": lambda p: mark(p.cycle()).flatmap(read),
    "dispatched": lambda p: dispatched(p).flatmap(read).cycle(),
    "cached": lambda p: mark(once(p)).flatmap(read).in_memory_cache().cycle(),
    "cached files": lambda p: mark(once(p)).in_memory_cache().cycle().flatmap(read),
    "dispatched, cached": lambda p: dispatched(once(p)).flatmap(read).in_memory_cache().cycle(),
    "unmarked cached files": lambda p: once(p).in_memory_cache().cycle().flatmap(read),
}
UNEVEN = 1, 9, 1, 9


def assert_equally_often(records):
    found = Counter(records)
    each = found.total() / sum(UNEVEN)
    assert len(found) == sum(UNEVEN)
    assert all(0.7 * each < count < 1.3 * each for count in found.values()), found


@pytest.mark.parametrize(("one", "other"), some(itertools.product(CYCLED, CYCLED), 3))
def test_cycled_files_that_are_zipped_keep_their_pairs_and_come_equally_often(one, other):
    pipe = CYCLED[one](files(*UNEVEN)).zip(CYCLED[other](files(*UNEVEN)))
    pairs = list(itertools.chain(*starts(pipe, 2, 200)))
    assert all(left == right for left, right in pairs)
    assert_equally_often(left for left, _ in pairs)


@pytest.mark.parametrize(
    "later",
    [
        lambda p: p,
        lambda p: p.zip(numbers(9999)).map(lambda pair: pair[0]),
        lambda p: p.zip(mark(numbers(9999).shuffle(buffer_size=9))).map(lambda pair: pair[0]),
        lambda p: dispatched(once(numbers(9999))).zip(p).map(lambda pair: pair[1]),
    ],
)
@pytest.mark.parametrize("name", CYCLED)
def test_cycled_files_come_equally_often_beside_any_partner(name, later):
    assert_equally_often(itertools.chain(*starts(later(CYCLED[name](files(*UNEVEN))), 2, 1000)))


@pytest.mark.parametrize(
    "names",
    [
        lambda p: mark(p).cycle().zip(mark(p).cycle()),
        lambda p: mark(p).cycle().zip(mark(numbers(2)).cycle()),
        lambda p: p.cycle().zip(numbers(2).cycle()),
        lambda p: p.cycle().batch(1),
        lambda p: p.cycle().apply(zip),
        lambda p: mark(p.cycle().apply(iter).batch(1)),
        lambda p: p.map(tuple).cycle().map(tuple).zip(once(p).in_memory_cache().cycle()),
        lambda p: p.cycle().enumerate().map(lambda pair: pair[::-1]),
        lambda p: p.cycle().mux(p.cycle()).map(lambda file: [file]),
    ],
)
def test_cycled_files_that_are_counted_before_they_are_read_come_equally_often(names):
    pipe = names(files(*UNEVEN)).flatmap(lambda group: read(group[0]))
    assert_equally_often(itertools.chain(*starts(pipe, 2, 1500)))


@pytest.mark.parametrize(
    "source", [lambda p: p, once, lambda p: p.filter(bool), lambda p: p.header(7)]
)
def test_rounds_that_are_shared_by_lots_keep_the_items_of_a_plain_loop(source):
    def make():
        return source(numbers(50)).concat(numbers(3).cycle()).zip(numbers(4).cycle()).batch(2)

    def longest():
        return source(numbers(50)).zip_longest(numbers(4).cycle()).batch(2)

    for pipe in make, longest:
        parts = starts(pipe().enumerate().filter(bool), 3, 20)
        assert sorted(itertools.chain(*parts)) == list(itertools.islice(pipe().enumerate(), 60))
        assert all({n % 3 for n, _ in part} == {0, 1, 2} for part in parts)


@pytest.mark.parametrize(
    "partner", [lambda p: p.cycle(), lambda p: mark(p.cycle(9)), lambda p: mark(p).cycle()]
)
@pytest.mark.parametrize("count", [2, 8, 16])
def test_even_parts_keep_their_partners(partner, count):
    pipe = mark(numbers(8)).filter(lambda _: True).cycle().zip(partner(numbers(count)))
    pairs = list(itertools.chain(*starts(pipe, 2, 9)))
    assert len(pairs) == 18
    assert all((left - right) % min(count, 8) == 0 for left, right in pairs)


def test_parts_that_differ_by_one_item_come_equally_often_too():
    pipe = mark(numbers(5)).cycle().zip(mark(numbers(20)))
    assert sorted(itertools.chain(*all_shards(pipe, 2))) == sorted(pipe)
    pairs = itertools.chain(*starts(mark(numbers(3)).cycle().zip(mark(numbers(3)).cycle()), 2, 30))
    assert sorted(pairs) == sorted([(0, 0), (1, 1), (2, 2)] * 20)


@pytest.mark.parametrize("partner", [lambda p: p, lambda p: p.shuffle(buffer_size=2).repeat(2)])
def test_parts_that_go_round_together_or_apart_are_each_read_by_one_shard(partner):
    opened = []
    records = mark(files(*UNEVEN)).flatmap(lambda file: opened.append(file[0]) or read(file))
    starts(records.cycle().zip(partner(CYCLED["records"](files(*UNEVEN)))), 2, 2)
    assert opened == [0, 2, 1]


def test_a_header_gives_as_many_from_each_shard_where_the_marker_is_moved():
    pipe = CYCLED["records"](files(*UNEVEN)).header(10).zip(numbers(99))
    parts = all_shards(pipe, 2)
    assert list(map(len, parts)) == [10, 10]
    assert_equally_often(record for part in parts for record, _ in part)


def test_a_marker_that_has_to_move_and_has_another_reader_is_refused():
    records = mark(files(*UNEVEN)).flatmap(read)
    with pytest.raises(ValueError, match=r"Put it after zip\(\), or build that input twice"):
        all_shards(records.cycle().zip(numbers(9)).concat(records), 2)


def test_a_moved_marker_is_reported_and_a_finite_input_moves_none():
    def first(pipe):
        return next(iter(typedmp.DataLoader(pipe, None, shards=2, collate_fn=tuple)))

    records = mark(files(*UNEVEN)).flatmap(read)
    with pytest.warns(typedmp.LoaderWarning, match=r"marker has moved to after zip\(\)"):
        assert first(records.cycle().zip(numbers())) == ((0, 0), 0)
    assert first(records.zip(mark(numbers(101)).cycle())) == ((0, 0), 0)


@pytest.mark.filterwarnings("ignore:.*marker has moved")
@pytest.mark.parametrize("partner", [CYCLED["records"], lambda _: numbers(999)])
@pytest.mark.parametrize("name", CYCLED)
def test_zipped_cycles_resume(name, partner):
    def make():
        pipe = CYCLED[name](files(*UNEVEN)).zip(partner(files(*UNEVEN)))
        return typedmp.DataLoader(pipe, None, shards=2, seed=0, collate_fn=repr)

    whole, loader, resumed = list(itertools.islice(make(), 70)), make(), make()
    running = iter(loader)
    list(itertools.islice(running, 45))
    resumed.load_state_dict(loader.state_dict())
    assert list(itertools.islice(resumed, 25)) == whole[45:]


def test_no_pattern_starves_a_shard_of_an_endless_pipe():
    for pipe in numbers(4).cycle(), numbers(4).cycle().sharding_filter():
        assert starts(pipe.filter(lambda n: n == 0), 4, 20) == [[0] * 20] * 4


def test_a_short_cycled_input_does_not_end_its_partners():
    pairs = numbers(12).sharding_filter().zip(numbers(2).sharding_filter().cycle())
    assert sorted(n for part in all_shards(pairs, 4) for n, _ in part) == list(range(12))


def test_a_cycle_of_nothing_ends():
    assert (
        starts(files(0, 0, 0).shuffle().sharding_filter().flatmap(read).cycle(), 3, 1) == [[]] * 3
    )


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_pipe_resumes(name):
    pipe, epoch = ENDLESS[name](files(3, 0, 5)), PipeEpoch(1, 2)
    cursors, _ = open_shards(pipe, epoch)
    items = [iter(cursor) for cursor in cursors]
    for count, each in zip((13, 31), items, strict=True):
        list(itertools.islice(each, count))
    resumed, _ = open_shards(pipe, epoch, json.loads(json.dumps([c.state() for c in cursors])))
    for old, new in zip(items, resumed, strict=True):
        assert list(itertools.islice(new, 40)) == list(itertools.islice(old, 40))


@pytest.mark.parametrize("count", [2, 17])
@pytest.mark.parametrize("listed", [False, True])
def test_a_ranks_share_changes_with_the_epoch_if_the_pipe_shuffles(tmp_path, listed, count):
    for number in range(count):
        (tmp_path / str(number)).write_text("".join(f"{number} {n}\n" for n in range(9)))
    names = FileLister(tmp_path) if listed else IterableWrapper(list(FileLister(tmp_path)))
    lines = names.open_files().readlines(return_path=False)

    def shares(pipe):
        epochs = [all_shards(pipe, 1, ranks=2, seed=seed) for seed in range(4)]
        assert all(sorted(first + second) == sorted(lines) for first, second in epochs)
        return {frozenset(first) for first, _ in epochs}

    assert (len(shares(lines)), len(shares(lines.shuffle()))) == (1, 4)


@pytest.mark.parametrize("roots", [lambda p: p, lambda p: p.map(str)])
def test_an_epoch_lists_its_files_once(tmp_path, monkeypatch, roots):
    for name in "abcde":
        (tmp_path / name).write_text(name)
    calls, listing = [], ListFiles.__call__
    monkeypatch.setattr(ListFiles, "__call__", lambda *a: calls.append(a[1]) or listing(*a))
    names = roots(IterableWrapper([str(tmp_path)])).list_files()
    pipe = names.open_files().readlines(return_path=False).cycle(2)
    assert sorted(itertools.chain(*all_shards(pipe, 3))) == sorted("abcde" * 2)
    assert len(calls) == 1


def test_a_shard_opens_alike_on_any_number_of_ranks():
    pipe = numbers(50).shuffle().sharding_round_robin_dispatch().batch(2)
    whole = read_shards(pipe, PipeEpoch(3, 4))
    for rank, own in enumerate([(0, 3), (1,), (2,)]):
        epoch = PipeEpoch(3, len(own), rank, 3, numbers=own, total_shards=4)
        found = read_shards(pipe, epoch, [whole[shard][1][1] for shard in own])
        assert list(map(items_of, found)) == [items_of(whole[shard])[2:] for shard in own]
