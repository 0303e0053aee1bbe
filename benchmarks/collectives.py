"""What `typedmp.distributed` costs over plain `torch.distributed`.

    python -m benchmarks.collectives [--ranks 2] [--bytes 4 1048576] [--rounds 1000]

It starts its own ranks with torchrun, on NCCL if there are GPUs and otherwise on gloo. In each
round, both libraries make the same call on the same tensors, in a random order. A call starts after
a barrier and takes as long as its slowest rank.

On few cores, up to half of gloo's calls lose milliseconds to the scheduler. That would hide any
overhead, so the times are first quartiles. The overhead is their ratio, with a bootstrapped 95%
interval. The first row has torch on both sides, to show the noise.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from typedmp.distributed import ReduceOp, World, init

# Any: most of its functions have no annotations, and its names vary with the release.
dist: Any = torch.distributed

Call = Callable[[], object]


def calls(world: World, size: int) -> dict[str, tuple[Call, Call]]:
    """Return torch's call and ours for each collective, on about `size` bytes a rank."""
    length = max(size // 4 // world.size, 1) * world.size
    tensor = torch.zeros(length, device=world.device)
    whole, part = tensor.new_zeros(length * world.size), tensor.new_zeros(length // world.size)
    gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
    scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
    peer, sends = world.rank ^ 1, world.rank % 2 == 0

    def their_reduce() -> None:
        # gloo overwrites the other ranks' inputs, so keeping them costs a copy in any program.
        keep = world.rank != 0 and world.device.type == "cpu"
        dist.reduce(tensor.clone() if keep else tensor, 0)

    pairs: dict[str, tuple[Call, Call]] = {
        "(torch twice)": (lambda: dist.all_reduce(tensor), lambda: dist.all_reduce(tensor)),
        "all_reduce": (lambda: dist.all_reduce(tensor), lambda: world.all_reduce(tensor)),
        "all_reduce, async": (
            lambda: dist.all_reduce(tensor, async_op=True).wait(),
            lambda: world.all_reduce(tensor, async_op=True).wait(),
        ),
        "reduce": (lambda: dist.reduce(tensor, 0), lambda: world.reduce(tensor)),
        "reduce, inputs kept": (their_reduce, lambda: world.reduce(tensor)),
        "broadcast": (lambda: dist.broadcast(tensor, 0), lambda: world.broadcast(tensor)),
        "all_gather": (lambda: gather(whole, tensor), lambda: world.all_gather(tensor, out=whole)),
        "reduce_scatter": (
            lambda: scatter(part, tensor),
            lambda: world.reduce_scatter(tensor, out=part),
        ),
        "all_to_all": (
            lambda: dist.all_to_all_single(torch.empty_like(tensor), tensor),
            lambda: world.all_to_all(tensor),
        ),
    }
    if world.size % 2 == 0:
        theirs = dist.send if sends else dist.recv
        ours: Callable[[torch.Tensor, int], object] = world.send if sends else world.recv
        pairs["send and recv"] = (lambda: theirs(tensor, peer), lambda: ours(tensor, peer))
    return pairs


def timed(world: World, call: Call) -> float:
    """Return the seconds that a call takes on this rank."""
    world.barrier()
    start = time.perf_counter()
    call()
    if world.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def compare(world: World, pair: tuple[Call, Call], rounds: int) -> str:
    """Time both calls, and return a row of the table."""
    order = random.Random(0)  # the same on every rank
    seconds = torch.zeros(rounds, 2, dtype=torch.float64)
    for call in pair * 10:
        call()
    for turn in range(rounds):
        for side in order.sample([0, 1], 2):
            seconds[turn, side] = timed(world, pair[side])
    world.all_reduce(seconds, ReduceOp.MAX)
    theirs, ours = seconds.quantile(0.25, 0) * 1e6
    resampled = seconds[torch.randint(rounds, (500, rounds))].quantile(0.25, 1)
    extra = resampled[:, 1] / resampled[:, 0] - 1
    interval = f"{extra.quantile(0.025):+.1%} to {extra.quantile(0.975):+.1%}"
    return f"{theirs:10.0f} {ours:11.0f} {ours / theirs - 1:+9.1%}   {interval}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--bytes", type=int, nargs="+", default=[2**20])
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--only", nargs="+", metavar="ROW", help="time only these rows")
    parser.add_argument("--check", action="store_true", help="time init(check=True)")
    options = parser.parse_args()
    if "RANK" not in os.environ:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
        launcher += [f"--nproc-per-node={options.ranks}", "-m", "--", "benchmarks.collectives"]
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        defaults = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
        return subprocess.call([*launcher, *sys.argv[1:]], env=defaults | dict(os.environ))
    with init(check=options.check) as world:

        def show(line: str) -> None:
            if world.rank == 0:
                print(line, flush=True)

        for size in options.bytes:
            show(f"\n{size:,} bytes, {world.size} ranks on {world.device.type}")
            show(f"{'':20} {'torch, us':>10} {'typedmp, us':>11} {'overhead':>9}   95% interval")
            for name, pair in calls(world, size).items():
                if not options.only or name in options.only:
                    show(f"{name:20} {compare(world, pair, options.rounds)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
