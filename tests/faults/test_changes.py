"""What the program changes reaches persistent workers, and workers that are not forked."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from torch.utils.data._utils.collate import default_collate_fn_map

import typedmp
from tests.faults.support import MIB, Items, load
from typedmp._torch.storages import CAN_SWAP


class Reads(Items):
    def __init__(self, read, **attributes):
        vars(self).update(attributes, count=2, read=read)

    def __getitem__(self, _):
        return self.read(self), os.getpid()

    def doubled(self):
        return 2 * self.value


class WithSetEpoch(Reads):
    def set_epoch(self, epoch):
        pass


def after(change, dataset, method="fork", **options):
    """What the second epoch reads, and whether the first epoch's workers gave it."""
    with load(dataset, method, persistent_workers=True, collate_fn=tuple, **options) as loader:
        before = {worker for _, worker in loader}
        change()
        (value,), workers = map(set, zip(*loader, strict=True))
    return value, workers <= before


@pytest.mark.parametrize("options", [{}, {"method": "forkserver"}, {"num_workers": "auto"}])
def test_an_attribute_of_a_dataset_inside_is_sent(options):
    inner = Reads(lambda self: self.table[0], table=np.zeros(3))
    dataset = typedmp.Subset(typedmp.ConcatDataset([inner]), [0, 1])
    value, kept = after(lambda: setattr(inner, "table", np.ones(3)), dataset, **options)
    assert value == 1
    assert kept or options.get("num_workers") == "auto"  # which may add one at any time


def test_a_deleted_attribute_is_deleted():
    dataset = Reads(lambda self: hasattr(self, "value"), value=1)
    assert after(lambda: delattr(dataset, "value"), dataset) == (False, True)


def test_a_bound_method_stays_bound_to_the_workers_own_dataset():
    dataset = Reads(lambda self: self.get.__self__ is self, value=1, get=None)
    dataset.get = dataset.doubled
    assert after(lambda: setattr(dataset, "get", dataset.doubled), dataset) == (True, True)


@pytest.mark.parametrize(
    "make", [threading.Lock, lambda: lambda: 0, lambda: torch.ones(1).share_memory_()]
)
def test_what_cannot_be_sent_as_it_is_gets_new_workers(make):
    dataset = Reads(lambda self: self.value is not None, value=None)
    assert after(lambda: setattr(dataset, "value", make()), dataset) == (True, False)


def test_another_dataset_inside_gets_new_workers():
    outer = typedmp.ConcatDataset([Reads(lambda _: "old")])
    assert after(lambda: outer.datasets.__setitem__(0, Reads(lambda _: "new")), outer) == (
        "new",
        False,
    )


def test_an_attribute_that_the_worker_has_assigned_stays_its_own():
    def take_over(_):
        torch.utils.data.get_worker_info().dataset.value = "the worker's"

    dataset = Reads(lambda self: self.value, value="first")
    got = after(lambda: setattr(dataset, "value", "second"), dataset, worker_init_fn=take_over)
    assert got == ("the worker's", True)


@pytest.mark.parametrize(
    "make", [lambda: np.zeros(MIB), lambda: torch.zeros(MIB), lambda: [0] * MIB]
)
def test_with_set_epoch_a_change_in_place_counts_at_any_size(make):
    dataset = WithSetEpoch(lambda self: int(self.parts["table"][-1]), parts={"table": make()})
    assert after(lambda: dataset.parts["table"].__setitem__(-1, 7), dataset) == (7, True)


def test_a_change_in_place_reaches_an_object_that_the_worker_has_used():
    tools = {"generator": np.random.default_rng(0), "level": 0}
    dataset = WithSetEpoch(
        lambda self: self.tools["level"] + int(self.tools["generator"].random()), tools=tools
    )
    assert after(lambda: tools.update(level=7), dataset) == (7, True)


def test_a_change_in_place_does_not_undo_worker_init_fn():
    def set_up(_):
        torch.utils.data.get_worker_info().dataset.tools["base"] = 100

    dataset = WithSetEpoch(lambda self: sum(self.tools.values()), tools={"level": 0})
    assert after(lambda: dataset.tools.update(level=7), dataset, worker_init_fn=set_up)[0] == 107


def test_two_names_for_one_object_stay_so():
    dataset = Reads(lambda self: self.one is self.other, one=1, other=2)
    assert after(lambda: vars(dataset).update(one=(new := []), other=new), dataset)[0]


def test_a_change_to_what_a_closure_holds():
    settings = {"level": 0}
    dataset = WithSetEpoch(lambda _: settings["level"], settings=settings)
    assert after(lambda: settings.update(level=7), dataset)[0] == 7


class Slotted(Reads):
    __slots__ = ("value",)


class AsAModule(Reads, torch.nn.Module):
    def __init__(self):
        torch.nn.Module.__init__(self)
        super().__init__(lambda self: self.value(torch.tensor(-1)).item())


class OfAPlainClass:
    __len__ = __getitem__ = None


def test_what_lies_outside_the_datasets_own_table():
    slotted, module, inner = Slotted(lambda self: self.value), AsAModule(), OfAPlainClass()
    slotted.value, module.value, inner.value = 0, torch.nn.Identity(), 0
    assert after(lambda: setattr(slotted, "value", 7), slotted)[0] == 7
    assert after(lambda: setattr(module, "value", torch.nn.ReLU()), module)[0] == 0
    outer = Reads(lambda self: self.base.value, base=inner)
    assert after(lambda: setattr(inner, "value", 7), outer)[0] == 7


def test_a_list_that_grows():
    with load(rows := [0, 1], persistent_workers=True, batch_size=None) as loader:
        list(loader)
        rows.append(2)
        assert list(loader) == rows


def test_comparing_reads_no_mapped_file_and_runs_no_pickling_code(tmp_path):
    class Closes:
        def __getstate__(self):
            raise SystemExit("the user's pickling code ran")

    with open(tmp_path / "huge", "wb") as file:
        file.truncate(1 << 40)
    huge = np.memmap(tmp_path / "huge", np.uint8, "r")
    dataset = WithSetEpoch(lambda self: self.value, value=0, parts=[huge[1:], Closes()])
    assert after(lambda: setattr(dataset, "value", 1), dataset) == (1, True)


class Colour(str):
    __slots__ = ()


@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_a_worker_that_is_not_forked_sees_what_a_forked_one_would(method, monkeypatch):
    def look(_):
        settings = torch.get_default_dtype(), torch.are_deterministic_algorithms_enabled()
        return os.environ.get("SPLIT"), os.environ.get("HOME"), repr(settings), Colour()

    monkeypatch.setenv("SPLIT", "val")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setitem(default_collate_fn_map, Colour, lambda batch, **_: "collated")
    monkeypatch.setitem(default_collate_fn_map, type(None), lambda batch, **_: None)
    torch.set_default_dtype(torch.float64)
    torch.set_deterministic_debug_mode("error")
    try:
        forked, other = (
            list(load(Items(1, look), m, num_workers=1, batch_size=1)) for m in ("fork", method)
        )
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_deterministic_debug_mode("default")
    assert other == forked == [[("val",), None, ("(torch.float64, True)",), "collated"]]


@pytest.mark.skipif(not CAN_SWAP, reason="this torch spends a descriptor on each tensor")
def test_tensors_of_any_size_and_number_are_shared_with_a_worker_that_is_not_forked():
    dataset = Reads(
        lambda self: sum(map(int, self.cells)), cells=[torch.zeros(()) for _ in range(400)]
    )
    assert after(lambda: dataset.cells[-1].fill_(5), dataset, "forkserver") == (5, True)


def test_a_program_that_imports_only_typedmp_can_share_its_tensors():
    program = "import typedmp; from typedmp._ipc import has_transport; assert has_transport('cpu')"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_workers_that_add_to_a_text_file_keep_each_others_lines(tmp_path):
    with open(tmp_path / "log", "w+", buffering=1) as log:
        dataset = Reads(lambda self: self.log.write("a line\n"), log=log)
        list(load(dataset, "fork", num_workers=2, batch_size=1))
    assert (tmp_path / "log").read_text() == "a line\n" * 2
