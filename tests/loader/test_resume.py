"""From any batch, a new loader goes on as the saving one would have."""

import io
import itertools
import json
import random

import numpy as np
import pytest
import torch
from torch.utils import data
from torch.utils.data.datapipes.iter import IterableWrapper

import typedmp
from tests.effort import some, sweep
from tests.loader import datasets as made
from tests.loader.datasets import Augmented, listed
from typedmp import pipes

EPOCHS = 3
KINDS = {
    "sequential": lambda: {"dataset": Augmented()},
    "shuffle": lambda: {"dataset": Augmented(), "shuffle": True},
    "drop last": lambda: {"dataset": Augmented(), "shuffle": True, "drop_last": True},
    "whole batches": lambda: {"dataset": Augmented(20), "shuffle": True},
    "replacement": lambda: {
        "dataset": Augmented(),
        "sampler": data.RandomSampler(range(23), True, 37, torch.Generator().manual_seed(5)),
    },
    "batch sampler": lambda: {
        "dataset": Augmented(),
        "batch_size": 1,
        "batch_sampler": [[3, 1], [4], [1, 5, 9], [2, 6]],
    },
    "drawing sampler": lambda: {"dataset": Augmented(), "sampler": made.DrawingSampler(23)},
    "cursor sampler": lambda: {"dataset": Augmented(), "sampler": made.CursorSampler(23)},
    "rewinding sampler": lambda: {"dataset": Augmented(), "sampler": made.RewindingSampler(23)},
    "counting dataset": lambda: {"dataset": made.Counting(), "shuffle": True},
    "stream": lambda: {"dataset": made.Stream()},
    "rewinding stream": lambda: {"dataset": made.Rewinding()},
    "cursor stream": lambda: {"dataset": made.CursorStream()},
    "torch pipe": lambda: {
        "dataset": IterableWrapper([(n,) for n in range(23)]).shuffle().sharding_filter()
    },
}
REPLAYED = ("drawing sampler", "stream", "torch pipe")


def build(kind, **options):
    return typedmp.DataLoader(**{"batch_size": 5, "collate_fn": listed, **KINDS[kind](), **options})


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    file.seek(0)
    return json.loads(json.dumps(torch.load(file, weights_only=True)))


def seed_globals(seed):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)


def record(loader, epochs):
    """Each batch and each end of an epoch, with the state before it."""
    states, events = [loader.state_dict()], []
    with loader:
        for _ in range(epochs):
            for batch in loader:
                events.append(batch)
                states.append(loader.state_dict())
            events.append("end")
            states.append(loader.state_dict())
    return states, events


def only_order(events):
    return [e if e == "end" else [sample[0] for sample in e] for e in events]


def check(kind, saving, loading, every=1):
    view = only_order if saving.get("seed") is None else list
    seed_globals(0)
    states, events = record(build(kind, **saving), EPOCHS)
    for done in range(0, len(events) * 2 // EPOCHS + 1, every):
        seed_globals(99)
        loader = build(kind, **loading)
        loader.load_state_dict(through_a_file(states[done]))
        again, rest = record(loader, events[done:].count("end"))
        assert view(rest) == view(events[done:]), f"resumed after {done} events"
        if loading.get("num_workers") and done != every:
            continue
        # A state saved by the resumed run must be as good.
        loader = build(kind, **loading)
        loader.load_state_dict(through_a_file(again[1]))
        assert view(record(loader, rest[1:].count("end"))[1]) == view(rest[1:])


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_without_workers(kind, seed):
    check(kind, {"seed": seed}, {"seed": seed})


# The others differ only in what the training process does, so each gets one setting at most.
STATE_IN_WORKERS = ["counting dataset", "stream", "rewinding stream", "cursor stream", "torch pipe"]
SETTINGS = [(None, False), (None, True), (3, True)]
WITH_WORKERS = [
    (kind, *setting)
    for kind, own in zip(KINDS, itertools.cycle(SETTINGS))
    if kind in STATE_IN_WORKERS or kind in some(KINDS, 2, start=1)
    for setting in (SETTINGS if kind in STATE_IN_WORKERS else [own])
]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "seed", "persistent"), WITH_WORKERS)
def test_with_workers(kind, seed, persistent):
    if kind == "stream" and seed is None and persistent:
        pytest.skip("its later epochs are random draws inside workers, which need seed=")
    options = {"seed": seed, "num_workers": 2, "persistent_workers": persistent}
    check(kind, options, options, every=5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This state splits its data")
@sweep(
    kind=["stream", "cursor stream", "shuffle", "cursor sampler"], workers=[(3, 2), (2, 0), (0, 2)]
)
def test_with_another_number_of_workers(kind, workers):
    saving, loading = workers
    states, events = record(build(kind, seed=3, num_workers=saving), 2)
    for done in (1, 4, events.index("end") + 1):
        loader = build(kind, seed=3, num_workers=loading)
        loader.load_state_dict(states[done])
        assert record(loader, events[done:].count("end"))[1] == events[done:]


@pytest.mark.parametrize(
    ("kind", "workers"),
    [(kind, 0) for kind in KINDS]
    + [
        pytest.param(kind, 2, marks=pytest.mark.slow)
        for kind in ["shuffle", "rewinding sampler", *STATE_IN_WORKERS]
    ],
)
def test_a_state_from_some_batches_ago(kind, workers):
    """Each is taken in the loop or just after it, and may lie up to two epochs back."""
    found, events, batches = [], [], []
    with build(kind, seed=3, num_workers=workers) as loader:
        for _ in range(EPOCHS):
            for batch in itertools.chain(loader, ["end"]):
                events.append(batch)
                batches += [(len(events), loader.progress)] * (batch != "end")
                for behind in (n for n in (1, 3, 8) if n < len(batches)):
                    found.append((*batches[-1 - behind], loader.state_dict(behind=behind)))
    for done, progress, state in some(found[:: 11 if workers else 1], 2, start=1):
        resumed = build(kind, seed=3, num_workers=workers)
        resumed.load_state_dict(through_a_file(state))
        assert resumed.progress == progress
        assert record(resumed, events[done:].count("end"))[1] == events[done:]


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_from_before_the_first_batch(kind):
    loader, resumed = build(kind, seed=3), build(kind, seed=3)
    whole = list(loader)
    resumed.load_state_dict(loader.state_dict(behind=len(whole)))
    assert resumed.progress == typedmp.Progress(0, -1, 0)
    assert list(resumed) == whole


def test_without_a_seed_a_state_from_the_last_epoch_gives_the_order_of_this_one():
    loader, resumed = (build("shuffle", dataset=[(n,) for n in range(23)]) for _ in range(2))
    first, batches = list(loader), iter(loader)
    second = [next(batches)]
    resumed.load_state_dict(loader.state_dict(behind=3))
    assert only_order([*resumed, *resumed]) == only_order([*first[-2:], *second, *batches])


@pytest.mark.parametrize(("behind", "cause"), [(9, "from 0 to 8"), (-1, "from 0"), (3, "the 2 b")])
def test_how_far_back_a_state_can_be(behind, cause):
    after(2, loader := build("shuffle"))
    with pytest.raises(ValueError, match=cause):
        loader.state_dict(behind=behind)


def test_with_the_loaders_own_generator():
    def loader(seed):
        return build("shuffle", generator=torch.Generator().manual_seed(seed))

    states, events = record(loader(0), 3)
    for done in range(8):
        resumed = loader(1)
        resumed.load_state_dict(states[done])
        rest = record(resumed, events[done:].count("end"))[1]
        assert only_order(rest) == only_order(events[done:])


def after(batches, loader):
    got = list(itertools.islice(loader, batches))
    return got, loader.state_dict()


@pytest.mark.parametrize("kind", ["shuffle", "rewinding stream"])
def test_what_was_delivered_is_not_loaded_again(kind):
    _, state = after(3, build(kind))
    loader = build(kind)
    loader.load_state_dict(state)
    assert sum(map(len, loader)) == loader.dataset.loads == 8


@pytest.mark.parametrize("kind", REPLAYED)
def test_a_replay_that_is_checked_gives_no_warning(kind):
    _, state = after(2, build(kind))
    loader = build(kind)
    loader.load_state_dict(state)
    assert sum(map(len, loader)) == 13


def test_without_a_seed_the_epochs_first_draws_do_not_repeat():
    first, state = after(2, build("sequential", num_workers=2))
    loader = build("sequential", num_workers=2)
    loader.load_state_dict(state)
    numbers = [number for batch in [*first, *loader] for s in batch for number in s[1:]]
    assert len(set(numbers)) == 23 * 4


class SlowStart(Augmented):
    def __init__(self, gate):
        super().__init__(40)
        self.gate = gate

    def __getitem__(self, index):
        if index == 0:
            self.gate.wait(60)
        return super().__getitem__(index)


@pytest.mark.usefixtures("impatient")
def test_out_of_order_resumes_with_what_was_overtaken():
    gate = torch.multiprocessing.Event()
    options = {"seed": 1, "num_workers": 2, "in_order": False, "collate_fn": listed}
    first, state = after(6, typedmp.DataLoader(SlowStart(gate), 2, **options))
    assert 0 not in [sample[0] for batch in first for sample in batch]
    gate = torch.multiprocessing.Event()
    gate.set()
    loader = typedmp.DataLoader(SlowStart(gate), 2, **options)
    loader.load_state_dict(state)
    undisturbed = typedmp.DataLoader(Augmented(40), 2, seed=1, collate_fn=listed)
    assert sorted([*first, *loader]) == list(undisturbed)


class Holes(Augmented):
    def __getitem__(self, index):
        return 1 // (index % 8 - 1), index


def test_the_allowance_of_skip_errors_carries_on():
    _, state = after(3, typedmp.DataLoader(Holes(), 5, skip_errors=2))
    loader = typedmp.DataLoader(Holes(), 5, skip_errors=2)
    loader.load_state_dict(state)
    with pytest.raises(ZeroDivisionError, match="sample 17"):
        list(loader)


def test_a_state_taken_at_a_limit():
    whole = list(build("shuffle", seed=1))
    loader = build("shuffle", seed=1, num_workers=2)
    batches = iter(loader)
    batches.limit(2)
    assert list(batches) == whole[:2]
    resumed = build("shuffle", seed=1)
    resumed.load_state_dict(loader.state_dict())
    assert list(resumed) == whole[2:]


def test_set_epoch_keeps_the_position_only_in_the_saved_epoch():
    loader = build("shuffle", seed=1)
    whole = [list(loader), list(loader)]
    _, state = after(2, build("shuffle", seed=1))
    for epoch, expected in enumerate([whole[0][2:], whole[1]]):
        loader.load_state_dict(state)
        loader.set_epoch(epoch)
        assert list(loader) == expected


def test_the_state_carries_the_samplers_epoch():
    def loader():
        return build("sequential", sampler=data.DistributedSampler(range(23), 1, 0), seed=0)

    saving, resumed = loader(), loader()
    saving.sampler.set_epoch(4)
    batches = iter(saving)
    next(batches)
    resumed.load_state_dict(saving.state_dict())
    assert list(resumed) == list(batches)


def test_loading_into_running_persistent_workers_rewinds_them():
    with build("shuffle", seed=1, num_workers=2, persistent_workers=True) as loader:
        batches = iter(loader)
        next(batches)
        state = loader.state_dict()
        rest = list(batches)
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        assert list(loader) == rest


class Unsaveable(made.Stream):
    def state_dict(self, samples_so_far):
        raise AssertionError

    def load_state_dict(self, state):
        raise AssertionError


def test_a_state_dict_of_another_convention_stops_nothing():
    first, state = after(2, typedmp.DataLoader(Unsaveable(), 5, seed=0, collate_fn=listed))
    loader = typedmp.DataLoader(Unsaveable(), 5, seed=0, collate_fn=listed)
    loader.load_state_dict(state)
    assert sorted(s[0] for batch in [*first, *loader] for s in batch) == list(range(23))


class Interrupted(made.Rewinding):
    def __iter__(self):
        for sample in super().__iter__():
            if self.loads == 8:
                raise KeyboardInterrupt
            yield sample


def test_a_state_saved_after_ctrl_c_includes_the_batch_that_was_being_loaded():
    loader = typedmp.DataLoader(Interrupted(), 5, seed=0, collate_fn=listed)
    batches = iter(loader)
    first = next(batches)
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    with pytest.raises(RuntimeError, match="stopped by KeyboardInterrupt"):
        next(batches)
    resumed = build("rewinding stream", seed=0)
    resumed.load_state_dict(loader.state_dict())
    assert [first, *resumed] == list(build("rewinding stream", seed=0))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("as_pipe", [False, True])
def test_a_state_saved_at_an_error_retries_the_failed_batch(as_pipe, workers):
    def loader(bad):
        source = (pipes.IterableWrapper if as_pipe else pipes.SequenceWrapper)(range(20))
        checked = source.map(lambda n: n if n != bad else 1 // 0)
        return typedmp.DataLoader(checked, 3, num_workers=workers, collate_fn=listed)

    failing, got = loader(bad=10), []
    with pytest.raises(ZeroDivisionError):
        got.extend(failing)
    mended = loader(bad=None)
    mended.load_state_dict(failing.state_dict())
    assert [*got, *mended] == list(loader(bad=None))


@pytest.mark.parametrize("behind", [0, 1])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_look_at_a_batch_inside_the_loop_leaves_the_loops_position(workers, behind):
    def new():
        return typedmp.DataLoader(range(12), 2, shuffle=True, seed=0, num_workers=workers)

    running = iter(loader := new())
    batches = [next(running).tolist()]
    next(iter(loader))
    batches += [next(running).tolist() for _ in range(2)]
    assert (loader.progress.epoch, loader.progress.step) == (0, 2)
    (resumed := new()).load_state_dict(loader.state_dict(behind=behind))
    batches += [each.tolist() for each in (*running, *loader)]
    assert [each.tolist() for each in (*resumed, *resumed)] == batches[3 - behind :]


def test_a_look_just_before_saving_is_not_taken_for_the_loop():
    running = iter(loader := typedmp.DataLoader(range(6), None))
    assert [next(running), next(running), next(iter(loader))] == [0, 1, 0]
    (resumed := typedmp.DataLoader(range(6), None)).load_state_dict(loader.state_dict())
    assert list(resumed) == [2, 3, 4, 5]


def test_a_short_loop_after_a_kept_preview_is_saved():
    preview = iter(loader := typedmp.DataLoader(range(6), None))
    assert (next(preview), list(itertools.islice(loader, 3))) == (0, [0, 1, 2])
    (resumed := typedmp.DataLoader(range(6), None)).load_state_dict(loader.state_dict())
    assert list(resumed) == [3, 4, 5]


def test_a_state_is_refused_after_a_look_that_is_as_long_as_the_loop():
    running = iter(loader := typedmp.DataLoader(range(6), None))
    assert (next(running), next(iter(loader))) == (0, 0)
    with pytest.raises(typedmp.StateError, match="two iterators"):
        loader.state_dict()


def test_a_state_is_refused_while_either_of_two_iterators_may_be_the_loops():
    preview = iter(loader := typedmp.DataLoader(range(6), None))
    assert (len(list(loader)), next(preview)) == (6, 0)
    with pytest.raises(typedmp.StateError, match="two iterators"):
        loader.state_dict()


def test_set_epoch_keeps_a_loaded_position_after_a_look_at_it():
    def new():
        return typedmp.DataLoader(range(12), None, shuffle=True, seed=0)

    running = iter(loader := new())
    next(running)
    (resumed := new()).load_state_dict(loader.state_dict())
    next(iter(resumed))
    resumed.set_epoch(0)
    assert [*resumed, *resumed] == [*running, *loader]


@pytest.mark.parametrize("steps", [3, 12], ids=["in the first", "after both"])
def test_two_loaders_without_a_seed_do_not_draw_the_same_order(steps):
    def new():
        return [typedmp.DataLoader(range(12), None, shuffle=True) for _ in range(2)]

    first, second = loaders = new()
    list(second)
    running = iter(first)
    list(itertools.islice(running, steps if steps < 12 else None))
    states = [each.state_dict() for each in loaders]
    expected = [*(running if steps < 12 else first), *second, *first, *second]
    for loader, state in zip(resumed := new(), states, strict=True):
        loader.load_state_dict(state)
    assert [item for loader in resumed * 2 for item in loader] == expected


def test_one_state_without_a_seed_gives_two_loaders_the_same_order():
    saved, *others = (typedmp.DataLoader(range(12), None, shuffle=True) for _ in range(3))
    list(saved)
    state, expected = saved.state_dict(), list(saved)
    for loader in others:
        loader.load_state_dict(state)
    assert list(map(list, others)) == [expected] * 2


def test_a_resume_warns_of_the_first_epochs_order_a_second_time():
    def new():
        return typedmp.DataLoader(range(12), sampler=data.DistributedSampler(range(12), 2, 0))

    list(saved := new())
    (resumed := new()).load_state_dict(saved.state_dict())
    with pytest.warns(UserWarning, match="shuffles as it did in the last epoch"):
        iter(resumed)


def test_a_sampler_that_counts_its_epochs_resumes_twice_in_one():
    class Counting(data.Sampler):
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            self.epoch += 1
            return iter(random.Random(self.epoch).sample(range(12), 12))

    def new():
        return typedmp.DataLoader(range(12), None, sampler=Counting(), seed=0)

    whole, loader, items = new(), new(), []
    for _ in range(2):
        items += itertools.islice(loader, 3)
        state, loader = loader.state_dict(), new()
        loader.load_state_dict(state)
    assert [*items, *loader, *loader] == [*whole, *whole]


@pytest.mark.parametrize("is_running", [False, True])
def test_a_count_of_epochs_that_starts_again_after_a_resume_is_refused(is_running):
    def train(epochs, state=None, **options):
        sampler = data.DistributedSampler(range(12), 2, 0)
        loader = typedmp.DataLoader(range(12), None, sampler=sampler, seed=0, **options)
        if state is not None:
            loader.load_state_dict(state)
        for epoch in epochs:
            sampler.set_epoch(epoch)
            for item in loader:
                yield item, loader.state_dict()
            yield "end", loader.state_dict()

    items, states = zip(*train(range(5)), strict=True)
    done, first, right = (16, 2, 5) if is_running else (21, 3, 0)
    state, seen = states[done - 1], []
    assert tuple(item for item, _ in train(range(first, 5), state)) == items[done:]
    with pytest.raises(typedmp.StateError, match="counts from the start again"):
        seen += (item for item, _ in train(range(2), state))
    assert tuple(seen) == items[done : done + right]
    assert (
        tuple(item for item, _ in train(range(2), state, strict_resume=False))[-7:] == items[7:14]
    )
