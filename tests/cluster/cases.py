"""Loaders on a cluster of a head with no CPUs and two nodes with two each."""

import contextlib
import itertools
import json
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import psutil
import pytest
import ray
import torch

import typedmp
from tests import warm
from tests.cluster import datasets
from tests.docs import pages
from tools import ray_sandbox
from typedmp import DataLoader, WorkerDied, WorkerTimeout
from typedmp._engine.workers.on_ray import placement
from typedmp.pipes import DataLoader2, IterableWrapper, MultiProcessingReadingService

# Ray leaves files and child processes to the collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

RAY = {"worker_method": "ray"}
NODES = [{"num_cpus": 2, "resources": {name: 2}} for name in ("first", "second")]
STORE_MEGABYTES = 100


def python_with_warm_workers(folder):
    """Runs Ray's workers in forks of a warm interpreter, and its other programs in new ones."""
    new, forked = shlex.quote(sys.executable), shlex.quote(warm.python("ray"))
    (script := folder / "python").write_text(
        f'#!/bin/sh\ncase "$1" in *_worker.py) exec {forked} "$@";; esac\nexec {new} "$@"\n'
    )
    script.chmod(0o700)
    return str(script)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The actors on a node that a case adds import torch for themselves, as real ones do."""
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    quick |= {"enable_metrics_collection": False}
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                sys, "executable", python_with_warm_workers(tmp_path_factory.mktemp("bin"))
            )
            started = stack.enter_context(ray_sandbox.cluster(NODES, STORE_MEGABYTES, **quick))
        yield started


@pytest.fixture(autouse=True)
def _leaves_the_cluster_free(cluster):
    yield
    if ray.is_initialized():
        until(lambda: free_cpus() == 4)


def free_cpus():
    return ray.available_resources().get("CPU", 0)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def story(error):
    return "".join(traceback.format_exception(error))


def test_torchs_arguments_give_torchs_batches_and_changes_reach_persistent_workers():
    def three_epochs(**options):
        torch.manual_seed(0)
        dataset = datasets.Epochal(12)
        with DataLoader(
            dataset, 2, shuffle=True, num_workers=2, persistent_workers=True, **options
        ) as loader:
            for epoch in range(3):
                dataset.set_epoch(epoch)
                dataset.shared.fill_(10 * epoch)
                yield list(loader), loader.state_dict()

    for (ours, state), (local, local_state) in zip(
        list(three_epochs(**RAY)), list(three_epochs()), strict=True
    ):
        assert_same(ours, local)
        assert state == local_state


def pipe():
    counted = IterableWrapper(range(40)).shuffle(buffer_size=4)
    return counted.concat(IterableWrapper(datasets.Dealt())).map(datasets.with_noise)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: datasets.Noisy(30), {"batch_size": 2, "shuffle": True, "distributed": (1, 2)}),
        (datasets.Counting, {"batch_size": None}),
        (pipe, {"batch_size": 4, "shards": 3}),
        (pipe, {"batch_size": 4, "num_workers": "auto", "max_cores": 2}),
    ],
    ids=["map", "stream", "pipe", "auto"],
)
def test_a_state_moves_between_one_machine_and_the_cluster(make, options):
    def loader(state=None, **where):
        made = DataLoader(make(), **{"num_workers": 2, "seed": 3, **options, **where})
        if state is not None:
            made.load_state_dict(state)
        return made

    def read(made):
        return [(batch, made.state_dict()) for batch in made]

    whole = read(loader())
    local, ours = read(loader(whole[1][1])), read(loader(whole[1][1], **RAY))
    assert_same([batch for batch, _ in ours], [batch for batch, _ in whole[2:]])
    assert [state for _, state in ours] == [state for _, state in local]
    assert_same(list(loader(ours[2][1])), [batch for batch, _ in whole[5:]])


def test_errors_logs_retries_and_timeouts(tmp_path, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", "stays here")
    monkeypatch.setenv("RANK", "5")
    caplog.set_level(logging.INFO, "cases")
    order = ["where", "flaky", "raise", "raise", "missing", "log", "hang", "last"]
    options = {"retries": 1, "skip_errors": 1, "concurrency": 2, "collate_fn": list, "timeout": 120}
    dataset = datasets.Eventful(tmp_path)
    with DataLoader(dataset, sampler=order, num_workers=1, **options, **RAY) as loader:
        batches = iter(loader)
        assert next(batches) == [(str(tmp_path), "5", None)]
        assert next(batches) == ["flaky"]
        with pytest.raises(datasets.BadRow) as raised:
            next(batches)
        assert raised.value.row == 7
        assert loader.stats().skipped == 1
        for part in "sample 'raise'", "raise BadRow(7)", "Raised on node localhost":
            assert part in story(raised.value)
        with pytest.raises(FileNotFoundError, match=r"on node localhost \(127.0.0.1.*Every node"):
            next(batches)
        assert next(batches) == ["log"]
        assert "loading log" in caplog.messages
        with monkeypatch.context() as patch:  # the loader's timeout has to cover the actor's start
            patch.setattr(batches._epoch.workers._recovery, "timeout_for", lambda _: 0.5)
            with pytest.raises(WorkerTimeout, match=r"node localhost .* 'hang'(?s:.*)serve"):
                next(batches)
        (tmp_path / "release").touch()
        assert list(batches) == [["hang"], ["last"]]
    assert "closed" in caplog.messages


def test_a_sample_that_kills_its_actor_is_named(tmp_path):
    order = ["a", "b", "c", "crash", "d", "e"]
    options = {"num_workers": 1, "worker_restarts": 5, **RAY}
    loader = DataLoader(datasets.Eventful(tmp_path), 2, sampler=order, **options)
    with (
        pytest.warns(typedmp.LoaderWarning, match="Restarting a worker") as restarts,
        pytest.raises(WorkerDied, match=r"on node localhost .* sample crash, for the second time"),
    ):
        list(loader)
    assert len(restarts) == 1


def test_a_reading_service_gives_the_same_items_from_actors():
    def two_epochs(**where):
        service = MultiProcessingReadingService(
            1,
            worker_init_fn=lambda pipe, info: pipe.map(lambda item: item + info.num_workers),
            worker_reset_fn=lambda pipe, info, seed: pipe.map(lambda item: (item, seed)),
            **where,
        )
        torch.manual_seed(0)
        noisy = IterableWrapper(range(6)).shuffle().map(lambda item: item + torch.rand(()))
        with DataLoader2(noisy, reading_service=service) as loader:
            return [list(loader), list(loader)]

    assert_same(two_epochs(**RAY), two_epochs())


def test_a_pipe_outlasts_a_pause_and_its_actors_death():
    options = {"batch_size": 2, "num_workers": 1, "shards": 2, "seed": 0}
    batches = iter(DataLoader(pipe(), worker_restarts=1, **options, **RAY))
    received = list(itertools.islice(batches, 25))  # the dispatcher's items have begun
    batches.pause()
    os.kill(
        int(re.search(r"pid (\d+)", batches._epoch.workers.executor.name(0))[1]), signal.SIGKILL
    )
    batches.resume()
    with pytest.warns(typedmp.LoaderWarning, match="Restarting a worker"):
        received += batches
    assert_same(received, list(DataLoader(pipe(), **options)))


def test_the_loss_of_a_node_costs_no_batch_and_one_restart(cluster, tmp_path):
    """Its two workers find no free CPU, and share the third's. Without restarts, it is named."""
    dataset = datasets.Located(48, 1 << 16, tmp_path)  # large enough to lie in the node's store
    small = {"object_store_memory": 80 << 20}
    doomed = cluster.add_node(num_cpus=3, resources={"spot": 3, "doomed": 1}, **small)
    survivor = cluster.add_node(num_cpus=1, resources={"spot": 3}, **small)

    def loader(resource, **options):
        there = {"ray_options": {"resources": {resource: 1}}, "timeout": 300, **RAY}
        return DataLoader(dataset, 2, seed=1, **there, **options)

    frail = iter(loader("doomed", num_workers=1))
    next(frail)
    batches = iter(hardy := loader("spot", num_workers=3, worker_restarts=1))
    received = list(itertools.islice(batches, 3))
    assert [nodes[0] for _, (nodes, _) in received].count(doomed.node_id) == 2

    # With its store stopped, the node finishes batches that nobody can fetch.
    os.kill(doomed.all_processes["raylet"][0].process.pid, signal.SIGSTOP)
    (tmp_path / "go").touch()
    until(lambda: all((tmp_path / str(index)).exists() for index in range(18)))
    cluster.remove_node(doomed, allow_graceful=False)
    with pytest.raises(WorkerDied, match=f"{doomed.node_id[:12]}.* was lost with its node"):
        list(frail)
    with pytest.warns(typedmp.LoaderWarning, match="Restarting a worker.*lost with its node"):
        received += batches
    cluster.remove_node(survivor)

    assert hardy.stats().restarts == 2
    assert {nodes[0] for _, (nodes, _) in received[-3:]} == {survivor.node_id}
    local = DataLoader(datasets.Noisy(48, 1 << 16), 2, seed=1)
    assert_same([sample for sample, _ in received], list(local))


def test_large_batches_are_writable_and_leave_the_store(tmp_path):
    """All of them together are thrice a store's size. The nodes' clocks are far ahead."""
    trace, began = tmp_path / "trace.json", time.perf_counter()
    options = {"seed": 0, "prefetch_factor": 16, "trace": trace, "device": "cpu", **RAY}
    dataset = datasets.Noisy(3 * STORE_MEGABYTES, 1 << 18)
    loader = DataLoader(
        dataset, 5, num_workers=2, worker_init_fn=datasets.set_clock_ahead, **options
    )
    kept = list(loader)
    for batch, local in zip(kept, DataLoader(dataset, 5, seed=0), strict=True):
        assert_same(batch[1].add_(1), local[1].add_(1))
    assert not list(Path(os.environ["RAY_TMPDIR"]).glob("ray/session_2*/ray_spilled*/*"))

    stats = loader.stats()
    assert (stats.batches, stats.workers) == (60, 2)
    assert stats.fetch_seconds > 0
    spans = [each for each in json.loads(trace.read_text()) if each["name"] == "fetch"]
    assert len(spans) == 60
    assert all(began < each["ts"] / 1e6 < time.perf_counter() for each in spans)


def test_a_shared_list_lies_once_on_a_node():
    records = typedmp.SharedList(f"record {n}" for n in range(100_000))
    options = {"ray_options": {"resources": {"first": 1}}, "collate_fn": list, **RAY}
    loader = DataLoader(datasets.Records(records), num_workers=2, **options)
    texts, processes, memory = zip(*itertools.chain.from_iterable(loader), strict=True)
    assert list(texts) == records[:4]
    assert len(set(processes)) == 2
    assert [mode for mode, _, _ in set(memory)] == ["s"]  # one place, in a shared mapping


def test_a_cache_in_a_folder_outlasts_the_actors(tmp_path):
    loads = tmp_path / "loads"
    dataset = typedmp.cached(datasets.Counted(loads), folder=tmp_path / "cache", key="v1")
    loader = DataLoader(dataset, 16, num_workers=1, **RAY)
    for _ in range(2):
        assert torch.cat(list(loader)).tolist() == list(range(64))
    assert len(loads.read_text().split()) <= 64 + 2 * 8
    with pytest.raises(ValueError, match=r"cached\(dataset, folder="):
        iter(DataLoader(typedmp.cached(range(4)), num_workers=1, **RAY))


def test_auto_grows_to_what_is_free():
    taken = ray.util.placement_group([{"CPU": 1}])
    assert taken.wait(120)
    dataset, received, sizes = datasets.Noisy(10_000, seconds=0.25), [], []
    with DataLoader(dataset, 4, shuffle=True, seed=0, num_workers="auto", **RAY) as loader:
        for batch in loader:
            received.append(batch)
            sizes.append(loader.stats().workers)
            if sum(share > 0 for share in loader.stats().worker_shares) >= 3:
                break
    ray.util.remove_placement_group(taken)
    assert (sizes[0] <= 3, sizes[-1]) == (True, 3)
    assert re.search("held to the (budget|limit) of 3", loader.stats().tuning[-1])
    local = DataLoader(datasets.Noisy(10_000), 4, shuffle=True, seed=0)
    assert_same(received, list(itertools.islice(local, len(received))))


def test_actors_that_cannot_be_placed(monkeypatch):
    def read(workers=1, timeout=0, **ray_options):
        options = {"num_workers": workers, "timeout": timeout, "ray_options": ray_options}
        return list(DataLoader(range(4), **options, **RAY))

    with pytest.raises(RuntimeError, match=r"room for 4 of the loader's 5 .*4 of 4 .*Lower num_w"):
        read(5)
    with pytest.raises(RuntimeError, match=r"room for 0 .* 1 GPU \(0 of 0"):
        read(num_gpus=1)
    with pytest.raises(WorkerTimeout, match=r"no node yet(?s:.*)asks for 9 CPU"):
        read(timeout=0.5, num_cpus=9)
    monkeypatch.setattr(placement, "_PLACEMENT_SECONDS", 0.5)
    with pytest.raises(RuntimeError, match=r"found no node for 1 of .* asks for 3 CPU"):
        read(num_cpus=3)  # the cluster has four, but no node has three


def test_what_cannot_leave_this_machine_is_named():
    dataset = datasets.Noisy(4)
    dataset.lock = threading.Lock()
    with pytest.raises(TypeError, match=r"`dataset\.lock` has to be pickled"):
        iter(DataLoader(dataset, num_workers=1, **RAY))


def test_a_scripts_own_classes_travel_and_its_death_frees_the_actors(cluster):
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("script.py")],
        env=os.environ | {"RAY_ADDRESS": cluster.address},
        stdout=subprocess.PIPE,
    ) as script:
        try:
            assert b"ready\n" in script.stdout
            until(lambda: free_cpus() == 3)
        finally:
            script.kill()
    until(lambda: free_cpus() == 4)


def test_the_guide_runs(cluster, tmp_path):
    page = pages.ROOT / "docs/guides/other-machines.md"
    (tmp_path / "guide.py").write_text(pages.script(page.read_text(encoding="utf-8")))
    environment = os.environ | {"RAY_ADDRESS": cluster.address}
    subprocess.run([sys.executable, "guide.py"], cwd=tmp_path, env=environment, check=True)


def test_no_cluster_is_ever_started(monkeypatch):
    """Last, since it leaves the cluster."""
    loader = DataLoader(range(100), num_workers=1, persistent_workers=True, **RAY)
    next(batches := iter(loader))
    ray.shutdown()
    with pytest.raises(RuntimeError, match="stopped"):
        list(batches)
    before = set(psutil.Process().children())
    for address, text in [
        ("", "needs a running cluster, and starts none.*RAY_ADDRESS"),
        ("local", "starts none"),
        ("127.0.0.1:9", re.escape("cannot join a Ray cluster at RAY_ADDRESS=127.0.0.1:9")),
        ("127.0.0.1", "has no port"),
    ]:
        monkeypatch.setenv("RAY_ADDRESS", address)
        with pytest.raises(ConnectionError, match=text):
            iter(loader)
    assert not ray.is_initialized()
    assert set(psutil.Process().children()) <= before
