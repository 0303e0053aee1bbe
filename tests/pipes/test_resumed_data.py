"""A resume is right or refused when a file, an error or a function's memory has changed since."""

import contextlib
import datetime
import functools
import io
import itertools
import json
import tarfile

import pytest

from typedmp import DataLoader, LoaderWarning, StateError
from typedmp.pipes import FileLister, IterableWrapper, SampleMultiplexer
from typedmp.pipes._graph.steps.files import checksum_of


def loader_of(pipe, state=None, **options):
    loader = DataLoader(pipe, None, collate_fn=lambda item: item, seed=0, **options)
    if state is not None:
        loader.load_state_dict(state)
    return loader


def saved_and_rest(pipe, taken, **options):
    loader = loader_of(pipe, **options)
    running = iter(loader)
    assert len(list(itertools.islice(running, taken))) == taken
    return loader.state_dict(), list(running)


def write_lines(path, numbers):
    path.write_text("".join(f"{json.dumps(number)}\n" for number in numbers))


def write_tar(path, numbers):
    with tarfile.open(path, "w") as archive:
        for number in numbers:
            archive.addfile(tarfile.TarInfo(f"{number}.txt"), io.BytesIO())


def write_parquet(path, numbers):
    arrow, parquet = map(pytest.importorskip, ["pyarrow", "pyarrow.parquet"])
    rows = [{"number": number, "day": datetime.date(2020, 1, 1)} for number in numbers]
    parquet.write_table(arrow.Table.from_pylist(rows), path, row_group_size=30)


READERS = {
    "lines": (write_lines, lambda files: files.open_files().readlines().map(lambda x: x[1])),
    "JSON Lines": (write_lines, lambda files: files.open_files().parse_jsonl()),
    "CSV": (write_lines, lambda files: files.open_files().parse_csv(as_tuple=True)),
    "tar": (write_tar, lambda files: files.open_files("b").load_from_tar().map(member_name)),
    "Parquet": (write_parquet, lambda files: files.parse_parquet()),
}
EDITS = {
    "one more": lambda numbers: [*numbers[:46], 999, *numbers[46:]],
    "one fewer": lambda numbers: numbers[1:],
    "another order": lambda numbers: numbers[::-1],
}


def member_name(member):
    return member[0].rpartition("/")[2]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_has_changed_before_the_saved_place_is_refused(tmp_path, reader, edit):
    write, read = READERS[reader]
    write(tmp_path / "a", numbers := list(range(100, 200)))
    state, _ = saved_and_rest(read(FileLister(tmp_path)), 50)
    write(tmp_path / "a", EDITS[edit](numbers))
    with pytest.raises(StateError, match="changed"):
        next(iter(loader_of(read(FileLister(tmp_path)), state)))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"skip_errors": 1}], ids=str)
def test_so_is_any_file_that_a_buffer_is_filled_from(tmp_path, options):
    for number in range(16):
        write_lines(tmp_path / f"{number:02}", range(number * 10, number * 10 + 10))
    pipe = FileLister(tmp_path).open_files().parse_jsonl().shuffle(buffer_size=60)
    state, _ = saved_and_rest(pipe, 10, **options)
    write_lines(tmp_path / "03", range(39, 29, -1))
    with pytest.raises(StateError, match=r"parse_jsonl.*a file that it had read has changed"):
        list(loader_of(pipe, state, **options))


@pytest.mark.parametrize("reader", READERS)
def test_a_file_may_change_after_the_saved_place(tmp_path, reader):
    write, read = READERS[reader]
    write(tmp_path / "a", range(100))
    state, _ = saved_and_rest(pipe := read(FileLister(tmp_path)), 50)
    write(tmp_path / "a", [*range(50), *range(500, 600)])
    assert list(loader_of(pipe, state)) == list(pipe)[50:]


def test_checksums_of_records_never_change():
    """Saved states hold them."""
    records = ["café", b"\0", ["a", "b"], {"a": [1, 2**70, 0.5, None, True]}]
    assert list(map(checksum_of, records)) == [3891451469, 18151292, 608692110, 2544920908]


class Flaky:
    """Fails on some numbers until it is mended."""

    def __init__(self):
        self.is_mended = False

    def __call__(self, number):
        if number % 10 == 3 and not self.is_mended:
            raise ValueError(number)
        return number

    def three(self, number):
        yield 3 * number
        yield 3 * self(number) + 1
        yield 3 * number + 2


FAILING = {
    "filter": lambda pipe, flaky: pipe.filter(lambda number: flaky(number) % 2 == 0),
    "flatmap": lambda pipe, flaky: pipe.flatmap(flaky.three),
    "map, flatmap": lambda pipe, flaky: pipe.map(flaky).flatmap(lambda n: [2 * n, 2 * n + 1]),
    "map, batch": lambda pipe, flaky: pipe.map(flaky).batch(3).unbatch(),
    "map, pack": lambda pipe, flaky: (
        pipe.map(flaky).map(lambda n: [n]).pack(2).flatmap(lambda row: row.tokens.tolist())
    ),
}


@pytest.mark.parametrize("name", FAILING)
def test_an_error_that_has_gone_moves_no_other_item(name):
    flaky = Flaky()
    pipe = FAILING[name](IterableWrapper(range(1, 121)), flaky).shuffle(buffer_size=16)
    whole = list(loader_of(pipe, skip_errors=99))
    for taken in (1, 10, 25, 40):
        flaky.is_mended = False
        state, _ = saved_and_rest(pipe, taken, skip_errors=99)
        flaky.is_mended = True
        found = whole[:taken] + list(loader_of(pipe, state, skip_errors=99))
        assert len(set(found)) == len(found)
        assert set(found) >= set(whole)


@pytest.mark.parametrize("name", FAILING)
@pytest.mark.parametrize("skipped_before", [True, False])
def test_nor_does_turning_skip_errors_on_or_off(name, skipped_before):
    flaky = Flaky()
    pipe = FAILING[name](IterableWrapper(range(1, 121)), flaky).shuffle(buffer_size=16)
    for taken in (1, 25):
        flaky.is_mended = not skipped_before
        saving = loader_of(pipe, skip_errors=99 * skipped_before)
        first = list(itertools.islice(saving, taken))
        flaky.is_mended = skipped_before
        with contextlib.suppress(StateError):
            first += loader_of(pipe, saving.state_dict(), skip_errors=99 * (not skipped_before))
        assert len(set(first)) == len(first)
        assert {type(item) for item in first} == {int}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("step", ["demux", "fork"])
def test_branches_of_a_dispatch_resume_at_places_of_their_own(step, workers):
    dealt = IterableWrapper(range(200)).flatmap(lambda n: [n]).sharding_round_robin_dispatch()
    few, many = dealt.fork(2) if step == "fork" else dealt.demux(2, lambda n: int(n % 3 > 0))
    pipe = few.filter(lambda n: n % 3 == 0).mux_longest(many)
    for taken in range(38, 110, 36 if workers else 7):
        state, rest = saved_and_rest(pipe, taken, num_workers=workers)
        assert list(loader_of(pipe, state, num_workers=workers)) == rest


@pytest.mark.parametrize("taken", [5, 25, 45])
def test_a_cache_is_filled_again_in_any_lap(taken):
    def build():
        return IterableWrapper(range(30)).filter(lambda n: n % 3).in_memory_cache().cycle(4)

    state, rest = saved_and_rest(build(), taken)
    assert list(loader_of(build(), state)) == rest


def test_the_keys_of_groups_may_differ_between_runs_as_hashes_do():
    def build(salt):
        groups = IterableWrapper(range(200)).groupby(lambda n: salt + n % 7, group_size=3)
        return groups.shuffle(buffer_size=8)

    state, rest = saved_and_rest(build(0), 30)
    assert list(loader_of(build(100), state)) == rest


def test_an_open_group_that_would_get_other_members_is_refused():
    def build(modulus):
        return IterableWrapper(range(200)).groupby(lambda n: n % modulus, group_size=5)

    state, _ = saved_and_rest(build(3), 4)
    with pytest.raises(StateError, match="other groups"):
        next(iter(loader_of(build(4), state)))


def in_a_closure(pipe):
    seen = set()
    return pipe.filter(lambda number: number not in seen and not seen.add(number))


class Capped:
    def __init__(self):
        self.counts = {}

    def keep(self, number):
        self.counts[number] = self.counts.get(number, 0) + 1
        return self.counts[number] <= 2


def unseen(seen, number):
    return [] if number in seen else seen.append(number) or [number]


SEEN = set()


def in_a_global(pipe):
    SEEN.clear()
    return pipe.filter(lambda number: number not in SEEN and not SEEN.add(number))


REMEMBERING = {
    "a closure": in_a_closure,
    "a method": lambda pipe: pipe.filter(Capped().keep),
    "a partial": lambda pipe: pipe.flatmap(functools.partial(unseen, [])),
    "a global": in_a_global,
    "after named sources": lambda pipe: in_a_closure(
        SampleMultiplexer({pipe.named("a"): 1, IterableWrapper(range(99)).named("b"): 1})
    ),
    "before a shuffle": lambda pipe: in_a_closure(pipe).shuffle(buffer_size=8),
}


def repeating():
    return IterableWrapper([number * number % 211 for number in range(600)])


@pytest.mark.parametrize("name", REMEMBERING)
def test_a_function_that_remembers_items_is_replayed(name):
    state, rest = saved_and_rest(REMEMBERING[name](repeating()), 70)
    with pytest.warns(LoaderWarning, match="resumes by reading its first"):
        state, later = saved_and_rest(REMEMBERING[name](repeating()), 5, state=state)
    with pytest.warns(LoaderWarning, match="resumes by reading its first"):
        assert list(loader_of(REMEMBERING[name](repeating()), state)) == later == rest[5:]


def test_a_set_that_an_earlier_lap_had_begun_is_refused():
    def build():
        return in_a_closure(IterableWrapper(range(60)).shuffle().header(15)).cycle(4)

    state, _ = saved_and_rest(build(), 30)
    with pytest.raises(StateError, match=r"seen> had \d+ items before"):
        list(loader_of(build(), state))


def some_unseen(seen, place):
    pipe = IterableWrapper(range(60)).shuffle().header(20).sharding_filter()
    if place == "named":
        pipe = SampleMultiplexer({pipe.named("a"): 1})
    kept = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "fork"}
    pipe = pipe.filter(lambda number: number not in seen and not seen.add(number))
    return loader_of(pipe, **kept if place == "persistent" else {})


@pytest.mark.parametrize("place", ["here", "named", "persistent"])
@pytest.mark.parametrize("taken", [None, 0, 3])
def test_a_set_that_an_earlier_epoch_has_filled_must_be_as_it_was(taken, place):
    with some_unseen(seen := set(), place) as saving:
        list(saving)
        running = saving if taken is None else iter(saving)
        if taken:
            list(itertools.islice(running, taken))
        state, saved, rest = saving.state_dict(), set(seen), list(running)
    with some_unseen(set(), place) as resumed:
        resumed.load_state_dict(state)
        with pytest.raises(StateError, match=r"the set .*seen"):
            list(resumed)
    if place != "persistent":
        (resumed := some_unseen(saved, place)).load_state_dict(state)
        assert list(resumed) == rest


def test_a_set_that_the_loop_empties_for_each_epoch_is_replayed_in_a_later_one():
    list(saving := some_unseen(seen := set(), "here"))
    seen.clear()
    next(running := iter(saving))
    (resumed := some_unseen(set(), "here")).load_state_dict(saving.state_dict())
    with pytest.warns(LoaderWarning, match="resumes by reading its first"):
        assert list(resumed) == list(running)


def test_batch_at_leaves_a_set_as_it_was_and_refuses_where_that_held_other_items():
    whole = list(some_unseen(set(), "here"))
    loader = some_unseen(seen := set(), "here")
    assert [loader.batch_at(0, 1), loader.batch_at(0, 1), seen] == [whole[1], whole[1], set()]
    with pytest.raises(ValueError, match=r"cannot be known.*seen"):
        loader.batch_at(1, 0)
    first = next(running := iter(loader))
    with pytest.raises(ValueError, match=r"cannot be known.*seen"):
        loader.batch_at(0, 0)
    assert [first, *running] == whole


class NotesItsItems:
    def __init__(self):
        self.given = set()

    def __iter__(self):
        return (self.given.add(number) or number for number in range(12))

    def is_wanted(self, number):
        return number % 5


def test_a_stream_s_own_set_is_saved_although_a_filter_can_reach_it():
    def build(state=None):
        stream = NotesItsItems()
        return loader_of(IterableWrapper(stream).filter(stream.is_wanted), state)

    list(saving := build())
    assert list(build(saving.state_dict())) == list(saving)
    assert build().batch_at(1, 0) == next(iter(saving))


@pytest.mark.parametrize("source", ["a list", "a generator", 1, 12])
def test_a_set_of_seen_items_is_refused_where_no_marker_asks_for_the_split(source, tmp_path):
    def build():
        if isinstance(source, str):
            return IterableWrapper(list(range(99)) if source == "a list" else iter(range(99)))
        for number in range(source):
            write_lines(tmp_path / f"{number}.jsonl", range(99))
        return FileLister(tmp_path).open_files().parse_jsonl()

    with pytest.raises(ValueError, match="duplicates would get through"):
        list(loader_of(in_a_closure(build()), shards=2))
    dispatched = in_a_closure(build()).sharding_round_robin_dispatch()
    for pipe in dispatched, in_a_closure(build().sharding_filter()):
        assert sorted(loader_of(pipe, shards=2)) == list(range(99))


def test_a_dictionary_of_seen_items_is_refused_too_and_a_cache_of_words_is_not():
    seen, cache = {}, {}
    first_of_each = IterableWrapper(range(99)).filter(lambda n: seen.setdefault(n % 30, n) == n)
    with pytest.raises(ValueError, match="duplicates would get through"):
        list(loader_of(first_of_each, shards=2))
    words = IterableWrapper(range(99)).flatmap(
        lambda n: [cache.setdefault(word, word) for word in (2 * n, 2 * n + 1)]
    )
    assert sorted(loader_of(words, shards=2)) == list(range(198))


def test_a_set_of_the_few_items_that_were_dropped_is_no_obstacle():
    dropped = set()
    pipe = IterableWrapper(range(99)).filter(lambda number: number % 5 or dropped.add(number))
    assert len(list(loader_of(pipe, shards=2))) == 99 - len(dropped) == 79


def test_auto_moves_no_shard_of_a_pipe_that_remembers():
    pipe = in_a_closure(repeating()).sharding_round_robin_dispatch()
    with loader_of(pipe, num_workers="auto", multiprocessing_context="fork") as loader:
        assert sorted(loader) == sorted(set(repeating()))
    assert not pipe.__typedmp_stream__().reopens_cheaply()


def test_what_the_training_loop_adds_to_a_container_costs_no_replay():
    def build(losses):
        return loader_of(IterableWrapper(range(50)).filter(lambda n: n % 2 or losses is None))

    saving, resumed = build(losses := []), build([])
    for number in itertools.islice(saving, 20):
        losses.append(number)
    resumed.load_state_dict(saving.state_dict())
    assert list(resumed) == list(range(41, 50, 2))


def test_nothing_is_replayed_if_the_program_restores_the_memory_itself():
    loader = loader_of(in_a_global(repeating()))
    running = iter(loader)
    list(itertools.islice(running, 70))
    state, seen, rest = loader.state_dict(), set(SEEN), list(running)
    pipe = in_a_global(repeating())
    SEEN.update(seen)
    assert list(loader_of(pipe, state)) == rest


def test_a_container_that_is_only_read_costs_no_replay():
    wanted, source = {1, 4, 9}, Counted()
    pipe = IterableWrapper(range(600)).map(source).filter(lambda number: number % 10 in wanted)
    state, rest = saved_and_rest(pipe, 150)
    source.calls = 0
    assert list(loader_of(pipe, state)) == rest
    assert source.calls == 100


class Counted:
    calls = 0

    def __call__(self, number):
        self.calls += 1
        return number
