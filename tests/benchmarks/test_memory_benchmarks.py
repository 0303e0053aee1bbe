"""The benchmarks of SharedList and cached run at a tiny size. Nothing here judges a time."""

import sys

import pytest

from benchmarks import cache, shared_list
from benchmarks.workloads import TYPEDMP
from tests import warm


def test_a_cache_gives_the_batches_of_its_dataset():
    name, *figures = cache.row("bytes", TYPEDMP, cache.Pixels(8), rounds=1)
    assert (name, len(figures)) == ("bytes", 5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports PSS")
def test_the_probe_measures_memory_and_reading(monkeypatch):
    monkeypatch.setattr(sys, "executable", warm.python())
    idle, after = shared_list.probe(1000, "SharedList", "typedmp", "fork")
    assert min(int(idle), int(after)) > 10
    assert float(shared_list.probe(1000, "SharedList")[2]) > 0
