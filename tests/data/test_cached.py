import copy
import errno
import json
import multiprocessing
import os
import pickle
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import typedmp
from tests.data.compare import assert_same
from tests.data.memory_datasets import (
    Counted,
    KilledWhileStoring,
    add_keyed_noise,
    add_noise,
)
from tests.effort import UNFORKED
from typedmp import DataLoader, LoaderWarning, cached
from typedmp._ipc import SharedFile

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or file modes")
SAVED = Path(__file__).parent / "saved" / "cache-format-1"


def assert_loaded_once(source, caches=1):
    assert source.loads.min() == 1
    assert source.loads.sum() <= len(source) + 8 * caches


@pytest.fixture(params=["memory", "folder"])
def place(request, tmp_path):
    return {} if request.param == "memory" else {"folder": tmp_path / "cache", "key": "v1"}


@pytest.mark.parametrize(
    ("loader", "options"),
    [
        (DataLoader, {}),
        (DataLoader, {"num_workers": 2}),
        (DataLoader, {"num_workers": 2, "persistent_workers": True}),
        (DataLoader, {"num_workers": 2, "multiprocessing_context": "forkserver"}),
        (torch.utils.data.DataLoader, {"num_workers": 2, "multiprocessing_context": "forkserver"}),
    ],
)
def test_each_sample_is_loaded_once_for_all_workers_and_epochs(place, loader, options):
    if sys.platform == "win32" and "multiprocessing_context" in options:
        pytest.skip("Windows has no fork server")
    source = Counted()
    batches = loader(cached(source, **place), batch_size=3, shuffle=True, **options)
    for _ in range(3):
        seen = [(a[:, 0].tolist(), b[:, -1].tolist()) for a, b in batches]
        assert all(a == b for a, b in seen)
        assert sorted(index for a, _ in seen for index in a) == list(range(12))
    assert_loaded_once(source)


def test_a_worker_that_is_not_forked_fills_the_cache():
    source = Counted()
    dataset = cached(source)
    assert len(list(DataLoader(dataset, num_workers=1, multiprocessing_context=UNFORKED))) == 12
    assert_same(list(dataset), list(cached(Counted())))
    assert_loaded_once(source)


def test_threads_can_fill_it_together(place):
    dataset = cached(Counted(200, 600), **place)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(dataset.__getitem__, [*range(200)] * 3))
    assert_same(list(dataset), [Counted(200, 600)[index] for index in range(200)])


def every_kind():
    image = torch.arange(3 * 40 * 50, dtype=torch.int16).view(40, 50, 3).permute(2, 0, 1)
    return [
        {"image": image, "label": 3, "name": "é", "nothing": None},
        (np.arange(1100, dtype=np.int32), np.arange(4.0).reshape(2, 2).T, np.float32(2)),
        [torch.tensor(1.5), torch.zeros(0, 3), torch.ones(3, dtype=torch.bfloat16)],
    ]


def test_samples_come_back_as_they_were(place):
    large = torch.rand(100, 1000)
    samples = [*every_kind(), [large, large.numpy(), large.T, large[5], large.to_sparse()[0]]]
    dataset = cached(samples, **place)
    list(dataset)
    assert_same(dataset[3][:4], samples[3][:4])
    assert torch.equal(dataset[3][4].to_dense(), large[0])
    assert_same(list(dataset)[:3], samples[:3])
    assert dataset[0]["image"].stride() == samples[0]["image"].stride()


@pytest.mark.parametrize("width", [4, 2000, 100_000])
def test_changing_a_sample_never_changes_the_cache(place, width):
    dataset = cached(Counted(2, width), **place)
    held = []
    for _ in range(3):
        tensor, array = dataset[1]
        assert (tensor == 1).all()
        assert (array == 1).all()
        tensor += 5
        array += 5
        held.append(tensor)
    del dataset
    assert all((tensor == 6).all() for tensor in held)


def test_changing_a_sample_never_changes_the_dataset():
    source = [torch.zeros(2) for _ in range(3)]
    dataset = cached(source).map(lambda tensor: tensor.add_(1).sum().item())
    assert list(dataset) == list(dataset) == [2] * 3
    assert not any(map(torch.any, source))


def test_a_full_cache_keeps_what_it_has(place):
    source = Counted(10, 2**16 - 100)  # a little under 1 MiB each
    dataset = cached(source, megabytes=4, **place)
    for order in (range(10), reversed(range(10)), range(10)):
        source.loads.zero_()
        assert all(dataset[index][0][-1] == index for index in order)
    assert source.loads.tolist() == [0] * 4 + [1] * 6
    assert "4.0 of 4 MiB" in repr(dataset)


def test_a_full_cache_stops_pickling_but_a_few_large_samples_do_not_fill_it():
    large = bytes(2 << 20)
    samples = [large, 1] * 40 + [large] * 40 + [threading.Lock()]
    dataset = cached(samples, megabytes=1)
    assert list(dataset) == samples
    assert dataset[1] == 1
    samples[79] = 2
    assert dataset[79] == 1


def test_a_full_disk_is_a_warning(tmp_path, monkeypatch):
    dataset = cached(Counted(), folder=tmp_path, key="")
    write = SharedFile.write

    def failing(file, offset, data):
        if file is dataset._store._entries:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, offset, data)

    monkeypatch.setattr(SharedFile, "write", failing)
    with pytest.warns(LoaderWarning, match="No space left") as caught:
        assert [tensor[0] for tensor, _ in dataset] == list(range(12))
    assert len(caught) == 1


def test_a_folder_whose_files_have_gone_stale_is_passed_over(tmp_path, monkeypatch):
    filled(tmp_path)
    dataset = cached(Counted(), folder=tmp_path, key="v1")
    read = SharedFile.read

    def failing(file, offset, size):
        if file is dataset._store._entries:
            raise OSError(errno.ESTALE, "Stale file handle")
        return read(file, offset, size)

    monkeypatch.setattr(SharedFile, "read", failing)
    with pytest.warns(LoaderWarning, match="Stale file handle"):
        assert [tensor[0] for tensor, _ in dataset] == list(range(12))


def test_map_runs_in_every_epoch_and_gives_no_warning():
    source = Counted()
    dataset = cached(source).map(add_noise).map(torch.mean)
    first, second = (torch.cat(list(DataLoader(dataset, 4))) for _ in range(2))
    assert first.floor().tolist() == list(range(12))
    assert (first != second).all()
    assert_loaded_once(source)


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"concurrency": 3}, {"num_workers": "auto", "retries": 1}]
)
def test_a_seeded_run_is_the_same_on_an_empty_cache_and_on_a_full_one(options):
    dataset = cached(Counted()).map(add_keyed_noise)
    loads = dataset.dataset.dataset.loads
    empty = list(DataLoader(dataset, 4, True, seed=1, **options))
    assert_same(empty, list(DataLoader(dataset, 4, True, seed=1, **options)))
    filled = loads.tolist()
    assert_same(empty, list(DataLoader(dataset, 4, True, seed=1, **options)))
    assert loads.tolist() == filled


@on_posix
@pytest.mark.parametrize("writes", range(5))
def test_a_killed_writer_leaves_no_entry_and_no_lock(place, writes):
    dataset = cached(KilledWhileStoring(writes), **place)
    worker = multiprocessing.get_context("fork").Process(target=list, args=(dataset,))
    worker.start()
    worker.join()
    assert worker.exitcode == -9
    dataset[0]  # the spot check
    dataset.loads.fill_(1)
    for _ in range(2):
        assert_same(list(dataset), [Counted(6, 2000)[index] for index in range(6)])
    assert dataset.loads.tolist() == [1, 1, 1, 2, 2, 2]


def test_getitems_is_asked_only_for_what_is_missing():
    class Batched(Counted):
        asked = []

        def __getitems__(self, indices):
            self.asked.append(indices)
            return [self[index] for index in indices]

    dataset = cached(Batched(4)).map(lambda sample: sample[0][0])
    dataset[1], dataset[-1], dataset[1]
    for _ in range(2):
        assert [batch.tolist() for batch in DataLoader(dataset, 4)] == [[0, 1, 2, 3]]
    assert Batched.asked == [[0, 2]]


def test_a_cached_subset_is_still_loaded_and_seeded_sample_by_sample():
    source = Counted(8)
    part = typedmp.Subset(typedmp.Subset(source, range(8)), range(6))
    outside = typedmp.Subset(cached(source).map(add_keyed_noise), range(6))
    inside = cached(part).map(add_keyed_noise)
    expected = torch.cat(list(DataLoader(outside, 2, seed=0)))
    for batch_size in (2, 3):
        assert torch.equal(torch.cat(list(DataLoader(inside, batch_size, seed=0))), expected)
    with pytest.raises(IndexError) as caught:
        list(DataLoader(cached(typedmp.Subset(source, [0, 99, 2])), 3))
    assert caught.value.__notes__ == ["Raised while loading sample 1."]


def test_a_limit_under_one_mebibyte_is_printed():
    assert "0.0 of 0.5 MiB" in repr(cached([1], megabytes=0.5))


def test_other_indices_go_to_the_dataset():
    dataset = cached(torch.arange(5))
    with pytest.raises(IndexError):
        dataset[5]
    assert dataset[np.int64(2)] == dataset[torch.tensor(2)] == 2
    with pytest.warns(LoaderWarning, match="loaded every time"):
        assert dataset[torch.tensor([2])].tolist() == [2]
    assert dataset[1:3].tolist() == [1, 2]


def test_a_copy_does_not_see_the_originals_samples():
    dataset = cached([1, 2])
    list(dataset)
    for clone in (copy.deepcopy(dataset), pickle.loads(pickle.dumps(dataset))):
        clone.dataset[0] = 5
        assert (list(clone), list(dataset)) == ([5, 2], [1, 2])


def test_bad_arguments_are_refused(tmp_path):
    class Remote(list):
        async def __getitem__(self, index):
            return index

    for dataset, message in [
        (typedmp.ChainDataset([]), "map-style"),
        (iter([]), "map-style"),
        (typedmp.Dataset(), "__len__"),
        (Remote(), "async"),
        (typedmp.Subset(Remote(), [0]), "async"),
    ]:
        with pytest.raises(TypeError, match=message):
            cached(dataset)
    for options in (
        {"megabytes": -1},
        {"megabytes": "1"},
        {"megabytes": float("nan")},
        {"key": "k"},
        {"folder": tmp_path},
    ):
        with pytest.raises(ValueError, match=next(iter(options))):
            cached([1], **options)
    with pytest.raises(TypeError, match="cannot store sample 1 of list"):
        list(cached([0, threading.Lock()]))


def filled(folder, width=8):
    list(cached(Counted(12, width), folder=folder, key="v1"))


def test_a_folder_outlives_its_cache_and_serves_several_at_once(tmp_path):
    source = Counted()
    one, other = (cached(source, folder=tmp_path, key="v1") for _ in range(2))
    one[0], other[0], other[1], one[1]
    del one, other
    assert_same(list(cached(source, folder=str(tmp_path), key="v1")), list(cached(Counted())))
    assert_loaded_once(source, caches=3)


def test_a_folder_of_format_1_still_loads(tmp_path):
    # Never regenerate the saved folder.
    folder = shutil.copytree(SAVED, tmp_path / "cache")
    for path in (folder, *folder.iterdir()):
        path.chmod(0o700)

    class Deleted(list):
        def __getitem__(self, index):
            raise FileNotFoundError

    for source in (Deleted([None] * 3), every_kind()):
        assert_same(list(cached(source, folder=folder, key="every kind")), every_kind())


def test_a_folder_of_other_data_is_refused_and_kept(tmp_path):
    filled(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match="key 'v1', not 'v2'"):
        cached(Counted(), folder=tmp_path, key="v2")
    with pytest.raises(ValueError, match="length 12, not 13"):
        cached(Counted(13), folder=tmp_path, key="v1")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    for text, message in [
        (json.dumps({"format": 2}), "format 2, not 1"),
        *((text, "damaged") for text in ("", "{", "[]", "{}")),
    ]:
        (tmp_path / "typedmp-cache.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            cached(Counted(), folder=tmp_path, key="v1")


@on_posix
@pytest.mark.parametrize("name", ["", "json", "entries", "index"])
def test_a_folder_that_another_user_could_have_written_is_refused(tmp_path, name, monkeypatch):
    folder = tmp_path / "cache"
    filled(folder)
    path = folder / f"typedmp-cache.{name}" if name else folder
    for mode in (0o720, 0o702):
        path.chmod(mode)
        with pytest.raises(PermissionError, match="written by other users"):
            filled(folder)
    path.chmod(0o700)
    if name:
        path.symlink_to(path.rename(tmp_path / "elsewhere"))
        with pytest.raises(PermissionError, match="symbolic link"):
            filled(folder)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(PermissionError, match="belongs to another user"):
        filled(folder)


@pytest.mark.parametrize("name", ["entries", "index"])
@pytest.mark.parametrize("width", [8, 20_000])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + bytes(len(data) - 100),
        lambda data: bytes(8) + data[8:],
        lambda data: data[:-70] + bytes([data[-70] ^ 1]) + data[-69:],
    ],
)
def test_damaged_entries_are_loaded_again(tmp_path, name, width, damage):
    filled(tmp_path, width)
    path = tmp_path / f"typedmp-cache.{name}"
    path.write_bytes(damage(path.read_bytes()))
    source, expected = Counted(12, width), Counted(12, width)
    for _ in range(2):
        dataset = cached(source, folder=tmp_path, key="v1")
        for index in [*range(11, -1, -1), *range(12)]:
            assert_same(dataset[index], expected[index])
    assert source.loads.sum() <= 12 + 2 * 3 + 3  # both caches compare three, and one is repeated


@on_posix
def test_a_folder_without_locks_is_explained(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.lockf", refuse)
    with pytest.raises(OSError, match=r"cannot lock .* \(No locks available\). Use a local disk"):
        filled(tmp_path)


def test_the_datasets_attributes_are_forwarded_but_not_its_special_methods():
    class Doubled:
        def __init__(self, inner):
            self.inner, self.classes = inner, ["cat", "dog"]

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __len__(self):
            return 4

        def __getitem__(self, index):
            return 2 * self.inner[index]

    dataset = cached(Doubled(typedmp.Subset(range(4), range(4)))).map(lambda n: n + 1)
    assert dataset.classes == ["cat", "dog"]
    assert not hasattr(dataset, "targets")
    for loader in (DataLoader, torch.utils.data.DataLoader):
        assert [batch.tolist() for batch in loader(dataset, 4)] == [[1, 3, 5, 7]]
