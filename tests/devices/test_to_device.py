import collections
import sys
import types
from collections.abc import MutableMapping

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

from tests.devices.batches import STRUCTURES
from typedmp import to_device


@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_structure_keeps_its_type(structure):
    build, find = STRUCTURES[structure]
    batch = build(torch.ones(2))
    moved = to_device(batch, "meta", non_blocking=True)
    assert type(moved) is type(batch)
    assert find(moved).is_meta


def test_an_object_decides_what_moves():
    batch = types.MappingProxyType({"packed": pack_sequence([torch.ones(2)])})
    moved = to_device(batch, "meta")
    assert type(moved) is types.MappingProxyType
    assert (moved["packed"].data.is_meta, moved["packed"].batch_sizes.is_cpu) == (True, True)
    assert batch["packed"].data.is_cpu


def test_what_holds_no_tensor_is_returned_as_it_is():
    batch = {"names": ["a"], "array": np.ones(2), "kind": torch.nn.Linear, "to": None}
    assert to_device(batch, "meta") is batch


class Wrapper(MutableMapping):
    def __init__(self, **items):
        self.store = items

    def __getitem__(self, key):
        return self.store[key]

    def __setitem__(self, key, value):
        self.store[key] = value

    def __delitem__(self, key):
        del self.store[key]

    def __iter__(self):
        return iter(self.store)

    def __len__(self):
        return len(self.store)


class KeysAsAttributes(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize("kind", [Wrapper, KeysAsAttributes, collections.Counter])
def test_a_mapping_is_copied_and_left_as_it_was(kind):
    batch = kind(x=torch.ones(1), n=2)
    moved = to_device(batch, "meta")
    assert (type(moved), moved["x"].is_meta, moved["n"]) == (kind, True, 2)
    assert batch["x"].is_cpu


def test_an_object_that_moves_in_place_is_kept():
    class InPlace:
        def to(self, device):
            self.device = device

    assert to_device([InPlace()], "meta")[0].device.type == "meta"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="older Pythons evaluate annotations at once")
def test_annotations_that_only_a_checker_can_resolve_are_no_obstacle():
    class Annotated:
        def to(self, device: OnlyForCheckers, non_blocking=False):  # noqa: F821 - what is tested
            return non_blocking

    assert to_device(Annotated(), "meta", non_blocking=True) is True


@pytest.mark.parametrize("non_blocking", [False, True])
def test_non_blocking_reaches_the_copy(cuda, non_blocking):
    to_device([torch.ones(1).pin_memory()], "cuda", non_blocking)
    assert [copy.ahead for copy in cuda.copies] == [non_blocking]


def test_a_copy_to_mps_always_blocks(mps):
    assert to_device(torch.ones(1), "mps", non_blocking=True).device.type == "mps"
    assert mps.faults == []


def test_a_bad_device_is_refused_even_without_tensors():
    with pytest.raises(ValueError, match="does not name a device"):
        to_device([], "gpu")
