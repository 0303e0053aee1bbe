"""What a worker makes arrives intact, and stays so for as long as it is held."""

import gc
import io
import os
import sys
import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import typedmp
from tests.effort import UNFORKED
from tests.parity.compare import describe
from typedmp import sharing
from typedmp._transport import reader

LARGE = 100_000


class Tagged(torch.Tensor):
    pass


def kinds(side):
    grid = torch.arange(float(side * side)).reshape(side, side) % 100
    waves = torch.complex(grid, -grid)
    scales, zeros = torch.full((side,), 0.5), torch.zeros(side, dtype=torch.int64)
    frozen = np.arange(side * side)
    frozen.flags.writeable = False
    with warnings.catch_warnings(action="ignore"):
        return {
            "strided nested": torch.nested.nested_tensor([grid[:1], grid]),
            "jagged": torch.nested.nested_tensor([grid[:1], grid], layout=torch.jagged),
            "coo": grid.to_sparse(),
            "csr": grid.to_sparse_csr(),
            "csc": grid.to_sparse_csc(),
            "bsr": grid.to_sparse_bsr((2, 2)),
            "bsc": grid.to_sparse_bsc((2, 2)),
            "per tensor": torch.quantize_per_tensor(grid, 0.5, 3, torch.quint8),
            "per channel": torch.quantize_per_channel(grid, scales, zeros, 0, torch.qint8),
            "conjugate": waves.conj(),
            "negative": waves.conj().imag,
            "bfloat16": grid.bfloat16(),
            "float8": grid.to(torch.float8_e4m3fn),
            "uint16": grid.to(torch.uint16),
            "empty": torch.empty(0, side),
            "scalar": torch.tensor(True),
            "transposed": grid.t(),
            "gaps": grid[1:, ::2],
            "expanded": grid[0].expand(side, side),
            "subclass": grid.as_subclass(Tagged),
            "parameter": torch.nn.Parameter(grid),
            "requires grad": grid.clone().requires_grad_(),
            "array": grid.numpy(),
            "fortran array": np.asfortranarray(grid.numpy()),
            "strided array": grid.numpy()[::2, ::-1],
            "read-only array": frozen,
            "dates": frozen.astype("datetime64[s]"),
            "records": np.zeros(side * side, dtype=[("a", ">i4"), ("b", "S3")]),
            "objects": np.array([None, "a"] * side, dtype=object),
            "bytes": bytes(range(256)) * side * 20,
        }


def ends(tensor):
    return {int(tensor.min()), int(tensor.max())}


def as_is(sample):
    return sample


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("memory", ["", "file", "none"])
def test_every_kind_at_every_size(memory, monkeypatch):
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", memory)
    made = [kinds(side) for side in (4, 80, 520)]
    loader = typedmp.DataLoader(made, None, num_workers=1, collate_fn=as_is)
    for sent, got in zip(made, loader, strict=True):
        sent["read-only array"] = sent["read-only array"].copy()  # as from torch's loader
        assert [name for name in sent if describe(sent[name]) != describe(got[name])] == []
        assert got["transposed"].stride() == sent["transposed"].stride()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("memory", ["", "none"])
def test_every_kind_in_a_short_list_or_dict(memory, monkeypatch):
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", memory)
    label = torch.tensor(7)
    values = [v for side in (4, 80, 520) for v in kinds(side).values() if torch.is_tensor(v)]
    made = [batch for value in values for batch in ([value, label], {"y": label, "x": value})]
    made += [[], {}, {1: label}, {("a", 2): label}, [label + n for n in range(9)]]
    loader = typedmp.DataLoader(made, None, num_workers=1, collate_fn=as_is)
    assert list(map(describe, loader)) == list(map(describe, made))


def test_a_tensor_that_a_batch_holds_twice_arrives_as_one():
    ids = torch.arange(4)
    (batch,) = typedmp.DataLoader([{"ids": ids, "labels": ids}], None, num_workers=1)
    assert batch["ids"] is batch["labels"]


def test_dropping_a_batch_runs_no_python_in_which_ctrl_c_would_be_lost():
    gc.collect()  # other objects have finalizers
    batches = iter(typedmp.DataLoader(Filled(), 2, num_workers=1))
    batch, calls = next(batches), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        del batch
        next(batches)
    finally:
        sys.setprofile(None)
    assert calls[0] == "__next__"
    assert "__del__" not in calls


def test_a_view_sends_and_saves_only_its_own_elements():
    whole = torch.rand(40, LARGE)
    views = [(whole[3], whole[:, 0], whole[5, :2000])]
    for part in next(iter(typedmp.DataLoader(views, None, num_workers=1))):
        assert part.untyped_storage().nbytes() == part.nbytes
        torch.save(part, file := io.BytesIO())
        assert file.tell() < part.nbytes + 4096


class Filled:
    def __len__(self):
        return 24

    def __getitem__(self, index):
        return torch.full((LARGE,), index), index


ALIASES = {
    "view": lambda tensor: tensor[0, ::999],
    "numpy": lambda tensor: tensor.numpy()[0],
    "dlpack": lambda tensor: np.from_dlpack(tensor)[0],
    "storage": lambda tensor: torch.empty(0, dtype=torch.int64).set_(tensor.untyped_storage()),
}


@pytest.mark.parametrize("alias", ALIASES)
def test_an_alias_outlives_later_batches_and_the_loader(alias):
    loader = typedmp.DataLoader(Filled(), num_workers=1, persistent_workers=True)
    held = [ALIASES[alias](big) for _ in range(2) for big, index in loader if index % 5 == 0]
    del loader
    gc.collect()
    assert [set(each.tolist()) for each in held] == [{n} for n in range(0, 24, 5)] * 2


def test_a_numpy_batch_outlives_later_batches():
    loader = typedmp.DataLoader(Filled(), num_workers=1, collate_fn=lambda s: s[0][0].numpy())
    held = [array[::999] for n, array in enumerate(loader) if n % 5 == 0]
    assert [set(each.tolist()) for each in held] == [{n} for n in range(0, 24, 5)]


def test_slots_are_recycled_even_when_labels_are_kept():
    loader = typedmp.DataLoader(Filled(), num_workers=1, persistent_workers=True)
    with loader:
        labels = [label for _ in range(3) for _, label in loader]
        assert len(labels) == 72
        assert 8 * LARGE < loader.stats().shared_memory_bytes < 5 * 8 * LARGE


def test_a_batch_that_the_worker_keeps_is_not_overwritten():
    kept = []

    def with_the_first(samples):
        kept.append(typedmp.default_collate(samples)[0])
        del kept[1:-1]
        return kept[-1], int(kept[0].max())

    loader = typedmp.DataLoader(Filled(), num_workers=1, collate_fn=with_the_first)
    assert [(int(big.min()), first) for big, first in loader] == [(n, 0) for n in range(24)]


def test_a_temporary_collated_tensor_does_not_confuse_later_ones():
    def twice(samples):
        doubled = typedmp.default_collate(samples)[0] * 2
        return doubled, typedmp.default_collate(samples)[0][:, 1:], doubled + 1

    loader = typedmp.DataLoader(Filled(), num_workers=1, collate_fn=twice)
    got = [[ends(part) for part in batch] for batch in loader]
    assert got == [[{2 * n}, {n}, {2 * n + 1}] for n in range(24)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_batch_that_a_forked_child_holds_is_not_overwritten():
    batches = iter(typedmp.DataLoader(Filled(), num_workers=1))
    first = next(batches)[0].numpy()
    go, told = os.pipe()
    if not (child := os.fork()):
        os.read(go, 1)
        os._exit(int(first.max()))
    del first
    assert sum(1 for _ in batches) == 23
    os.write(told, b"!")
    os.close(go), os.close(told)
    assert os.waitpid(child, 0)[1] == 0


def test_past_the_limit_on_mappings_batches_are_copied(monkeypatch):
    monkeypatch.setattr(reader, "_MOST_MAPPED", len(reader._mapped) + 4)
    with typedmp.DataLoader(Filled(), num_workers=1, persistent_workers=True) as loader:
        held = [big for big, _ in loader]
        assert loader.stats().shared_memory_bytes < 12 * 8 * LARGE
    assert [ends(big) for big in held] == [{n} for n in range(24)]


def test_idle_slots_are_given_back():
    with typedmp.DataLoader(Filled(), num_workers=1, persistent_workers=True) as loader:
        assert len(list(loader)) == 24
        assert sum(1 for _ in range(3) for _ in loader) == 72
        assert loader.stats().shared_memory_bytes < 5 * 8 * LARGE


@pytest.mark.parametrize("workers", [0, 2])
def test_a_mismatch_names_the_field_and_both_indices(workers):
    samples = [{"image": torch.zeros(4 if n == 17 else 3)} for n in range(20)]
    loader = typedmp.DataLoader(samples, 3, sampler=[12, 5, 17], num_workers=workers)
    with pytest.raises(RuntimeError, match=r"\['image'\].*index 12.*index 17"):
        list(loader)


@pytest.mark.parametrize("indices", [[-1, 2], [True, True], [np.int32(1), np.int32(3)], [[0, 1]]])
def test_gathering_a_table_keeps_the_meaning_of_odd_indices(indices):
    table = torch.utils.data.TensorDataset(torch.rand(4, 2), torch.arange(4))
    ours, theirs = (
        describe(next(iter(loader(table, batch_sampler=[indices]))))
        for loader in (typedmp.DataLoader, DataLoader)
    )
    assert ours == theirs


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "worker_method": "thread"}])
@pytest.mark.parametrize("alias", ALIASES)
def test_large_batches_in_this_process_are_recycled_only_once_dead(alias, options):
    samples = [torch.tensor(n).expand(600_000) for n in range(24)]
    held, addresses = [], set()
    for n, batch in enumerate(typedmp.DataLoader(samples, **options)):
        addresses.add(batch.data_ptr())
        held += [ALIASES[alias](batch)] * (n % 10 == 0)
    assert [{int(each.min()), int(each.max())} for each in held] == [{0}, {10}, {20}]
    assert len(addresses) < 14


def test_a_large_batch_in_this_process_keeps_channels_last():
    samples = [torch.rand(4, 3, 300, 300).to(memory_format=torch.channels_last)] * 2
    ours, theirs = (next(iter(each(samples, 2))) for each in (typedmp.DataLoader, DataLoader))
    assert ours.stride() == theirs.stride()


def test_a_dataset_tensor_that_typedmp_shares_stays_shared_with_unforked_workers():
    counts = torch.zeros(2)
    alias = sharing.open_shared(sharing.share(counts))
    options = {"num_workers": 1, "multiprocessing_context": UNFORKED}
    list(typedmp.DataLoader(range(3), collate_fn=lambda _: counts.add_(1).sum(), **options))
    assert alias.tolist() == counts.tolist() == [3, 3]


@pytest.mark.parametrize("memory", ["", "none"])
def test_an_unforked_worker_leaves_a_numpy_alias_of_a_dataset_tensor_intact(memory, monkeypatch):
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", memory)
    tensor = torch.arange(4.0 * LARGE)
    alias = tensor.numpy()
    options = {"num_workers": 1, "collate_fn": list, "multiprocessing_context": UNFORKED}
    (batch,) = typedmp.DataLoader([(tensor, alias)], None, **options)
    for each in (*batch, tensor, alias):
        assert np.array_equal(np.asarray(each), np.arange(4.0 * LARGE))


def test_gathering_follows_a_table_that_changes_in_mid_epoch():
    column = torch.arange(8)
    table = torch.utils.data.TensorDataset(column, column.bfloat16())
    batches = iter(typedmp.DataLoader(table, 2))
    assert [part.tolist() for part in next(batches)] == [[0, 1], [0, 1]]
    column.resize_(100_000)[2:4] = -1
    assert next(batches)[0].tolist() == [-1, -1]
    table.tensors = (torch.ones(8),)
    assert [part.tolist() for part in next(batches)] == [[1, 1]]


def test_large_slots_come_back_early_and_only_once_dead():
    samples = [torch.tensor(n).expand(600_000) for n in range(30)]
    with typedmp.DataLoader(samples, num_workers=2, persistent_workers=True) as loader:
        for _ in range(2):
            previous, seen = None, []
            for n, batch in enumerate(loader):
                assert previous is None or ends(previous) == {n - 1}
                seen.append(ends(previous := batch))
            assert seen == [{n} for n in range(30)]
