"""Runs the cases that need a cluster, in a sandbox, and the checks that need none."""

import copy
import pickle
import sys

import numpy as np
import pytest
import torch

import typedmp
from tools import ray_sandbox
from typedmp._engine import Reply
from typedmp._engine.workers.on_ray.line import Clock
from typedmp._ipc import Parcel
from typedmp._transport import ValueReader, ValueWriter


def test_the_cases_on_a_cluster():
    """For one: python -m tools.ray_sandbox python -m pytest tests/cluster/cases.py -k NAME"""
    pytest.importorskip("ray")
    if reason := ray_sandbox.why_not():
        pytest.skip(reason)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    assert ray_sandbox.run([*command, "tests/cluster/cases.py"], timeout=840) == 0


def on_ray(**options):
    return typedmp.DataLoader(range(8), num_workers=200, worker_method="ray", **options)


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    loader = on_ray()  # and no warning of more workers than this machine has cores
    with pytest.raises(ModuleNotFoundError, match=r"typedmp\[ray\]"):
        iter(loader)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"ray_options": {"num_cpu": 1}}, ValueError, "takes num_cpus.* not 'num_cpu'"),
        ({"ray_options": {"max_restarts": 1}}, ValueError, "worker_restarts="),
        ({"ray_options": {"lifetime": "detached"}}, ValueError, "not 'lifetime'"),
        ({"ray_options": {"num_cpus": "2"}}, ValueError, "a number of CPU, not '2'"),
        ({"ray_options": 2}, TypeError, "must be a dict"),
        ({"multiprocessing_context": "spawn"}, ValueError, "multiprocessing_context"),
    ],
)
def test_bad_options_are_refused_at_once(options, error, text):
    with pytest.raises(error, match=text):
        on_ray(**options)


def test_ray_options_need_ray_workers():
    with pytest.raises(ValueError, match='only for worker_method="ray"'):
        typedmp.DataLoader(range(8), num_workers=1, ray_options={"num_cpus": 2})


def test_with_no_workers_no_cluster_is_needed():
    loader = typedmp.DataLoader(range(2), batch_size=None, worker_method="ray", ray_options={})
    assert list(copy.deepcopy(loader)) == list(pickle.loads(pickle.dumps(loader))) == [0, 1]


def test_a_batch_is_fixed_when_it_is_packed_and_arrives_writable():
    frozen = np.arange(1 << 16)
    frozen.flags.writeable = False
    batch = {
        "large": torch.rand(4, 3, 64, 64).to(memory_format=torch.channels_last),
        "gaps": torch.rand(512, 512)[::2],
        "small": torch.ones(3, dtype=torch.bfloat16),
        "sparse": torch.eye(3).to_sparse(),
        "columns": np.asfortranarray(np.random.rand(256, 128)),
        "frozen": frozen,
        "frozen and small": frozen[:4],
    }
    expected, writer = copy.deepcopy(batch), ValueWriter()
    packed = writer.pack(batch)
    batch["large"].zero_()
    batch["columns"][:] = 0
    arrived = ValueReader(writer.take_buffers()).accept(packed).open()
    torch.testing.assert_close(arrived, expected, rtol=0, atol=0)
    assert arrived["large"].is_contiguous(memory_format=torch.channels_last)
    assert all(each.flags.writeable for each in arrived.values() if isinstance(each, np.ndarray))


def test_a_cache_in_memory_is_refused():
    with pytest.raises(ValueError, match=r"(?m)cached\(dataset, folder=.*node\.$"):
        Parcel(torch.utils.data.Subset(typedmp.cached(range(4)), [0]))


def test_times_follow_the_quickest_letter_and_never_overlap():
    clock, first, second = Clock(), Reply("batch", started=1000), Reply("batch", started=1001)
    first.fetch_seconds = second.fetch_seconds = 1
    clock.compare(sent_there=1001, came_here=11.5)
    clock.translate(first)
    clock.compare(sent_there=1002, came_here=12)
    clock.translate(second)
    clock.translate(third := Reply("batch", started=1005))
    assert (first.started, second.started, third.started) == (10.5, 11.5, 15)
