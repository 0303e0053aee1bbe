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


def test_a_marked_cycle_keeps_its_files_for_a_zip_and_says_so():
    records = files(1, 9, 1, 9).sharding_filter().flatmap(read)
    loader = typedmp.DataLoader(records.cycle().zip(records.cycle()), None, shards=2)
    with pytest.warns(typedmp.LoaderWarning, match="cycles over its own part"):
        assert all(one == other for one, other in itertools.islice(loader, 100))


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
