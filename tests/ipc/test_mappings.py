"""A mapping goes with its last user, wherever a Ctrl-C lands."""

import itertools
import sys

import pytest
import torch

import typedmp
from tests.faults.support import mapped_slots
from typedmp._ipc import Segment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def interrupted_at(step, function):
    """Call `function`, and raise KeyboardInterrupt at that line of its run. False if it ends."""
    steps = itertools.count()

    def trace(*_):
        if next(steps) == step:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    try:
        sys.settrace(trace)
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def test_no_interrupt_leaks_a_mapping():
    first = Segment.create(1 << 20)
    before = len(mapped_slots())
    for step in itertools.count():
        interrupted = interrupted_at(step, lambda: Segment(first.source, first.size).size)
        assert len(mapped_slots()) <= before, f"after an interrupt at step {step}"
        if not interrupted:
            break
    assert step > 10


def test_no_python_code_runs_when_a_cached_sample_is_freed():
    dataset = typedmp.cached([torch.ones(300_000)])
    held = [dataset[0], dataset[0]]
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    held.clear()
    sys.setprofile(None)
    assert not calls


def test_running_out_of_addresses_names_the_cause():
    first = Segment.create(4096)
    with pytest.raises(OSError, match=f"cannot map {1 << 60} bytes of shared memory"):
        Segment(first.source, 1 << 60)
