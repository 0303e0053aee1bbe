"""`pin_memory` and `device`, on hardware."""

import gc

import psutil
import pytest
import torch

from tests.devices.batches import (
    MovingContract,
    Nested,
    PinningContract,
    Structured,
    is_in_order,
    load,
)

EPOCHS = 40  # more than the 32 streams in torch's pool
MIB = 2**20


def held():
    gc.collect()
    torch.cuda.synchronize()
    process = psutil.Process()
    files = process.num_fds() if hasattr(process, "num_fds") else process.num_handles()
    return {
        "allocated": torch.cuda.memory_allocated(),
        "reserved": torch.cuda.memory_reserved(),
        "resident": process.memory_info().rss,
        "files": files,
        "threads": process.num_threads(),
    }


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
class TestCuda(PinningContract):
    @pytest.fixture
    def device(self):
        return "cuda"

    @pytest.fixture
    def keep_busy(self):
        # Tens of milliseconds, in which the worker can fill the next batch several times over.
        return lambda: torch.cuda._sleep(50_000_000)

    @pytest.mark.parametrize(
        "collate",
        [Structured("dict"), Nested(False), Nested(True)],
        ids=["dict", "nested", "jagged"],
    )
    @pytest.mark.parametrize("persistent", [False, True])
    def test_many_epochs_leak_nothing(self, device, collate, persistent):
        options = {"collate_fn": collate, "persistent_workers": persistent}
        with load(device=device, pin_memory=True, **options) as loader:

            def run(epochs):
                for _ in range(epochs):
                    assert sum(1 for _ in loader) == 12
                return held()

            warm, after = run(4), run(EPOCHS)
        # An epoch moves 12 MiB, so a leak of one batch in each would break these bounds.
        allowed = {"allocated": 0, "reserved": 24 * MIB, "resident": 32 * MIB, "files": 4}
        grown = {name: after[name] - warm[name] for name in warm}
        assert all(grown[name] <= allowed.get(name, 2) for name in grown), grown

    def test_a_graph_can_be_captured_between_batches(self, device):
        graph, static, copies = torch.cuda.CUDAGraph(), torch.zeros(4, device=device), []
        for number, (rows, _) in enumerate(load(device=device)):
            if number == 2:
                # The default mode forbids allocations on every thread, as on torch's pinning one.
                with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                    static += 1
            copies.append(rows)
        graph.replay()
        assert static.tolist() == [1] * 4
        assert is_in_order(copies)


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an MPS device")
class TestMps(MovingContract):
    @pytest.fixture
    def device(self):
        return "mps"
