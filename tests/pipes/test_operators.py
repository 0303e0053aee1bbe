"""What torch's pipes do not settle: the other operators, the limits and the errors."""

import functools
import gzip
import io
import itertools
import pickle
import random
import tarfile
import threading
import tracemalloc
import zipfile
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest
import torch
from torch.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES

import typedmp
from tests.pipes.support import Doubled, all_shards, eventually, numbers, pipe_threads
from typedmp.pipes import (
    FileLister,
    FormatError,
    IterableWrapper,
    SampleMultiplexer,
    SequenceWrapper,
)


def fail_at_three(x):
    if x == 3:
        raise KeyError("three")
    return x


@pytest.mark.parametrize(
    ("pipe", "expected"),
    [
        (numbers(3).enumerate(5).starmap(lambda a, b: a * b), [0, 6, 14]),
        (numbers(5).map_batches(lambda batch: [sum(batch)], 2), [1, 5, 4]),
        (numbers(4).threadpool_map(str), ["0", "1", "2", "3"]),
        (numbers(2).enumerate(5).threadpool_map(str, 0), [("5", 0), ("6", 1)]),
        (numbers(2).enumerate(5).threadpool_map(max, [0, 1], -1, 4, 2), [(5, 0, 5), (6, 1, 6)]),
        (numbers(3).enumerate(5).map_batches(lambda xs: [sum(xs)], 2, input_col=0), [11, 7]),
        (numbers(2).enumerate(5).map_batches(list, 2, [1, 0]), [(0, 5), (1, 6)]),
        (numbers(1).zip_with_iter(numbers(1), str, None, True, 5, max), [("0", 0)]),
        (numbers(2).sharding_filter(SHARDING_PRIORITIES.DISTRIBUTED), [0, 1]),
        (numbers(2).sharding_round_robin_dispatch(SHARDING_PRIORITIES.MULTIPROCESSING), [0, 1]),
        (numbers(3).flatmap(lambda x: [x] * x), [1, 2, 2]),
        (IterableWrapper(["ab", "c"]).flatmap(), ["a", "b", "c"]),
        (IterableWrapper([1, "a", None]).of_type(str), ["a"]),
        (IterableWrapper([0, None, ""]).drop_none(), [0, ""]),
        (IterableWrapper([0, "a"]).narrow(lambda x: isinstance(x, int)), [0]),
        (numbers(2).cycle().header(5), [0, 1, 0, 1, 0]),
        (numbers(0).cycle(), []),
        (numbers(4).apply(itertools.accumulate), [0, 1, 3, 6]),
        (numbers(1) + numbers(2), [0, 0, 1]),
        (numbers(2).zip_with_iter(IterableWrapper("10"), int), [(0, "0"), (1, "1")]),
        (numbers(1).zip_with_iter(numbers(1), str, keep_key=True, merge_fn=max), [("0", 0)]),
        (numbers(3).groupby(bool, keep_key=True, buffer_size=2), [(False, [0]), (True, [1, 2])]),
        (IterableWrapper({"b", "a", "c"}), ["a", "b", "c"]),
        (SequenceWrapper({"a": 1, "b": 2}).map(str).to_iter_datapipe(), ["1", "2"]),
        (SequenceWrapper("abc").to_iter_datapipe([2, 0]), ["c", "a"]),
        (numbers(2).to_map_datapipe(lambda x: (str(x), -x)), [0, -1]),
        (Doubled(numbers(2)).map(str), ["0", "2"]),
        (numbers(2).fullsync().sharding_round_robin_dispatch(), [0, 1]),
    ],
)
def test_results_on_every_pass(pipe, expected):
    assert list(pipe) == list(pipe) == expected


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda p: p.batch(0), ValueError, "batch_size must be at least 1"),
        (lambda p: p.shuffle(buffer_size=1.5), TypeError, "buffer_size must be an integer"),
        (lambda p: p.map(3), TypeError, "expected a function"),
        (lambda p: p.zip([1]), TypeError, "expected an IterDataPipe"),
        (lambda p: p.sharding_round_robin_dispatch(100), TypeError, "SHARDING_PRIORITIES"),
        (lambda p: p.in_memory_cache("4G"), ValueError, "positive number of MiB"),
        (lambda p: p.to_map_datapipe(size=-1), ValueError, "positive number of MiB"),
        (lambda p: p.shufle(), AttributeError, "shufle"),
        (lambda p: len(p.filter(bool)), TypeError, "set_length"),
        (lambda p: list(p.unbatch()), IndexError, "type int"),
        (lambda p: list(p.parse_csv()), TypeError, "open_files"),
        (lambda p: list(p.demux(2, int)[0]), ValueError, "gave 2"),
        (lambda p: list(p.batch(3).unzip(2)[0]), ValueError, "length 3"),
        (lambda p: list(p.map(lambda _: next(iter(())))), RuntimeError, "StopIteration"),
        (lambda p: list(p.groupby(int, buffer_size=3, group_size=2)), RuntimeError, "is full"),
        (lambda p: list(p.zip_with_iter(numbers(3), int)), BufferError, "key 3"),
        (lambda p: list(p.zip_with_iter(p, int, str, buffer_size=4)), BufferError, "buffer_size"),
        (lambda p: list(p.map(bytes).in_memory_cache(1e-4)), BufferError, "Raise size"),
        (lambda p: len(p.to_map_datapipe(lambda x: (0, x))), ValueError, "key 0 twice"),
        (lambda p: list(p.random_split({0: 1}, 0, 5)[0]), ValueError, "has more"),
        (lambda p: p.sharding_filter().random_split({0: 1}, 0), ValueError, "split first"),
        (lambda p: SampleMultiplexer({p: -1}), ValueError, "negative"),
    ],
)
def test_refusals_name_their_cause(make, error, cause):
    with pytest.raises(error, match=cause):
        make(numbers())


def test_a_pipe_prints_as_its_chain_and_pickles():
    pipe = numbers().map(abs).zip(IterableWrapper([1, 2]).cycle()).mux(numbers(1)).batch(2)
    assert repr(pipe).splitlines() == [
        "IterableWrapper(range(0, 20))",
        ".map(abs)",
        ".zip(",
        "    IterableWrapper([1, 2])",
        "    .cycle()",
        ")",
        ".mux(",
        "    IterableWrapper(range(0, 1))",
        ")",
        ".batch(2)",
    ]
    assert list(pickle.loads(pickle.dumps(pipe))) == list(pipe)


def test_passes_do_not_disturb_each_other_or_the_data():
    data = [[1], [2]]
    pipe = IterableWrapper(data).map(lambda item: item.pop())
    assert list(zip(pipe, pipe, strict=True)) == [(1, 1), (2, 2)]
    assert data == [[1], [2]]


@pytest.mark.parametrize(
    ("make", "row_of"),
    [
        (IterableWrapper, lambda item: item),
        (lambda table: IterableWrapper(list(enumerate(table))), lambda item: item[1]),
        (lambda table: IterableWrapper([SimpleNamespace(x=r) for r in table]), lambda item: item.x),
        (lambda table: IterableWrapper(table, False).fork(1, copy="deep")[0], lambda item: item),
    ],
)
def test_copying_a_row_does_not_copy_its_table(make, row_of):
    table = torch.arange(40.0).view(10, 4)
    rows = [row_of(item).neg_() for item in make(table)]
    assert torch.equal(torch.stack(rows), -table)
    assert {row.untyped_storage().nbytes() for row in rows} == {16}


def test_the_cache_measures_sparse_tensors():
    pipe = numbers(2).map(lambda _: torch.eye(1000).to_sparse())
    assert len(list(pipe.in_memory_cache(1))) == 2
    with pytest.raises(BufferError, match="Raise size"):
        list(pipe.in_memory_cache(0.03))


def test_a_join_that_overflows_after_a_marker_says_so():
    pipe = numbers().sharding_filter().zip_with_iter(numbers(), int, buffer_size=4)
    with pytest.raises(BufferError, match="move the sharding marker"):
        all_shards(pipe, 2)


def test_a_generator_is_refused_the_second_time():
    pipe = IterableWrapper(x for x in range(3))
    assert list(pipe) == [0, 1, 2]
    with pytest.raises(RuntimeError, match="only once"):
        list(pipe)


def test_each_pass_and_each_round_has_its_own_order():
    pipe = numbers(50).shuffle()
    rounds = list(pipe.cycle(2))
    assert list(pipe) != list(pipe)
    assert rounds[:50] != rounds[50:]


@pytest.mark.parametrize("count", [20, 3000])
def test_branches_agree_however_they_are_read(count):
    left, right = numbers(count).shuffle().map(lambda x: (x, x)).unzip(2)
    orders = []
    for _ in range(2):
        orders.append(list(left))
        assert list(right) == orders[-1]
    assert orders[0] != orders[1]
    next(iter(left))
    assert all(a == b for a, b in zip(right, left, strict=True))


def test_branches_share_one_reading_up_to_their_buffer():
    left, right = numbers().map(lambda _: random.random()).fork(2, buffer_size=3)
    assert all(a == b for a, b in left.zip(right))
    with pytest.raises(BufferError, match="raise buffer_size"):
        list(left.zip(right.batch(9)))


@pytest.mark.parametrize("marker", [False, True])
def test_branches_stay_paired_from_round_to_round(marker):
    source = numbers().shuffle()
    left, right = (source.sharding_filter() if marker else source).fork(2)
    pairs = left.cycle(3).zip(right.map(abs).cycle(3))
    for found in (list(pairs), list(itertools.chain(*all_shards(pairs, 2)))):
        assert sorted(found) == sorted([(x, x) for x in range(20)] * 3)


def test_a_cached_branch_is_not_paired_with_a_shuffled_one():
    left, right = numbers().shuffle().fork(2)
    with pytest.raises(ValueError, match="paired wrongly"):
        left.in_memory_cache().zip(right)
    assert all(a == b for a, b in left.in_memory_cache().zip(right.in_memory_cache()))
    left, right = numbers().shuffle(seed=1).fork(2)
    assert all(a == b for a, b in left.in_memory_cache().zip(right))


def test_a_late_branch_of_demux_gets_its_own_items_or_an_error():
    branches = numbers(300).shuffle().demux(3, lambda x: x % 3, buffer_size=30)
    assert sorted(itertools.chain(*branches)) == list(range(300))
    draw = random.Random(0).randrange
    first, second = numbers(300).demux(2, lambda _: draw(2), buffer_size=30)
    with pytest.raises(BufferError, match="random_split"):
        list(first.concat(second))


PRIVATE = random.Random(0)


@pytest.mark.parametrize("options", [{}, {"seed": 0}, {"skip_errors": 99}])
@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.randrange(2),
        lambda: typedmp.rng().integers(2),
        lambda: PRIVATE.randrange(2),
        functools.partial(random.Random().randrange, 2),
    ],
)
def test_a_loader_may_not_read_one_branch_of_a_random_demux(draw, options):
    first, second = numbers(30).demux(2, lambda _: draw())
    with pytest.raises(ValueError, match="random_split"):
        list(typedmp.DataLoader(first, None, **options))
    assert sorted(typedmp.DataLoader(first.concat(second), None, **options)) == list(range(30))


@pytest.mark.parametrize("generator", [random, PRIVATE])
def test_a_classifier_may_seed_itself_by_the_item(generator):
    def branch_of(number):
        generator.seed(number)
        return generator.randrange(2)

    first, _ = numbers(30).demux(2, branch_of)
    assert list(typedmp.DataLoader(first, None)) == [n for n in range(30) if not branch_of(n)]


def test_a_split_is_exact_and_stays_apart_after_a_shuffle():
    train, valid = numbers(101).shuffle().random_split({"train": 0.8, "valid": 0.2}, seed=1)
    assert (len(list(train)), len(list(valid))) == (len(train), len(valid)) == (81, 20)
    assert sorted([*itertools.chain(*all_shards(train, 3)), *valid]) == list(range(101))


def test_mixing_follows_the_weights():
    mixed = SampleMultiplexer({IterableWrapper(k).cycle(): w for k, w in [("a", 3), ("b", 1)]}, 0)
    assert Counter(mixed.header(4000))["a"] == pytest.approx(3000, abs=120)


def test_buckets_hold_neighbours():
    batches = list(numbers(40).shuffle().bucketbatch(4, batch_num=10, sort_key=sorted))
    assert batches != sorted(batches) == list(numbers(40).batch(4))


def test_the_cache_keeps_only_whole_passes():
    seen = []
    pipe = numbers(3).map(lambda x: seen.append(x) or x).in_memory_cache()
    next(iter(pipe))
    assert list(pipe) == list(pipe) == [0, 1, 2]
    assert seen == [0, 1, 0, 1, 2]


@pytest.mark.parametrize(
    "pipe",
    [
        numbers().map(fail_at_three).prefetch(),
        numbers().threadpool_map(fail_at_three),
        numbers().map(fail_at_three).threadpool_map(abs),
    ],
)
def test_an_error_on_a_thread_comes_after_the_items_before_it(pipe):
    items = iter(pipe)
    assert list(itertools.islice(items, 3)) == [0, 1, 2]
    with pytest.raises(KeyError, match="three"):
        next(items)
    eventually(lambda: not pipe_threads())


def test_a_pool_runs_its_calls_together_and_ends_on_an_early_exit():
    barrier = threading.Barrier(3, timeout=30)
    pipe = numbers(3).threadpool_map(lambda _: barrier.wait(), max_workers=3)
    assert sorted(pipe) == [0, 1, 2]
    next(iter(numbers().cycle().prefetch().threadpool_map(abs).prefetch()))
    eventually(lambda: not pipe_threads())


@pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine with no accelerator")
def test_pinning_without_an_accelerator_warns():
    with pytest.warns(UserWarning, match="no accelerator"):
        assert list(numbers(2).pin_memory()) == [0, 1]


def test_memory_does_not_grow_with_the_items():
    def peak(count):
        tracemalloc.start()
        for _ in numbers(count).map(float).filter(bool).shuffle(buffer_size=500).batch(8):
            pass
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(50_000) < 1.3 * peak(5_000)


def write_shards(folder, shards, samples):
    for shard in range(shards):
        with tarfile.open(folder / f"{shard}.tar", "w") as archive:
            for sample, kind in itertools.product(range(samples), "xy"):
                member = tarfile.TarInfo(f"{shard}-{sample}.{kind}")
                member.size = 1
                archive.addfile(member, io.BytesIO(kind.encode()))


@pytest.mark.parametrize("shards", [1, 4])
def test_samples_stay_whole_and_every_shard_gets_some(tmp_path, shards):
    write_shards(tmp_path, shards, 5)
    pipe = FileLister(tmp_path).open_files("b").load_from_tar().read_from_stream().webdataset()
    parts = all_shards(pipe, 3)
    samples = list(itertools.chain(*parts))
    assert all(parts)
    assert len({sample.pop("__key__") for sample in samples}) == len(samples) == shards * 5
    assert all(sample == {".x": b"x", ".y": b"y"} for sample in samples)


def test_the_readers_are_wired_with_their_options(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"title\na|b\n1|2\n"))
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.writestr("v.json", "[1]\n")
    table = FileLister(tmp_path, "*.gz").open_files("b").decompress()
    values = FileLister(tmp_path, "*.zip").open_files("b").load_from_zip()
    assert list(table.parse_csv_as_dict(skip_lines=1, delimiter="|")) == [{"a": "1", "b": "2"}]
    rows = table.parse_csv(skip_lines=2, delimiter="|", as_tuple=True, return_path=True)
    assert [row for _, row in rows] == [("1", "2")]
    assert list(table.readlines(decode=True, return_path=False)) == ["title", "a|b", "1|2"]
    assert [value for _, value in values.parse_json_files()] == list(values.parse_jsonl()) == [[1]]
    with pytest.raises(FormatError, match="max_record_size"):
        list(table.readlines(max_record_size=2))


def test_an_early_exit_closes_the_file(tmp_path):
    (tmp_path / "long.txt").write_text("line\n" * 200_000)

    def is_open():
        return any(file.path.endswith("long.txt") for file in psutil.Process().open_files())

    items = iter(FileLister(tmp_path).open_files().readlines().fork(2)[0].shuffle(buffer_size=3))
    next(items)
    assert is_open()
    del items
    assert not is_open()


def test_header_gives_an_endless_pipe_a_length():
    assert len(numbers(5).cycle().filter(bool).batch(2).header(12)) == 12
    assert len(numbers(0).cycle().header(12)) == 0


def test_pipes_that_are_joined_in_a_loop_make_no_deep_graph():
    pipe, indexed = numbers(1), SequenceWrapper([0])
    for number in range(1, 1500):
        pipe, indexed = pipe + IterableWrapper([number]), indexed.concat(SequenceWrapper([number]))
    assert list(pickle.loads(pickle.dumps(pipe))) == list(indexed) == list(range(1500))
    assert len(pipe) == repr(pipe).count("IterableWrapper") == 1500
