"""The global generators of `random`, NumPy and torch: seeding them, and swapping them out."""

import array
import contextlib
import json
import random
import threading
import zlib
from collections.abc import Callable, Generator, Mapping
from typing import Any, Protocol

import numpy as np
import torch

from typedmp._random.keys import SampleRng, current_rng, locate, mix


class Saveable(Protocol):
    """A generator whose state can be read and put back."""

    # Any: each kind of generator has a state of its own type.
    def get_state(self) -> Any: ...

    def set_state(self, state: Any, /) -> object: ...


class _PythonGlobal:
    """`random`, with its state in the compact form that checkpoints hold."""

    def get_state(self) -> object:
        version, words, gauss = random.getstate()
        return [version, array.array("I", words).tobytes(), gauss]

    def set_state(self, state: Any, /) -> None:
        version, words, gauss = state
        random.setstate((version, tuple(array.array("I", words)), gauss))


class _NumpyGlobal:
    """`numpy.random`, whichever bit generator it uses."""

    def get_state(self) -> object:
        return np.random.get_state(legacy=False)

    def set_state(self, state: Any, /) -> None:
        np.random.set_state(state)


TORCH_GLOBAL: Mapping[str, Saveable] = {"torch": torch.default_generator}
GLOBALS: Mapping[str, Saveable] = {
    **TORCH_GLOBAL,
    "random": _PythonGlobal(),
    "numpy": _NumpyGlobal(),
}


def state_digest(generator: Saveable) -> int:
    """Equal for equal states, in any process."""
    return zlib.crc32(json.dumps(generator.get_state(), default=_as_hex).encode())


def _as_hex(data: Any) -> str:  # Any: bytes, an array or a tensor
    return np.asarray(data).tobytes().hex()


class _Ownership(threading.local):
    """Whether this thread may seed the global generators, which all threads share."""

    owns_globals = False


_thread = _Ownership()


def own_globals() -> None:
    """Give this thread the global generators for good, as the main thread of a worker has them."""
    _thread.owns_globals = True


def owns_globals() -> bool:
    """Whether this thread may rewind the global generators without spoiling another's draws."""
    return _thread.owns_globals or threading.current_thread() is threading.main_thread()


def reseed(*numbers: int) -> None:
    """Make this thread's next draws a function of these, the global ones too if it owns those."""
    locate(*numbers)
    if _thread.owns_globals:
        key = mix(*numbers)
        random.seed(key)
        # Both take 32 bits and run the same algorithm, so give each its own half.
        np.random.seed(key >> 32)
        torch.default_generator.manual_seed(key & 0xFFFF_FFFF)


class GlobalStates:
    """The states of the three global generators at one moment."""

    def __init__(self) -> None:
        self._python = random.getstate()
        self._numpy = np.random.get_state(legacy=False)
        self._torch = torch.get_rng_state()

    def put_back(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        torch.set_rng_state(self._torch)

    def same_as(self, other: "GlobalStates") -> bool:
        return (
            self._python == other._python
            and torch.equal(self._torch, other._torch)
            and _equal(self._numpy, other._numpy)
        )


def _equal(first: Any, second: Any) -> bool:  # Any: NumPy's state is dicts of arrays and numbers
    if first.__class__ is dict:
        return all(_equal(first[name], second.get(name)) for name in first)
    return bool(np.array_equal(first, second))


@contextlib.contextmanager
def borrowed_globals() -> Generator[None]:
    """Give this thread the global generators, and then put them and `rng()` back as they were."""
    states, owned, sample_rng = GlobalStates(), _thread.owns_globals, current_rng.get()
    _thread.owns_globals = True
    try:
        yield
    finally:
        _thread.owns_globals = owned
        current_rng.set(sample_rng)
        states.put_back()


class PrivateGenerators:
    """Global generators that start from a key, and are in place only inside `use()`."""

    def __init__(self, key: int) -> None:
        self.used = False
        """Whether anything has drawn from them yet."""
        self._key = key
        self._states: GlobalStates | None = None

    @contextlib.contextmanager
    def use(self) -> Generator[None]:
        with borrowed_globals():
            if self._states is None:
                reseed(self._key)
                self._states = GlobalStates()
            else:
                self._states.put_back()
            try:
                yield
            finally:
                before, self._states = self._states, GlobalStates()
                self.used = self.used or not before.same_as(self._states)


def remember_draws(*, globals_too: bool) -> Callable[[], None]:
    """Returns a function after which this thread makes the same random draws again."""
    states = GlobalStates() if globals_too else None
    current = current_rng.get()
    drawn = [(each, each.bit_generator.state) for each in current.made] if current else []

    def rewind() -> None:
        if states is not None:
            states.put_back()
        for generator, state in drawn:
            generator.bit_generator.state = state
        if current is not None:
            current_rng.set(SampleRng(current.numbers, [generator for generator, _ in drawn]))

    return rewind
