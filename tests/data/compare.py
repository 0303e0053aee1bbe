"""Strict comparison of batches, and a stand-in for the inside of a worker."""

import contextlib
from collections.abc import Mapping, Sequence
from unittest import mock

import numpy as np
import torch
from torch.utils.data._utils import worker

from typedmp._data.collation import stacking


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
        assert got.requires_grad == expected.requires_grad
        assert got.is_contiguous() == expected.is_contiguous()
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(got, expected, strict=True)
    elif isinstance(expected, Mapping):
        assert list(got) == list(expected)
        for key in expected:
            assert_same(got[key], expected[key])
    elif isinstance(expected, Sequence) and not isinstance(expected, str | bytes):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert got == expected


@contextlib.contextmanager
def as_worker():
    """Make both torch and typedmp collate as in a worker. Yields the memory handed out."""
    handed_out = []

    def reserve(nbytes):
        if not nbytes:
            return None
        handed_out.append(torch.full((nbytes,), 0xA5, dtype=torch.uint8))
        return memoryview(handed_out[-1].numpy())

    with (
        mock.patch.object(worker, "_worker_info", mock.Mock()),
        mock.patch.object(stacking, "reserve", reserve),
    ):
        yield handed_out
