import pickle
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.utils.data as stock
from torch.utils.data._utils.collate import default_collate_fn_map

from typedmp import default_collate
from typedmp._data import stack_tensors
from typedmp._data.collation.mismatch import name_samples


class Point(NamedTuple):
    x: object
    y: object


@dataclass
class Box:
    corners: object


def failure(collate_fn, samples, indices=(10, 20, 30)):
    with pytest.raises((RuntimeError, KeyError, TypeError)) as caught:
        collate_fn(samples)
    name_samples(caught.value, samples, indices)
    return caught.value


def sized(*sizes):
    return [{"image": torch.ones(size), "label": 1} for size in sizes]


@pytest.mark.parametrize(
    ("good", "bad", "kind", "start", "other"),
    [
        (torch.ones(2), torch.ones(3), RuntimeError, "sample has shape (2,)", "has shape (3,)"),
        ({"a": np.ones(2)}, {"a": np.ones(3)}, RuntimeError, "sample['a'] has", "has shape (3,)"),
        (
            (1, Point(1, Box(torch.ones(2)))),
            (1, Point(1, Box(torch.ones(2, 1)))),
            RuntimeError,
            "sample[1].y.corners has shape (2,)",
            "has shape (2, 1)",
        ),
        ({"a": [1]}, {"a": [1, 2]}, RuntimeError, "sample['a'] has length 1", "has length 2"),
        ([{"a": 1}], [{}], KeyError, "sample[0] has the key 'a'", "lacks the key 'a'"),
        ({"a": 1}, {"b": 1}, KeyError, "sample has the key 'a'", "lacks the key 'a'"),
        ({"a": 1}, {"a": 1, "b": 1}, KeyError, "sample lacks the key 'b'", "has the key 'b'"),
        ((torch.ones(1),), (None,), TypeError, "sample[0] has type Tensor", "is None"),
        ((np.ones(1),), (None,), RuntimeError, "sample[0] has type ndarray", "is None"),
        ((1,), ("a",), TypeError, "sample[0] has type int", "has type str"),
        (Box(None), Box(1), TypeError, "sample.corners is None", "has type int"),
    ],
)
def test_the_field_and_both_indices_are_named(good, bad, kind, start, other):
    error = failure(default_collate, [good, good, bad])
    assert isinstance(error, kind)
    assert str(error).startswith(start)
    assert f"at dataset index 10 but {other} at dataset index 30" in str(error)


def test_without_a_loader_positions_are_named():
    with pytest.raises(RuntimeError, match=r"position 0 of the batch .* position 1 of the batch"):
        default_collate(sized(2, 3))


def test_an_unsupported_field_is_named():
    error = failure(default_collate, [{"path": object()}] * 3)
    assert str(error).startswith("sample['path'] has type object at dataset index 10")


def test_a_collate_fn_may_reorder_samples():
    error = failure(lambda samples: default_collate(samples[::-1]), sized(2, 3, 3))
    assert "(3,) at dataset index 30 but has shape (2,) at dataset index 10" in str(error)


def test_a_collate_fn_may_take_samples_apart():
    error = failure(lambda samples: default_collate([s["image"] for s in samples]), sized(2, 3, 2))
    assert str(error).startswith("sample['image'] has shape (2,) at dataset index 10")


def test_torchs_own_collate_is_explained_in_a_worker(monkeypatch):
    monkeypatch.setitem(default_collate_fn_map, torch.Tensor, stack_tensors)
    error = failure(stock.default_collate, sized(2, 3, 2))
    assert str(error).startswith("sample['image'] has shape (2,) at dataset index 10")


def test_indices_are_not_guessed_for_values_that_a_collate_fn_made():
    error = failure(lambda batch: default_collate([s["image"] + 1 for s in batch]), sized(2, 3, 2))
    assert "position 1 of the batch" in str(error)


def test_indices_of_other_types():
    error = failure(default_collate, sized(2, 3), [np.int64(7), "cat.jpg"])
    assert "index 7 but has shape (3,) at dataset index 'cat.jpg'" in str(error)


def test_other_errors_are_left_alone():
    error = ValueError("mine")
    name_samples(error, [1], [1])
    assert error.args == ("mine",)


@pytest.mark.parametrize("bad", [{"a": torch.ones(3)}, {}, {"a": None}])
def test_errors_pickle_without_their_samples(bad):
    lock = threading.Lock()
    with pytest.raises((RuntimeError, KeyError, TypeError)) as caught:
        default_collate([{"a": torch.ones(2), "lock": lock}, {**bad, "lock": lock}])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))
