"""What the loader promises of `pin_memory` and `device`, on the fakes and on hardware."""

import collections
import dataclasses
import gc
import threading
import types
from typing import NamedTuple

import pytest
import torch
from torch import Tensor

import typedmp
from tests.sharing.kinds import TORCH_NOTICES

ROW = 1 << 16  # so that a batch fills a slot


class Rows:
    def __len__(self):
        return 48

    def __getitem__(self, index):
        return torch.full((ROW,), float(index)), index


class Pair(NamedTuple):
    tensor: Tensor
    name: str


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    tensor: Tensor


class SelfMoving:
    """Replaces its own tensor, as a tokenizer's output does."""

    def __init__(self, tensor):
        self.tensor = tensor

    def pin_memory(self):
        self.tensor = self.tensor.pin_memory()
        return self

    def to(self, device, *, non_blocking=False):
        self.tensor = self.tensor.to(device, non_blocking=non_blocking)
        return self


class MovesWithoutOptions(SelfMoving):
    def to(self, device):
        return super().to(device)


class OnlyMoves:
    """A class of the program's own that the loader cannot see into, and so cannot pin."""

    def __init__(self, tensor):
        self.tensor = tensor

    def to(self, device, non_blocking=False):
        return OnlyMoves(self.tensor.to(device, non_blocking=non_blocking))


class Encoding(collections.UserDict):
    """A mapping that moves itself, as transformers' BatchEncoding does."""

    def to(self, device, *, non_blocking=False):
        self.data = {key: t.to(device, non_blocking=non_blocking) for key, t in self.items()}
        return self


STRUCTURES = {
    "tensor": (lambda t: t, lambda b: b),
    "list": (lambda t: ["a", t], lambda b: b[1]),
    "tuple": (lambda t: (range(3), (t,)), lambda b: b[1][0]),
    "dict": (lambda t: {"x": [t], "n": None}, lambda b: b["x"][0]),
    "defaultdict": (lambda t: collections.defaultdict(list, x=t), lambda b: b["x"]),
    "user dict": (lambda t: collections.UserDict(x=t), lambda b: b["x"]),
    "deque": (lambda t: collections.deque([t]), lambda b: b[0]),
    "named tuple": (lambda t: Pair(t, "a"), lambda b: b.tensor),
    "dataclass": (Record, lambda b: b.tensor),
    "namespace": (lambda t: types.SimpleNamespace(tensor=t), lambda b: b.tensor),
    "own methods": (SelfMoving, lambda b: b.tensor),
    "own plain to": (MovesWithoutOptions, lambda b: b.tensor),
    "mapping with to": (lambda t: Encoding(x=t), lambda b: b["x"]),
}
# What pinning cannot reach. A program copies from these all the same.
HIDDEN = {
    "array": (lambda t: t.numpy(), torch.from_numpy),
    "array in a dict": (lambda t: {"x": t.numpy()}, lambda b: torch.from_numpy(b["x"])),
    "plain class": (OnlyMoves, lambda b: b.tensor),
}
ALL_STRUCTURES = STRUCTURES | HIDDEN


class Structured:
    def __init__(self, structure):
        self.structure = structure

    def __call__(self, samples):
        return ALL_STRUCTURES[self.structure][0](torch.stack([row for row, _ in samples]))


class Nested:
    def __init__(self, jagged):
        self.jagged = jagged

    def __call__(self, samples):
        rows = [row[: ROW - index] for row, index in samples]
        return torch.nested.nested_tensor(rows, layout=torch.jagged if self.jagged else None)


def load(**options):
    return typedmp.DataLoader(Rows(), batch_size=4, **{"num_workers": 1, **options})


def is_in_order(batches):
    ends = [(row[0].item(), row[-1].item()) for batch in batches for row in batch.cpu().unbind()]
    return ends == [(index, index) for index in range(48)]


class MovingContract:
    """A subclass supplies a `device` fixture."""

    @pytest.mark.parametrize("num_workers", [0, 2])
    def test_batches_arrive_on_the_device(self, device, num_workers):
        batches = list(load(device=device, num_workers=num_workers))
        assert {tensor.device.type for batch in batches for tensor in batch} == {device}
        assert is_in_order(rows for rows, _ in batches)

    @pytest.mark.parametrize("structure", STRUCTURES)
    def test_every_structure_is_moved(self, device, structure):
        build, find = STRUCTURES[structure]
        batches = list(load(device=device, collate_fn=Structured(structure)))
        assert type(batches[0]) is type(build(torch.ones(1)))
        assert find(batches[0]).device.type == device
        assert is_in_order(map(find, batches))

    def test_leaving_an_epoch_early_spoils_nothing(self, device):
        loader = load(device=device, persistent_workers=True)
        first = next(iter(loader))[0]
        assert is_in_order(rows for rows, _ in loader)
        assert first.cpu()[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.filterwarnings(f"ignore:{TORCH_NOTICES}")
class PinningContract(MovingContract):
    """A subclass also supplies `keep_busy`, which holds back the current stream's next work."""

    @pytest.mark.parametrize("structure", STRUCTURES)
    def test_every_structure_is_pinned(self, device, structure):
        find = STRUCTURES[structure][1]
        tensors = list(map(find, load(pin_memory=True, collate_fn=Structured(structure))))
        assert all(tensor.is_pinned() for tensor in tensors)
        assert is_in_order(tensors)

    @pytest.mark.parametrize("jagged", [False, True])
    def test_nested_tensors_are_pinned_and_moved(self, device, jagged):
        pinned = list(load(pin_memory=True, collate_fn=Nested(jagged)))
        assert all(batch.is_pinned() for batch in pinned)
        assert is_in_order(pinned)
        assert is_in_order(list(load(pin_memory=True, device=device, collate_fn=Nested(jagged))))

    @pytest.mark.parametrize("structure", ["tensor", "own methods", *HIDDEN])
    @pytest.mark.parametrize("own_stream", [False, True])
    def test_the_programs_own_copy_outlasts_the_batch(
        self, device, keep_busy, structure, own_stream
    ):
        find, copies = ALL_STRUCTURES[structure][1], []
        stream = torch.cuda.Stream() if own_stream else torch.cuda.current_stream()
        for batch in load(pin_memory=True, collate_fn=Structured(structure)):
            with torch.cuda.stream(stream):
                keep_busy()
                copies.append(find(batch).to(device, non_blocking=True))
        torch.cuda.current_stream().wait_stream(stream)
        assert is_in_order(copies)

    @pytest.mark.parametrize("structure", ["tensor", *HIDDEN])
    def test_what_device_left_behind_outlasts_the_batch_too(self, device, keep_busy, structure):
        find, copies = ALL_STRUCTURES[structure][1], []
        for batch in load(device=device, collate_fn=Structured(structure)):
            keep_busy()
            copies.append(find(batch).to(device, non_blocking=True))
        assert is_in_order(copies)

    @pytest.mark.parametrize("structure", ["tensor", "own methods"])
    def test_a_dropped_batch_lasts_until_its_kernels_have_run(self, device, keep_busy, structure):
        find, clones = STRUCTURES[structure][1], []
        for batch in load(device=device, pin_memory=True, collate_fn=Structured(structure)):
            keep_busy()
            clones.append(find(batch).clone())
        assert is_in_order(clones)

    def test_a_dataset_may_overwrite_its_own_pinned_buffer(self, device):
        buffer = torch.zeros(4, ROW).pin_memory()

        def refill(samples):
            return buffer.copy_(torch.stack([row for row, _ in samples]))

        assert is_in_order(list(load(device=device, num_workers=0, collate_fn=refill)))

    @pytest.mark.parametrize("batches", [1, 12])
    def test_no_thread_outlasts_the_epoch(self, device, batches):
        before = set(threading.enumerate())
        for number, _ in enumerate(load(device=device), 1):
            if number == batches < 12:
                break
        gc.collect()
        assert set(threading.enumerate()) <= before
