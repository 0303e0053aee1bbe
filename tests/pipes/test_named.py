"""Resuming after a mixture's weights and named sources have changed."""

import random
from collections import Counter
from itertools import cycle, islice

import pytest
import torch

from typedmp import DataLoader, StateError
from typedmp.pipes import (
    DataLoader2,
    FileLister,
    IterableWrapper,
    MultiProcessingReadingService,
    Packed,
    SampleMultiplexer,
)

COUNT = 160


def tokens_of(number):
    """Each token is in one document alone. Its source is its first digit."""
    return [number * 10 + place for place in range(1 + number % 7)]


def source(name, count=COUNT):
    first = (1 + "abcd".index(name)) * 10_000
    numbers = IterableWrapper(range(first, first + count))
    return numbers.map(tokens_of).shuffle(buffer_size=5).named(name)


def all_tokens(name):
    return [token for document in source(name) for token in document]


def mix(weights, size=None):
    return SampleMultiplexer({source(name): each for name, each in weights.items()}, size=size)


def loader_of(pipe, state=None, **options):
    loader = DataLoader(pipe, **{"batch_size": None, "collate_fn": same, "seed": 0} | options)
    if state is not None:
        loader.load_state_dict(state)
    return loader


def same(item):
    return item


def flat(item):
    if isinstance(item, Packed):
        return item.tokens[item.segment_ids > 0].tolist()
    return [item] if isinstance(item, int) else [token for part in item for token in flat(part)]


def is_kept(document):
    return document[0] % 30 != 0


def shuffled(pipe):
    return pipe.shuffle(buffer_size=12)


LATER = {
    "nothing": same,
    "shuffle": shuffled,
    "pack": lambda p: p.pack(8),
    "shuffle, map, pack": lambda p: shuffled(p).map(list).pack(8),
    "pack, shuffle": lambda p: shuffled(p.pack(8)),
    "whole documents": lambda p: p.pack(8, whole_documents=True, buffer_rows=6),
    "filter, shuffle": lambda p: shuffled(p.filter(is_kept)),
    "filter, pack, shuffle": lambda p: shuffled(shuffled(p).filter(is_kept).pack(8)),
    "batch, shuffle": lambda p: shuffled(p.batch(2)),
    "shuffle, marker": lambda p: shuffled(p).sharding_filter(),
    "prefetch, pack": lambda p: p.prefetch(5).pack(8).prefetch(3),
    "threads": lambda p: shuffled(p.threadpool_map(list, scheduled_tasks=4)),
}


def run_stages(later, stages, size=None, steps=9, **options):
    """The tokens of each stage. The last runs to the end."""
    state, found = None, []
    for number, weights in enumerate(stages, 1):
        with loader_of(later(mix(weights, size)), state, **options) as loader:
            found.append(flat(islice(loader, None if number == len(stages) else steps)))
            state = loader.state_dict()
    return found


def expected(name, later):
    kept = [doc for doc in source(name) if "filter" not in later or is_kept(doc)]
    return flat(kept)


@pytest.mark.parametrize(("later", "size"), list(zip(LATER, cycle([None, len]))))
def test_each_item_comes_once_whatever_the_weights_and_the_order(later, size):
    stages = [
        {"a": 3, "b": 1},
        {"b": lambda n: 1 + n, "a": 0},
        {"c": 5, "b": lambda n: 2, "a": 1},
        {"a": 1, "d": 1, "c": 1, "b": 1},
    ]
    found = flat(run_stages(LATER[later], stages, size, shards=2))
    assert sorted(found) == sorted(token for name in "abcd" for token in expected(name, later))


@pytest.mark.parametrize("options", [{}, {"shards": 3, "skip_errors": 1, "batch_size": 2}])
@pytest.mark.parametrize("later", LATER)
def test_a_removed_source_costs_only_its_own_held_items_and_keeps_its_place(later, options):
    stages = [
        {"a": 1, "b": 1},
        {"a": 1, "c": 1},
        {"a": 1},
        {"b": 1, "a": 1},
        dict.fromkeys("abc", 1),
    ]
    found = run_stages(LATER[later], stages, steps=5, **options)
    counts = Counter(flat(found))
    assert max(counts.values()) == 1
    assert not set(found[1] + found[2]) & set(all_tokens("b"))
    assert counts.keys() >= set(expected("a", later))
    for name in "bc":
        lost = set(expected(name, later)) - counts.keys()
        assert not lost or (later != "nothing" and max(lost) // 10 % 10_000 < COUNT * 0.8)


@pytest.mark.parametrize(("later", "size"), list(zip(LATER, cycle([len, None]))))
def test_an_unchanged_mixture_resumes_with_the_same_items(later, size):
    weights = {"a": 1, "b": lambda n: 1 + n / 100}
    [whole] = run_stages(LATER[later], [weights], size, shards=2)
    reordered = dict(reversed(weights.items()))
    assert flat(run_stages(LATER[later], [weights, reordered, weights], size, shards=2)) == whole


def test_new_weights_hold_from_the_resume():
    _, after = run_stages(same, [{"a": 1, "b": 0}, {"a": 0, "b": 1}])
    assert sorted(after) == sorted(all_tokens("b"))


@pytest.mark.parametrize("later", [shuffled, lambda p: shuffled(p).pack(4)])
def test_a_source_joins_at_any_step_but_the_last_gathered_batches(later):
    def loader(weights, state=None):
        mixture = SampleMultiplexer({source(name, 12): each for name, each in weights.items()})
        return loader_of(later(mixture), state, shards=2, batch_size=2)

    saving, before, refused = loader({"a": 1, "b": 1}), [], 0
    for batch in saving:
        before += flat(batch)
        try:
            second = loader({"a": 9, "b": lambda n: 1, "c": 1}, saving.state_dict())
            middle = flat(islice(second, 3))
            rest = flat(loader(dict.fromkeys("abcd", 1), second.state_dict()))
        except StateError:
            refused += 1
        else:
            assert sorted(before + middle + rest) == sorted(flat(source(n, 12) for n in "abcd"))
    assert refused <= 1


def test_a_source_cannot_join_a_mixture_that_has_ended_ahead_of_a_step_that_counts():
    state = state_of(mix({"a": 1}).shuffle().enumerate())
    with pytest.raises(StateError, match="'b' cannot join it before the next"):
        loader_of(mix({"a": 1, "b": 1}).shuffle().enumerate(), state)


def test_ranks_that_count_on_the_length_refuse_a_removal():
    state = state_of(mix({"a": 1, "b": 1}), distributed=(0, 2), uneven="drop")
    with pytest.raises(StateError, match='uneven="keep"'):
        iter(loader_of(mix({"a": 1}), state, distributed=(0, 2), uneven="drop"))


def test_workers_and_ranks_may_change_too():
    def loaders(weights, ranks, states=None, **options):
        pipe = shuffled(mix(weights)).pack(8)
        options |= {"shards": 4, "uneven": "keep"}
        return [loader_of(pipe, states, distributed=(r, ranks), **options) for r in range(ranks)]

    first = loaders({"a": 1, "b": 2}, 2, num_workers=2)
    before = flat(islice(loader, 7) for loader in first)
    second = loaders({"c": 1, "b": 1, "a": 5}, 4, [loader.state_dict() for loader in first])
    assert sorted(before + flat(second)) == sorted(flat(map(all_tokens, "abc")))
    assert sum((Counter(each.progress.sources) for each in second), Counter()) == dict.fromkeys(
        "abc", COUNT
    )


def test_dataloader2_resumes_an_endless_mixture_behind_header_and_batch():
    def make(weights):
        mixture = SampleMultiplexer({source(name).cycle(): each for name, each in weights.items()})
        service = MultiProcessingReadingService(2, worker_method="thread")
        return DataLoader2(shuffled(mixture).header(200).batch(2), reading_service=service, seed=0)

    with make({"a": 1, "b": 1}) as saving, make({"c": 1, "a": 2, "b": 0}) as resumed:
        batches = list(islice(saving, 20))
        resumed.load_state_dict(saving.state_dict())
        batches += resumed
    assert len(batches) == 100
    assert max(Counter(flat(batches)).values()) == 1


def test_mixtures_nest_and_cycle():
    def pipe(inner, outer):
        sources = {mix(inner).named("inner"): 1} | {source(n): w for n, w in outer.items()}
        return shuffled(SampleMultiplexer(sources).cycle(2))

    saving = loader_of(pipe({"a": 1, "b": 1}, {"c": 1}))
    before = flat(islice(saving, 3 * COUNT - 5))
    resumed = loader_of(pipe({"b": 1, "a": 7}, {"c": 3}), saving.state_dict())
    assert Counter(before + flat(resumed)) == dict.fromkeys(flat(map(all_tokens, "abc")), 2)
    assert resumed.progress.sources == dict.fromkeys("abc", 2 * COUNT) | {"inner": 4 * COUNT}


def test_progress_counts_each_source_across_resumes():
    saving = loader_of(mix({"a": 1, "b": 1}), shards=2)
    assert saving.progress.sources == {}
    seen = Counter("-abc"[document[0] // 100_000] for document in islice(saving, 30))
    assert saving.progress.sources == seen
    resumed = loader_of(mix({"a": 1, "c": 1}), saving.state_dict(), shards=2)
    assert resumed.progress.sources == seen
    seen.update("-abc"[document[0] // 100_000] for document in islice(resumed, 30))
    assert resumed.progress.sources == seen


def test_a_source_outside_a_mixture_is_counted_and_its_functions_may_be_renamed():
    def pipe(function):
        return shuffled(IterableWrapper(range(50)).map(function).named("n").concat(source("a")))

    saving = loader_of(pipe(same))
    before = list(islice(saving, 20))
    resumed = loader_of(pipe(lambda number: number), saving.state_dict())
    assert sorted(flat(before) + flat(resumed)) == [*range(50), *sorted(all_tokens("a"))]
    assert resumed.progress.sources == {"n": 50, "a": COUNT}


def test_a_batch_from_before_a_change_has_no_address():
    saving = loader_of(shuffled(mix({"a": 1, "b": 1})))
    before = list(islice(saving, 9))
    assert loader_of(saving.dataset, saving.state_dict()).batch_at(0, 3) == before[3]
    state = saving.state_dict()
    for first in 9, 14:
        resumed = loader_of(shuffled(mix({"a": 1, "c": 1})), state)
        *_, last = islice(resumed, 5)
        assert resumed.batch_at(0, first + 4) == last
        with pytest.raises(ValueError, match="other weights"):
            resumed.batch_at(0, 3)
        state = resumed.state_dict()


def test_a_state_stays_small_and_opens_safely(tmp_path):
    numbers = {
        IterableWrapper(range(n * 10**6, (n + 1) * 10**6)).named(str(n)): 1 for n in range(3)
    }
    pipe = SampleMultiplexer(numbers).shuffle(buffer_size=500)
    saving = loader_of(pipe, batch_size=1000)
    batches = iter(saving)
    list(islice(batches, 40))
    torch.save(saving.state_dict(), tmp_path / "state")
    assert (tmp_path / "state").stat().st_size < 8000
    state = torch.load(tmp_path / "state", weights_only=True)
    assert next(iter(loader_of(pipe, state, batch_size=1000))) == next(batches)


def test_files_and_streams_come_and_go_but_a_source_keeps_its_files(tmp_path):
    class Stream:
        def __iter__(self):
            return (f"stream {number}" for number in range(40))

    for name, files in {"web": 9, "wiki": 1}.items():
        for file in range(files):
            lines = (f'"{name} {file} {line}"\n' for line in range(20))
            (tmp_path / f"{name}-{file}.jsonl").write_text("".join(lines))

    def pipe(names, function=str):
        def read(name):
            if name == "stream":
                return IterableWrapper(Stream())
            return FileLister(tmp_path, f"{name}-*").shuffle().open_files().parse_jsonl()

        return shuffled(SampleMultiplexer({read(n).named(n).map(function): 1 for n in names}))

    saving = loader_of(pipe(["web"]), shards=2)
    before, state = list(islice(saving, 30)), saving.state_dict()
    rest = list(loader_of(pipe(["stream", "wiki", "web"], same), state, shards=2))
    assert len(before + rest) == len({*before, *rest}) == 240
    (tmp_path / "web-9.jsonl").write_text('"new"\n')
    with pytest.raises(StateError, match="the files of the source 'web' have changed"):
        loader_of(pipe(["web"]), state, shards=2)


def state_of(pipe, steps=30, **options):
    loader = loader_of(pipe, **options)
    list(islice(loader, steps))
    return loader.state_dict()


def test_a_source_with_other_steps_is_refused_also_when_it_comes_back():
    state = state_of(mix({"a": 1, "b": 1}))
    loader = loader_of(mix({"a": 1}), state)
    next(iter(loader))
    changed = SampleMultiplexer({source("a"): 1, source("b").filter(is_kept): 1})
    for saved in state, loader.state_dict():
        with pytest.raises(StateError, match="the steps of the source 'b' have changed"):
            loader_of(changed, saved)


def test_only_a_named_source_may_come_or_go():
    state = state_of(SampleMultiplexer({source("a"): 1, IterableWrapper(range(99)): 1}))
    assert next(
        iter(loader_of(SampleMultiplexer({IterableWrapper(range(99)): 5, source("a"): 1}), state))
    )
    with pytest.raises(StateError, match="no name has been added or removed"):
        loader_of(mix({"a": 1}), state)


def test_a_step_that_needs_a_removed_item_refuses_and_weight_0_is_the_way_out():
    def pipe(weights):
        return shuffled(mix(weights).flatmap(same))

    saving = loader_of(pipe({"a": 1, "b": 1}))
    found = list(islice(saving, 50))
    with pytest.raises(StateError, match=r"flatmap\(same\).*weight of 0"):
        next(iter(loader_of(pipe({"a": 1}), saving.state_dict())))
    draining = loader_of(pipe({"a": 1, "b": 0}), saving.state_dict())
    found += islice(draining, 400)
    found += loader_of(pipe({"a": 1}), draining.state_dict())
    assert len(found) == len(set(found))
    assert set(found) > set(all_tokens("a"))


@pytest.mark.parametrize(
    "later",
    [
        lambda p: p.apply(iter),
        lambda p: p.fork(2, -1)[0],
        lambda p: p.sharding_round_robin_dispatch(),
    ],
)
def test_a_mixture_that_shards_share_resumes_only_unchanged(later):
    def loader(weight, state=None):
        return loader_of(later(mix({"a": 1, "b": weight}).map(same)), state, shards=2)

    saving = loader(1)
    batches = iter(saving)
    list(islice(batches, 10))
    with pytest.raises(StateError):
        loader(2, saving.state_dict())
    assert loader(1, saving.state_dict()).progress == saving.progress


@pytest.mark.parametrize("seed", range(20))
def test_random_changes_repeat_nothing_and_lose_nothing_of_a_source_that_stays(seed):
    draw = random.Random(seed)
    later = draw.choice(list(LATER))
    stages = [
        {"a": 1}
        | {n: draw.choice([0, 1, 4, lambda n: n % 3]) for n in "bcd" if draw.random() < 0.6}
        for _ in range(5)
    ]
    options = {"shards": draw.randint(1, 3), "batch_size": draw.choice([None, 2])}
    size, steps = draw.choice([None, len]), draw.randint(1, 6)
    counts = Counter(flat(run_stages(LATER[later], stages, size, steps, **options)))
    assert max(counts.values()) == 1
    assert counts.keys() >= set(expected("a", later))


def test_bad_names_are_refused():
    with pytest.raises(ValueError, match=r"2 sources .* are named 'a'"):
        SampleMultiplexer({source("a"): 1, source("a").cycle(): 1})
    with pytest.raises(ValueError, match="printable"):
        source("a").named("two\nlines")
    with pytest.raises(TypeError, match="must be text"):
        source("a").named(3)


def test_many_sources_resume_with_other_weights():
    def pipe(first):
        parts = {
            IterableWrapper(range(n * 9, n * 9 + 9)).named(str(n)): n for n in range(first, 60)
        }
        return shuffled(SampleMultiplexer(parts))

    saving = loader_of(pipe(20))
    before = list(islice(saving, 100))
    assert sorted(before + list(loader_of(pipe(1), saving.state_dict()))) == [*range(9, 540)]
