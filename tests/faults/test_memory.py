"""What batches cost, with shared memory and without."""

import gc
import os
import tempfile

import psutil
import pytest
import torch

from tests.faults.support import MIB, Items, load, mapped_slots


def mixed(index):
    large = torch.full((MIB // 4,), index, dtype=torch.int32)
    return large, large[:5000].numpy().copy(), index


@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.parametrize("backing", ["memfd", "posix", "file", "none"])
def test_every_backing_gives_the_same_batches(monkeypatch, tmp_path, backing, method):
    def choose(_):  # a fork server keeps the environment that it started with
        os.environ["TYPEDMP_SHARED_MEMORY"] = backing
        tempfile.tempdir = str(tmp_path)

    if method == "fork":
        monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", backing)
    options = {"batch_size": 2, "persistent_workers": True, "worker_init_fn": choose}
    with load(Items(12, mixed), method, **options) as loader:
        held = list(loader)
        assert (loader.stats().shared_memory_bytes == 0) == (backing == "none")
        assert os.listdir(tmp_path) == []
    for large, small, indices in held:
        assert (large == indices[:, None]).all()
        assert (small == indices[:, None]).all()
    assert torch.cat([batch[2] for batch in held]).tolist() == list(range(12))


def test_an_unknown_backing_is_refused(monkeypatch):
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", "shm")
    with pytest.raises(ValueError, match="TYPEDMP_SHARED_MEMORY must be one of"):
        iter(load(Items(2)))


def test_held_batches_cost_their_size_and_few_descriptors(census):
    iterator = iter(load(Items(100, lambda index: torch.full((MIB // 8,), index))))
    held = [next(iterator) for _ in range(46)]
    descriptors = psutil.Process().num_fds()
    held += [next(iterator) for _ in range(46)]
    assert psutil.Process().num_fds() <= descriptors + 6
    del iterator
    assert [(int(b.min()), int(b.max())) for b in held] == [(n, n) for n in range(92)]
    assert census.leaks() == {"mappings": 92}
    assert resident_in_slots() < 1.05 * 92 * MIB
    held.clear()
    assert not census.leaks()


def resident_in_slots():
    maps = psutil.Process().memory_maps(grouped=False)
    return sum(each.rss for each in maps if "memfd:typedmp" in each.path)


def test_keeping_a_small_part_of_each_batch_holds_no_slot(census):
    loader = load(Items(200, mixed), batch_size=2, persistent_workers=True)
    kept = [(small, indices) for _, small, indices in loader]
    assert loader.stats().shared_memory_bytes < 40 * MIB
    loader.close()
    assert len(mapped_slots()) == census.mappings
    assert all((small == indices[:, None]).all() for small, indices in kept)


def test_a_view_keeps_its_batch_through_later_epochs():
    with load(Items(20, mixed), persistent_workers=True) as loader:
        views = [large[::1000].numpy() for _ in range(2) for large, _, _ in loader]
    assert [set(view) for view in views] == [{n} for n in range(20)] * 2


def test_slots_are_given_back_after_a_spell_of_holding():
    with load(Items(150, mixed), persistent_workers=True) as loader:
        list(loader)
        assert loader.stats().shared_memory_bytes > 150 * MIB
        assert sum(1 for _ in loader) == 150
        assert loader.stats().shared_memory_bytes < 30 * MIB


def test_garbage_collection_in_a_forked_worker_does_not_copy_the_heap():
    def copied_by_a_collection(_):
        before = psutil.Process().memory_full_info().uss
        gc.collect()
        return psutil.Process().memory_full_info().uss - before

    heap = [[] for _ in range(500_000)]  # about 30 MiB that a collection would write to
    (copied,) = load(Items(1, copied_by_a_collection), num_workers=1)
    assert copied < len(heap) * 8


@pytest.mark.usefixtures("no_gc")
def test_epochs_leave_nothing_for_the_collector(census):
    loader = load(Items(6, mixed))
    for epoch in range(10):
        for _ in zip(range(epoch), loader, strict=False):
            pass
    del _
    assert not census.leaks()
