"""An exception arrives as it was raised, and iteration can go on."""

import dataclasses
import json
import signal
import subprocess
import threading
import urllib.error

import numpy as np
import pytest
import torch

import typedmp
from tests.faults.support import BulkItems, Items, Stream, at, load, outcomes, raises, text_of


class TwoArguments(Exception):
    def __init__(self, path, *, code):
        super().__init__(f"{path} is damaged ({code})")
        self.path, self.code = path, code


class Slotted(Exception):
    __slots__ = ("empty", "obj", "offset")

    def __init__(self, offset):
        self.offset, self.obj = offset, None


class Remote(OSError):
    def __init__(self, host):
        super().__init__(111, "refused", host)


class Either(KeyError, OSError):
    pass


class Forgetful(Exception):
    def __reduce__(self):
        return Forgetful, ()


class Several(ExceptionGroup):
    def __new__(cls, errors):
        return super().__new__(cls, "several", errors)


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


def local_error():
    class Local(LookupError):
        pass

    return Local("made in a function")


ERRORS = {
    "key": (KeyError("name"), ()),
    "no-arguments": (AssertionError(), ()),
    "own-constructor": (TwoArguments("a.bin", code=7), ("path", "code")),
    "slots": (Slotted(12), ("offset", "obj")),
    "file": (OSError(2, "gone", "a", None, "b"), ("errno", "filename", "filename2")),
    "own-oserror": (Remote("localhost"), ("errno", "strerror", "filename")),
    "two-bases": (Either("x"), ()),
    "broken-pipe": (BrokenPipeError(32, "Broken pipe"), ("errno",)),
    "eof": (EOFError("Ran out of input"), ()),
    "unicode": (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), ("object", "start", "reason")),
    "import": (ImportError("no", name="codec", path="p"), ("name", "path")),
    "syntax": (SyntaxError("bad", ("f", 1, 2, "text")), ("filename", "lineno")),
    "json": (json.JSONDecodeError("bad", "{", 1), ("doc", "pos")),
    "own-reduce": (Forgetful("kept all the same"), ()),
    "process": (subprocess.CalledProcessError(-signal.SIGSEGV, ["a"], b"o"), ("cmd", "output")),
    "url": (urllib.error.URLError("down"), ("reason",)),
    "numpy": (np.exceptions.AxisError(3, 2), ("axis", "ndim")),
    "torch": (torch.OutOfMemoryError("full"), ()),
    "local-class": (local_error(), ()),
    "frozen": (Frozen(3), ("code",)),
}


def raised_by_a_worker(error, method="fork"):
    before, arrived, after = outcomes(iter(load(Items(3, at(1, raises(error))), method)))
    assert (before, after) == (0, 2)
    assert "Raised while loading sample 1." in text_of(arrived)
    return arrived


@pytest.mark.parametrize("name", ERRORS)
def test_type_arguments_and_fields_are_kept(name):
    error, fields = ERRORS[name]
    arrived = raised_by_a_worker(error)
    assert (type(arrived), arrived.args, str(arrived)) == (type(error), error.args, str(error))
    assert [getattr(arrived, n) for n in fields] == [getattr(error, n) for n in fields]


@pytest.mark.parametrize("method", ["inline", "thread", "fork", "forkserver"])
def test_the_error_shows_its_traceback_its_cause_and_the_sample(method):
    class Local(Exception):
        pass

    def decode(index):
        if index == 1007:
            raise Local("bad record") from KeyError("root cause")
        return index

    loader = load(Items(0, decode), method, sampler=range(1000, 1012), batch_size=4)
    first, error, last = outcomes(iter(loader))
    assert (first[0], type(error), last[0]) == (1000, Local, 1008)
    assert error.__notes__ == ["Raised while loading sample 1007."]
    assert "root cause" in text_of(error)
    if method.startswith("fork"):
        assert "worker 1" in text_of(error)
        assert ", in decode\n" in text_of(error)


@pytest.mark.parametrize("make", [lambda errors: ExceptionGroup("several", errors), Several])
def test_a_group_keeps_its_members(make):
    group = make([TwoArguments("a", code=1), ExceptionGroup("inner", [Slotted(2)])])
    arrived = raised_by_a_worker(group)
    assert (type(arrived), arrived.message) == (type(group), "several")
    assert (arrived.exceptions[0].code, arrived.exceptions[1].exceptions[0].offset) == (1, 2)


def test_a_field_that_cannot_travel_becomes_its_repr():
    error = TwoArguments(threading.Lock(), code=torch.tensor([1, 2]))
    error.args += (lambda: None,)
    error.itself, error.others = error, [error]
    arrived = raised_by_a_worker(error)
    assert (type(arrived), arrived.code.tolist()) == (TwoArguments, [1, 2])
    assert "lock" in arrived.path
    assert "lambda" in arrived.args[1]
    assert "TwoArguments" in arrived.itself


def test_a_class_that_only_the_worker_has_still_gives_a_clear_error():
    def make(_):
        raise type("BornInWorker", (Exception,), {})("the message")

    (error,) = outcomes(iter(load(Items(1, make))))
    assert type(error) is RuntimeError
    assert "BornInWorker: the message" in str(error)
    assert "could not be pickled" in str(error)
    assert "sample 0" in str(error)


@pytest.mark.parametrize("dataset", [Items, BulkItems])
@pytest.mark.parametrize("method", ["inline", "thread", "fork"])
def test_stop_iteration_from_a_sample_is_an_error(method, dataset):
    loader = load(dataset(3, at(1, raises(StopIteration()))), method, batch_size=1)
    first, error, last = outcomes(iter(loader))
    assert (first, type(error), last) == (0, RuntimeError, 2)
    assert "StopIteration" in str(error)
    assert "sample 1" in text_of(error)


def test_an_error_in_collate_names_the_batch():
    loader = load(Items(4), batch_size=2, collate_fn=lambda samples: 1 / samples[0])
    error, last = outcomes(iter(loader))
    assert (type(error), last) == (ZeroDivisionError, 0.5)
    assert "collating samples 0, 1" in text_of(error)


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.parametrize(
    ("sample", "words"), [(threading.Lock(), "could not be pickled"), (Unloadable(), "a number")]
)
def test_a_batch_that_cannot_travel_fails_alone(sample, words):
    first, error, last = outcomes(iter(load(Items(3, lambda i: sample if i == 1 else i))))
    assert (first, last) == (0, 2)
    assert words in text_of(error)


def test_an_index_that_cannot_travel_fails_alone():
    first, error, last = outcomes(iter(load(Items(0), sampler=[0, threading.Lock(), 2])))
    assert (first, last) == (0, 2)
    assert "indices could not be pickled" in text_of(error)


def test_a_samplers_error_comes_after_the_batches_before_it():
    def sampler():
        yield from range(3)
        raise KeyError("sampler")

    *batches, error = outcomes(iter(load(Items(0), sampler=sampler())))
    assert (batches, type(error)) == ([0, 1, 2], KeyError)


def test_a_stream_goes_on_after_an_error():
    got = outcomes(iter(load(Stream(6, at(2, raises(KeyError("two")))))))
    assert type(got.pop(2)) is KeyError
    assert got == [0, 1, 3, 4, 5]


@pytest.mark.parametrize(("dataset", "errors"), [(Items, 3), (Stream, 2)])
def test_an_error_in_worker_init_fn_arrives(dataset, errors):
    got = outcomes(iter(load(dataset(3), worker_init_fn=lambda _: 1 / 0)))
    assert list(map(type, got)) == [ZeroDivisionError] * errors


def test_a_dataset_that_cannot_reach_its_worker_says_so():
    dataset = Items(1)
    dataset.part = threading.Lock()
    with pytest.raises(TypeError, match="pickle"):
        iter(load(dataset, "forkserver"))
    dataset.part = Unloadable()
    with pytest.raises(ValueError, match="not a number"):
        list(load(dataset, "forkserver"))


def test_the_loaders_own_errors_are_runtime_errors():
    assert issubclass(typedmp.WorkerDied, RuntimeError)
    assert issubclass(typedmp.WorkerTimeout, RuntimeError)
