"""With no workers, quick batches skip the task and the reply. Nothing but speed may show that."""

import gc
import math
import time
import weakref

import pytest
import torch
from torch.utils.data import Subset, TensorDataset

import typedmp
from typedmp._engine import Meter, epoch
from typedmp._loader.sources.direct import DirectBatches

SHAPES = [
    pytest.param({}, id="in order"),
    pytest.param({"shuffle": True}, id="shuffled"),
    pytest.param({"shuffle": True, "drop_last": True}, id="drop_last"),
    pytest.param({"sampler": [*range(22, 0, -1)]}, id="a list"),
]


class Numbers:
    """Calls `at_ten` the first time that it loads its tenth sample."""

    def __init__(self, at_ten=None):
        self.at_ten, self.loaded = at_ten, []

    def __len__(self):
        return 22

    def __getitem__(self, index):
        self.loaded.append(index)
        if len(self.loaded) == 10 and self.at_ten is not None:
            return self.at_ten() or index
        return index


def make(dataset, shape, loader=typedmp.DataLoader):
    torch.manual_seed(3)
    return loader(dataset, 4, **shape)


def outcomes(batches):
    """Each call's batch or error, to the end."""
    seen = []
    while True:
        try:
            seen.append(next(batches).tolist())
        except StopIteration:
            return seen
        except BaseException as error:
            seen.append((type(error), str(error), getattr(error, "__notes__", None)))


@pytest.fixture
def both_ways(monkeypatch):
    """Runs a function with tasks and then without, and returns what both gave."""
    loads, load = [], DirectBatches.load
    monkeypatch.setattr(DirectBatches, "load", lambda self: loads.append(1) or load(self))

    def run(function):
        monkeypatch.setattr(epoch, "_QUICK_SECONDS", 0)
        with_tasks = function()
        assert not loads
        monkeypatch.setattr(epoch, "_QUICK_SECONDS", math.inf)
        assert function() == with_tasks
        assert loads
        return with_tasks

    return run


def raising(error):
    def fail():
        raise error("at ten")

    return fail


@pytest.mark.parametrize("shape", SHAPES)
def test_batches_calls_and_counts_are_torchs(both_ways, shape):
    def run(loader_class=typedmp.DataLoader):
        loader = make(dataset := Numbers(), shape, loader_class)
        batches = [*outcomes(iter(loader)), *outcomes(iter(loader))]
        if loader_class is typedmp.DataLoader:
            stats = loader.stats()
            assert (stats.batches, stats.samples) == (len(batches), len(dataset.loaded))
        return batches, dataset.loaded, torch.rand(1).item()

    assert both_ways(run) == run(torch.utils.data.DataLoader)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "mishap",
    [raising(ValueError), raising(StopIteration), raising(KeyboardInterrupt), lambda: "no number"],
    ids=["error", "StopIteration", "Ctrl-C", "collation"],
)
def test_a_mishap_shows_alike_and_a_state_redoes_its_batch(both_ways, shape, mishap):
    def run():
        loader = make(Numbers(mishap), shape)
        batches = iter(loader)
        next(batches), next(batches)
        with pytest.raises(BaseException, match=r"at ten|StopIteration|str") as caught:
            next(batches)
        state, rest = loader.state_dict(), outcomes(batches)
        resumed = make(Numbers(), shape)
        resumed.load_state_dict(state)
        return getattr(caught.value, "__notes__", None), rest, outcomes(iter(resumed))

    notes, rest, resumed = both_ways(run)
    whole = outcomes(iter(make(Numbers(), shape)))
    assert resumed == whole[2:]
    assert rest == whole[3 if notes else 2 :]  # only an interrupted batch is loaded again


@pytest.mark.parametrize("shape", SHAPES)
def test_a_state_from_a_signal_handler_holds_the_batch_being_loaded(both_ways, shape):
    def run():
        states = []
        loader = make(Numbers(lambda: states.append(loader.state_dict())), shape)
        whole = outcomes(iter(loader))
        resumed = make(Numbers(), shape)
        resumed.load_state_dict(states[0])
        return whole, outcomes(iter(resumed))

    whole, resumed = both_ways(run)
    assert resumed == whole[2:]


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_new_batch_size_takes_effect_as_in_torch(both_ways, drop_last):
    def run(loader_class=typedmp.DataLoader):
        loader = make(Numbers(), {"drop_last": drop_last}, loader_class)
        batches = iter(loader)
        first = [next(batches).tolist() for _ in range(2)]
        loader.batch_sampler.batch_size = 3
        return first + outcomes(batches)

    assert both_ways(run) == run(torch.utils.data.DataLoader)


def test_rng_gives_the_same_draws(both_ways):
    class Dice(Numbers):
        def __getitem__(self, index):
            return typedmp.rng().random()

    batches = both_ways(lambda: outcomes(iter(make(Dice(), {}))))
    assert len({draw for batch in batches for draw in batch}) == 22


def test_a_batch_that_ctrl_c_keeps_from_the_loop_is_in_the_state(both_ways):
    def run():
        loader = make(Numbers(), {})
        batches = iter(loader)
        next(batches), next(batches)
        with pytest.MonkeyPatch.context() as patch:  # the last thing that `next` does
            patch.setattr(Meter, "waited", lambda *_: raising(KeyboardInterrupt)())
            with pytest.raises(KeyboardInterrupt):
                next(batches)
        resumed = make(Numbers(), {})
        resumed.load_state_dict(loader.state_dict())
        return next(iter(resumed)).tolist()

    assert both_ways(run) == [8, 9, 10, 11]


def test_large_batches_are_recycled_however_quick_they_are(monkeypatch):
    monkeypatch.setattr(epoch, "_QUICK_SECONDS", math.inf)
    samples = [torch.tensor(n).expand(600_000) for n in range(8)]
    # Only a storage that torch allocated can be resized.
    assert not any(batch.untyped_storage().resizable() for batch in typedmp.DataLoader(samples))


def test_closing_during_a_load_drops_that_batch(both_ways):
    def run():
        loader = make(Numbers(lambda: loader.close()), {})
        return len(outcomes(iter(loader)))

    assert both_ways(run) == 2


def test_an_error_in_a_subsets_indices_is_raised_once(both_ways):
    def run():
        rows = Subset(TensorDataset(torch.arange(22)), Numbers(raising(OSError)))
        batches = iter(make(rows, {}))
        with pytest.raises(OSError, match="at ten"):
            list(batches)
        return next(batches)[0].tolist()

    assert both_ways(run) == [12, 13, 14, 15]


def test_a_closed_loader_lets_go_of_tensors_that_were_replaced(both_ways):
    def run():
        loader = make(table := TensorDataset(torch.arange(22)), {})
        old, batches = weakref.ref(table.tensors[0]), iter(loader)
        next(batches), next(batches)
        table.tensors = (torch.arange(22),)
        loader.close()
        gc.collect()
        return old()

    assert both_ways(run) is None


def test_waiting_after_quick_batches_is_not_counted_as_computing():
    class Stalls(Numbers):
        def __getitem__(self, index):
            time.sleep(0.05 * (index in (10, 11)))
            return index

    loader = typedmp.DataLoader(Stalls())
    list(loader)
    stats = loader.stats()
    assert stats.fetch_seconds - stats.cpu_seconds > 0.04
