"""Parts of a saved position that only a few resumes depend on."""

import itertools
import multiprocessing

import torch

from typedmp import DataLoader
from typedmp.pipes import IterableWrapper

FORK = multiprocessing.get_context("fork")


def shuffled(**options):
    generator = torch.Generator().manual_seed(0)
    return DataLoader(range(12), 3, True, generator=generator, collate_fn=list, **options)


def test_each_rank_finds_its_own_in_a_list_of_states():
    def build(rank):
        return DataLoader(IterableWrapper(range(12)), None, distributed=(rank, 2), uneven="keep")

    loaders = [build(0), build(1)]
    running = [iter(loader) for loader in loaders]
    assert [next(running[0]), next(running[1]), next(running[1])] == [0, 1, 3]
    (resumed := build(1)).load_state_dict([loader.state_dict() for loader in loaders])
    assert list(resumed) == [5, 7, 9, 11]


def test_a_state_from_the_last_epoch_has_the_generator_from_before_this_one():
    loader, resumed = shuffled(), shuffled()
    first, running = list(loader), iter(loader)
    head = next(running)
    resumed.load_state_dict(loader.state_dict(behind=2))
    assert (list(resumed), list(resumed)) == (first[-1:], [head, *running])


def test_a_sampler_that_had_ended_does_not_draw_its_end_again():
    loader, resumed = (shuffled(num_workers=1, multiprocessing_context=FORK) for _ in range(2))
    running = iter(loader)
    assert len(list(itertools.islice(running, 3))) == 3
    resumed.load_state_dict(loader.state_dict())
    assert (list(resumed), list(resumed)) == (list(running), list(loader))


def test_batches_that_overtook_another_are_not_given_again():
    class SlowStart:
        released = FORK.Event()

        def __len__(self):
            return 8

        def __getitem__(self, index):
            assert index or self.released.wait(60)
            return index

    options = {"num_workers": 2, "in_order": False, "multiprocessing_context": FORK}
    loader, resumed = (DataLoader(SlowStart(), None, **options) for _ in range(2))
    early = list(itertools.islice(running := iter(loader), 3))
    resumed.load_state_dict(loader.state_dict())
    SlowStart.released.set()
    assert 0 not in early
    assert sorted([*early, *resumed]) == sorted([*early, *running]) == list(range(8))
