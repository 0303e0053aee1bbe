"""Global random generators that are the same in every lane, for work that every lane repeats.

Workers are seeded apart. If each ran a random filter and then kept every nth survivor, some items
would come twice and others never.
"""

import os
import pickle
import random
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch

from typedmp._random import locate, rng
from typedmp._torch.pipes import in_worker_process

T = TypeVar("T")

_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class SharedDraws:
    """States for `random`, `numpy.random`, `torch` and `rng()`, swapped in for each read."""

    CHUNK = 256
    """A swap costs as much as a hundred cheap items, so up to this many share one."""
    _SECONDS = 0.002

    def __init__(self, seed: int) -> None:
        self.used: bool = False
        """Whether anything has drawn from them yet."""
        self._seed = seed
        self._rng: Any = np.random.default_rng(seed).bit_generator.state
        self._python = random.Random(seed).getstate()
        self._numpy = np.random.RandomState(seed >> 32).get_state()
        self._torch = torch.Generator().manual_seed(seed & 0xFFFF_FFFF).get_state()

    def chunks(self, items: Iterator[T]) -> Generator[list[T], None, None]:
        """`items` in short runs. An error is raised after the items that came before it."""
        while True:
            chunk: list[T] = []
            try:
                with self._shared_rng(), self._shared_globals():
                    deadline = time.perf_counter() + self._SECONDS
                    for item in items:
                        chunk.append(item)
                        if len(chunk) == self.CHUNK or time.perf_counter() > deadline:
                            break
            except Exception:
                yield chunk
                raise
            if not chunk:
                return
            yield chunk

    @contextmanager
    def _shared_rng(self) -> Generator[None, None, None]:
        afterwards = int(rng().integers(1 << 63))
        locate(self._seed)
        bits: Any = rng().bit_generator
        bits.state = self._rng
        try:
            yield
        finally:
            self.used |= bits.state != self._rng
            self._rng = bits.state
            locate(afterwards)

    @contextmanager
    def _shared_globals(self) -> Generator[None, None, None]:
        if threading.current_thread() is not threading.main_thread() and not in_worker_process():
            yield  # The training loop is drawing from them at this moment.
            return
        with _lock:
            python, numpy, tensor = random.getstate(), np.random.get_state(), torch.get_rng_state()
            random.setstate(self._python)
            np.random.set_state(self._numpy)
            torch.set_rng_state(self._torch)
            try:
                yield
            finally:
                self._keep_globals()
                random.setstate(python)
                np.random.set_state(numpy)
                torch.set_rng_state(tensor)

    def _keep_globals(self) -> None:
        python, numpy, tensor = random.getstate(), np.random.get_state(), torch.get_rng_state()
        self.used = (
            self.used
            or python != self._python
            or pickle.dumps(numpy) != pickle.dumps(self._numpy)
            or not torch.equal(tensor, self._torch)
        )
        self._python, self._numpy, self._torch = python, numpy, tensor
