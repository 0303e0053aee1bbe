"""Iterables that we cannot see into, and those of Hugging Face and webdataset."""

import functools
import io
import itertools
import os
import random
import tarfile
import warnings

import pytest

import typedmp
from tests.pipes.support import Doubled, all_shards, items_of, numbers, open_shards, read_shards
from typedmp._engine import PipeEpoch
from typedmp.pipes import IterableWrapper, IterDataPipe


class Stream:
    def __init__(self, make):
        self.make, self.readings = make, 0

    def __iter__(self):
        self.readings += 1
        return iter(self.make(self))


def joined(parts):
    return sorted(itertools.chain(*parts))


def rest_after(make, epoch, cuts):
    """What the shards give after these many items: read on, and resumed in a new pipe."""
    found = read_shards(make(), epoch)
    states = [shard[cut - 1][1] if cut else None for shard, cut in zip(found, cuts, strict=True)]
    rest = [items_of(shard)[cut:] for shard, cut in zip(found, cuts, strict=True)]
    return rest, list(map(items_of, read_shards(make(), epoch, states)))


@pytest.mark.parametrize(
    "rest",
    [
        lambda p: p,
        lambda p: p.sharding_filter().map(abs),
        lambda p: p.filter(lambda n: n >= 0).shuffle().batch(7).unbatch(),
        lambda p: p.in_memory_cache().cycle(1),
    ],
)
def test_an_iterable_is_read_once_so_its_own_randomness_does_no_harm(rest):
    stream = Stream(lambda _: random.Random().sample(range(200), 200))
    assert joined(all_shards(rest(IterableWrapper(stream)), 3)) == list(range(200))
    assert stream.readings == 1


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_a_stream_that_counts_its_epochs_moves_on(workers):
    pipe = IterableWrapper(Stream(lambda stream: [stream.readings] * 2))
    loader = typedmp.DataLoader(
        pipe, None, num_workers=workers, multiprocessing_context=(workers and "fork") or None
    )
    assert [list(loader) for _ in range(3)] == [[1, 1], [2, 2], [3, 3]]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_sole_worker_reads_a_stream_itself_only_if_it_lasts(persistent):
    epochs = itertools.count()
    pipe = IterableWrapper(Stream(lambda _: [(next(epochs), os.getpid())]))
    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    with typedmp.DataLoader(pipe, None, persistent_workers=persistent, **options) as loader:
        found = [(epoch, pid != os.getpid()) for _ in range(2) for epoch, pid in loader]
    assert found == [(0, persistent), (1, persistent)]


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("workers", [(0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("cut", [3, 50])
def test_one_shard_of_a_stream_resumes_with_or_without_a_worker(workers, cut, seed):
    def make(count):
        stream = Stream(lambda _: ((n, random.random() if seed == 0 else 0) for n in range(90)))
        options = {"num_workers": count, "multiprocessing_context": "fork" if count else None}
        pipe = Doubled(IterableWrapper(stream)).zip(IterableWrapper(Stream(lambda _: range(90))))
        return typedmp.DataLoader(pipe.map(repr), None, seed=seed, shards=1, **options)

    saving, resumed = map(make, workers)
    first = list(itertools.islice(saving, cut))
    resumed.load_state_dict(saving.state_dict())
    with warnings.catch_warnings(action="ignore", category=typedmp.LoaderWarning):
        assert first + list(resumed) == list(make(0))


class Both(IterDataPipe):
    def __init__(self, first, second, read=iter):
        self.first, self.second, self.read = first, second, read

    def __iter__(self):
        yield from self.first
        yield from self.read(self.second)


class Own(IterDataPipe):
    def __iter__(self):
        return iter(range(3))


@pytest.mark.parametrize(
    "make",
    [
        lambda marked: Both(marked, numbers(3)),
        lambda marked: Both(numbers(3), marked),
        lambda marked: Both(marked, numbers(3), lambda pipe: pipe.map(abs)),
        lambda marked: Both(marked, Doubled(numbers(3))),
        lambda marked: Both(marked, Own()),
        lambda marked: Doubled(Both(marked, Own())),
    ],
)
def test_a_subclass_may_not_read_an_unmarked_pipe_beside_a_marked_one(make):
    pipe = make(numbers(6).sharding_filter())
    with pytest.raises(ValueError, match="Give that a marker too"):
        all_shards(pipe, 2)
    assert all_shards(pipe, 1) == [list(pipe)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Both(numbers(6).sharding_filter(), Own().sharding_filter()),
        lambda: Both(numbers(6), Own()).sharding_filter(),
        lambda: Both(numbers(6).sharding_filter(), numbers(3), lambda p: p.sharding_filter()),
        lambda: Both((own := Own()).sharding_filter(), own, lambda _: ()),
        lambda: Both(numbers(6).sharding_filter(), Own()).sharding_round_robin_dispatch(),
    ],
)
def test_a_subclass_whose_pipes_are_all_split_gives_each_item_once(make):
    assert joined(all_shards(make(), 2)) == sorted(make())


def test_a_later_step_leaves_a_streams_items_alone():
    rows = [[1], [2]]
    pipe = IterableWrapper(Stream(lambda _: rows)).map(lambda row: row.pop())
    assert list(pipe) == list(pipe) == [1, 2]


@pytest.mark.parametrize("cuts", [(90, 20, 55), (3, 0, 0)])
def test_a_generator_resumes_in_one_reading_wherever_its_shards_are(cuts):
    rest, found = rest_after(lambda: IterableWrapper(n for n in range(400)), PipeEpoch(0, 3), cuts)
    assert found == rest


@pytest.mark.parametrize(("shards", "cut"), [(1, 40), (2, 40), (2, 1)])
def test_a_replay_that_gives_other_items_is_refused(shards, cut):
    def make():
        return IterableWrapper(Stream(lambda _: random.Random().sample(range(200), 200)))

    with pytest.raises(typedmp.StateError, match="other items"):
        rest_after(make, PipeEpoch(0, shards), [cut] * shards)


def test_a_shard_may_fall_far_behind_in_a_stream_that_is_dealt_unasked():
    cursors, dispatcher = open_shards(IterableWrapper(iter(range(24_000))), PipeEpoch(0, 2))
    assert [list(cursor) for cursor in cursors] == [[*range(n, 24_000, 2)] for n in range(2)]
    dispatcher.close()


@pytest.mark.parametrize(
    "make",
    [
        lambda items: items,
        lambda items: (item for item in items),
        lambda items: Stream(lambda _: items),
        lambda items: Stream(functools.partial(lambda rest, _: rest, iter(items))),
        lambda items: Stream(lambda _: (item for item in items if random.random() < 1)),
    ],
    ids=["list", "generator", "stream", "stream over an iterator", "stream that draws"],
)
def test_first_items_tell_sources_apart_and_cost_the_epoch_none(make):
    def first_items(items):
        pipe = IterableWrapper(make(items))
        stream = pipe.__typedmp_stream__()
        [(_, found)] = stream.first_items(epoch := stream.begin(PipeEpoch(0, 2)))
        assert joined(map(items_of, read_shards(pipe, epoch))) == sorted(items)
        return found

    names = [f"{n}.tar" for n in range(20)]
    here, there = ([form.format(n) for n in names] for form in ("/a/{}", "x://b/{}?key=1/2"))
    assert first_items(here) == first_items(there) != first_items(here[::-1])


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    return pytest.importorskip("datasets")


def rows(datasets, files, seen=None):
    stream = datasets.Dataset.from_dict({"n": range(48)}).to_iterable_dataset(num_shards=files)
    return stream if seen is None else stream.map(lambda row: seen.append(row["n"]) or row)


def column(pipe):
    return pipe.map(lambda row: row["n"])


@pytest.mark.parametrize("marker", [lambda p: p, lambda p: p.sharding_filter()])
def test_each_shard_reads_its_own_part_of_a_hugging_face_stream(datasets, marker):
    seen = []
    pipe = column(marker(IterableWrapper(rows(datasets, 6, seen))))
    assert joined(all_shards(pipe, 2, ranks=3)) == sorted(seen) == list(range(48))


@pytest.mark.parametrize("files", [1, 2, 3, 8])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_hugging_face_stream_feeds_every_shard_and_resumes(datasets, files, shuffled):
    def make():
        stream = rows(datasets, files)
        return column(IterableWrapper(stream.shuffle(0, buffer_size=5) if shuffled else stream))

    parts = all_shards(make(), 2, ranks=2)
    assert joined(parts) == list(range(48))
    assert all(parts)
    rest, found = rest_after(make, PipeEpoch(0, 4), (3, 5, 0, 7))
    assert found == rest


def test_take_and_skip_keep_their_meaning(datasets):
    stream = rows(datasets, 4)
    assert joined(all_shards(column(IterableWrapper(stream.take(9))), 2)) == list(range(9))
    assert joined(all_shards(column(IterableWrapper(stream.skip(9))), 4)) == list(range(9, 48))


@pytest.mark.parametrize(
    "step",
    [
        lambda stream: stream.map(lambda _, index: {"n": index}, with_indices=True),
        lambda stream: stream.filter(lambda _, index: index < 9, with_indices=True),
        lambda stream: stream.map(dict, batched=True, batch_size=10, drop_last_batch=True),
    ],
    ids=["map", "filter", "drop_last_batch"],
)
def test_rows_are_numbered_and_dropped_as_in_a_plain_loop(datasets, step):
    stream = step(rows(datasets, 4))
    assert joined(all_shards(column(IterableWrapper(stream)), 3)) == [row["n"] for row in stream]


def test_a_hugging_face_stream_keeps_its_epoch(datasets):
    stream = rows(datasets, 4).shuffle(0, buffer_size=5)
    pipe = column(IterableWrapper(stream))
    first = all_shards(pipe, 2)
    stream.set_epoch(1)
    assert first != all_shards(pipe, 2) == all_shards(pipe, 2)


def test_a_stream_that_is_split_by_node_is_not_split_over_ranks_again(datasets):
    from datasets.distributed import split_dataset_by_node

    pipes = [
        column(IterableWrapper(split_dataset_by_node(rows(datasets, 6), n, 2))) for n in (0, 1)
    ]
    assert joined(part for pipe in pipes for part in all_shards(pipe, 2)) == list(range(48))
    with pytest.raises(ValueError, match="split_dataset_by_node"):
        all_shards(pipes[0], 1, ranks=2)


@pytest.fixture
def tars(tmp_path):
    def write(count):
        for number in range(count):
            with tarfile.open(tmp_path / f"{number}.tar", "w") as archive:
                for sample in range(number, 48, count):
                    member = tarfile.TarInfo(f"{sample}.cls")
                    member.size = len(data := str(sample).encode())
                    archive.addfile(member, io.BytesIO(data))
        return [str(tmp_path / f"{number}.tar") for number in range(count)]

    return write


# webdataset leaves its files for the garbage collector to close.
leaves_files_open = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@leaves_files_open
@pytest.mark.parametrize("files", [1, 3, 8])
@pytest.mark.parametrize("style", ["fluid", "stages"])
def test_each_sample_of_a_webdataset_is_decoded_once_and_resumes(tars, files, style):
    wds, urls, seen = pytest.importorskip("webdataset"), tars(files), []

    def decode(sample):
        seen.append(number := int(sample["cls"]))
        return number

    def make():
        if style == "fluid":
            return IterableWrapper(wds.WebDataset(urls, shardshuffle=4).shuffle(9).map(decode))
        splits = wds.detshuffle(4), wds.split_by_node, wds.split_by_worker
        stages = wds.tarfile_to_samples(), wds.shuffle(9), wds.map(decode)
        return IterableWrapper(wds.DataPipeline(wds.SimpleShardList(urls), *splits, *stages))

    parts = all_shards(make(), 2, ranks=2)
    assert joined(parts) == sorted(seen) == list(range(48))
    assert all(parts)
    assert parts == all_shards(make(), 2, ranks=2) != all_shards(make(), 2, ranks=2, seed=1)
    rest, found = rest_after(make, PipeEpoch(0, 4), (3, 5, 0, 9))
    assert found == rest


@leaves_files_open
def test_a_resampled_webdataset_shares_its_epoch(tars):
    wds = pytest.importorskip("webdataset")
    stream = wds.WebDataset(tars(8), resampled=True, shardshuffle=False).with_epoch(50)
    parts = all_shards(IterableWrapper(stream).map(lambda sample: sample["cls"]), 3)
    assert list(map(len, parts)) == [17, 17, 16]
    assert len(set(map(tuple, parts))) == 3


@leaves_files_open
@pytest.mark.parametrize("workers", [0, "auto"])
@pytest.mark.parametrize("library", ["datasets", "webdataset"])
def test_a_stream_that_is_given_straight_to_the_loader_is_split(datasets, tars, library, workers):
    if library == "datasets":
        stream, key = rows(datasets, 6), "n"
    else:
        stream, key = pytest.importorskip("webdataset").WebDataset(tars(6), shardshuffle=0), "cls"
    options = {"num_workers": workers, "collate_fn": list, "uneven": "keep", "seed": 0}
    loaders = [typedmp.DataLoader(stream, 4, distributed=(n, 2), **options) for n in range(2)]
    shares = [[int(row[key]) for batch in loader for row in batch] for loader in loaders]
    assert joined(shares) == list(range(48))
    assert all(shares)
    assert loaders[0].dataset is stream


def test_a_state_of_a_stream_that_was_read_whole_resumes_under_auto(datasets):
    saving = typedmp.DataLoader(rows(datasets, 6), None)
    running = iter(saving)
    list(itertools.islice(running, 5))
    resumed = typedmp.DataLoader(rows(datasets, 6), None, num_workers="auto")
    resumed.load_state_dict(saving.state_dict())
    assert list(resumed) == list(running)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_cache_that_a_resume_fills_again_holds_the_same_draws(workers):
    def build():
        pipe = IterableWrapper(range(60)).filter(lambda _: random.random() < 0.5)
        return typedmp.DataLoader(pipe.in_memory_cache(), None, seed=1, num_workers=workers)

    saving, resumed = build(), build()
    list(saving)
    next(unread := iter(saving))
    resumed.load_state_dict(saving.state_dict())
    assert list(resumed) == list(unread)


@leaves_files_open
def test_a_webdatasets_slice_counts_over_all_shards(tars):
    stream = pytest.importorskip("webdataset").WebDataset(tars(4), shardshuffle=False).slice(10)
    assert len(list(typedmp.DataLoader(stream, None, shards=4))) == 10
