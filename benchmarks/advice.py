"""Follows each piece of advice that `loader.stats()` gives: `python -m benchmarks.advice`.

Each case runs a slow loader, reads its advice, makes that change and runs again. The command fails
if the advice is not about the case's cause, or if following it does not help.
"""

import ast
import gc
import re
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from benchmarks.options import parser_for
from benchmarks.tables import print_table
from benchmarks.training.workloads import Delayed
from benchmarks.workloads import TYPEDMP, OfLength
from typedmp._cli.bench.timing import usable_cores
from typedmp._cli.bench.trials import spell
from typedmp.pipes import IterableWrapper

_SECONDS = 4
_LEAST_GAIN = 1.1
_LENGTH = 100_000
_SETTING = re.compile(r'(?:raise|set) (\w+)(?: to |=)(\d+|True|"auto")')


def compute(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))


class Computed(OfLength):
    """Samples that each take some processor time, in Python."""

    def __init__(self, seconds: float) -> None:
        super().__init__(_LENGTH)
        self._seconds = seconds

    def __getitem__(self, index: int) -> int:
        compute(self._seconds)
        return index


class Boxes(OfLength):
    """Samples of a hundred boxes, as one tensor or as a hundred."""

    def __init__(self, *, apart: bool) -> None:
        super().__init__(_LENGTH)
        boxes = torch.zeros(100, 4)
        self._sample = [box.clone() for box in boxes] if apart else [boxes]

    def __getitem__(self, index: int) -> list[Tensor]:
        return [part.detach() for part in self._sample]


def _slow_collate(samples: list[object]) -> int:
    compute(0.02)
    return len(samples)


def _slow_start(_: int) -> None:
    time.sleep(0.2)


def _decode(item: int) -> int:
    compute(0.001)
    return item


@dataclass(frozen=True)
class Case:
    """A loader that is slow for a known cause."""

    dataset: object
    options: Mapping[str, object]
    step_seconds: float
    expected: str
    """Words that the advice must hold."""
    change: Mapping[str, object] = field(default_factory=dict[str, object])
    """The arguments that follow the advice. By default, the first setting that it names."""


def cases() -> dict[str, Case]:
    cores, four = usable_cores(), {"num_workers": 4}
    numbers = IterableWrapper(range(_LENGTH)).sharding_filter()
    return {
        "no-workers": Case(Computed(0.0005), {}, 0.015, "raise num_workers"),
        "waiting": Case(Delayed(_LENGTH, 0.005), {"num_workers": 2}, 0.02, "raise num_workers"),
        "concurrency": Case(
            Delayed(_LENGTH, 0.01), {"num_workers": 1, "concurrency": 4}, 0.02, "raise concurrency"
        ),
        "stragglers": Case(
            Delayed(_LENGTH, 0.001, 0.3), {"num_workers": 8}, 0.015, "raise prefetch_factor"
        ),
        "slow-start": Case(
            Delayed(256, 0), {"num_workers": 2, "worker_init_fn": _slow_start}, 0.02, "persistent"
        ),
        "short-epochs": Case(
            Delayed(256, 0.008), {"num_workers": 8, "persistent_workers": True}, 0.02, '"auto"'
        ),
        "threads": Case(
            Computed(0.001), {**four, "worker_method": "thread"}, 0.01, "use processes",
            {"worker_method": "multiprocessing"},
        ),
        "handover": Case(
            range(10**7), {"num_workers": 1, "batch_size": 2}, 0, "set num_workers=0"
        ),
        "dataset": Case(
            Computed(0.002), {"num_workers": cores}, 0.01 / cores, "make the dataset cheaper",
            {"dataset": Computed(0.001)},
        ),
        "collate": Case(
            range(_LENGTH), {"num_workers": cores, "collate_fn": _slow_collate}, 0.004 / cores,
            "cheaper collate_fn", {"collate_fn": len},
        ),
        "many-objects": Case(
            Boxes(apart=True), {"num_workers": cores, "collate_fn": list}, 0.002,
            "a few large tensors", {"dataset": Boxes(apart=False)},
        ),
        "pipe-step": Case(
            numbers.map(int).map(_decode), {"num_workers": cores}, 0.004 / cores, "_decode",
            {"dataset": numbers.map(int)},
        ),
    }  # fmt: skip


def run(arguments: Mapping[str, object], step_seconds: float, seconds: float) -> tuple[float, str]:
    """Batches a second, and the advice."""
    gc.collect()
    batches, start = 0, time.perf_counter()
    with TYPEDMP(**arguments) as loader:
        while True:
            for _ in loader:
                batches += 1
                if step_seconds:
                    time.sleep(step_seconds)
                if (elapsed := time.perf_counter() - start) > seconds:
                    return batches / elapsed, str(loader.stats()).partition("; ")[2]


def first_setting(advice: str) -> dict[str, object]:
    found = _SETTING.search(advice)
    return {found[1]: ast.literal_eval(found[2])} if found else {}


def main() -> None:
    every = cases()
    options = parser_for(__doc__, every, rounds=0).parse_args()
    seconds = _SECONDS * options.scale
    failures: list[str] = []
    warnings.simplefilter("ignore")  # each case is badly set up on purpose
    gc.freeze()

    def rows() -> Iterator[list[str]]:
        for name in options.only:
            case = every[name]
            arguments = {"dataset": case.dataset, "batch_size": 32, **case.options}
            before, advice = run(arguments, case.step_seconds, seconds)
            if case.expected not in advice:
                failures.append(f"{name}: expected {case.expected!r} in {advice!r}")
                continue
            change = case.change or first_setting(advice)
            after, _ = run({**arguments, **change}, case.step_seconds, seconds)
            if after < _LEAST_GAIN * before:
                failures.append(f"{name}: {advice!r} did not help")
            followed = case.expected if case.change else f"`{spell(dict(change))}`"
            yield [name, followed, f"{before:,.1f}", f"{after:,.1f}", f"{after / before:.2f}"]

    print_table(
        "Advice",
        f"Batches a second in runs of {seconds:g} seconds, before and after following the advice.",
        ["Case", "Advice followed", "Before", "After", "Gain"],
        rows(),
        update_docs=options.update_docs,
    )
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
