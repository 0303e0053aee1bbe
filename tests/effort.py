"""How much of a costly test runs: a sample in `make test`, and all of it in `make soak`."""

import itertools
import multiprocessing
import os

import pytest
from hypothesis import settings

EFFORT = int(os.environ.get("TEST_EFFORT", "1"))
THOROUGH = EFFORT > 1

soak_only = pytest.mark.skipif(not THOROUGH, reason="`make soak` runs it")

# Both start a worker from pickled data, but each spawned one imports torch for itself.
UNFORKED = (
    "spawn"
    if THOROUGH or "forkserver" not in multiprocessing.get_all_start_methods()
    else "forkserver"
)


def examples(count, **others):
    """Hypothesis's settings for `count` examples, times the variable TEST_EFFORT."""
    return settings(max_examples=count * EFFORT, **others)


def some(cases, every, start=0):
    """One case in `every`, or in a soak all of them."""
    return list(cases) if THOROUGH else list(cases)[start % every :: every]


def sweep(**values):
    """Parametrizes a test so that each value occurs, or in a soak each combination of them."""
    if THOROUGH:
        cases = list(itertools.product(*values.values()))
    else:
        count = max(map(len, values.values()))
        cases = list(
            itertools.islice(zip(*map(itertools.cycle, values.values()), strict=False), count)
        )
    return pytest.mark.parametrize(tuple(values), cases)
