"""What `state_dict()`, `seed=` and resuming cost: `python -m benchmarks.resume`."""

import gc
import itertools
import math
import statistics
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.options import parser_for
from benchmarks.race import median_ratio, ratios, require_same
from benchmarks.tables import print_table
from benchmarks.workloads import TORCH, TYPEDMP, WORKLOADS, Job
from typedmp._cli.bench.batches import digest, touch
from typedmp._cli.bench.timing import take_turns, timed_run

# An epoch is short and the effects are small, so one round here is several epochs of each variant.
_EPOCHS_A_ROUND = 6
_POSITION = 100_000
_BATCH_SIZE = 16


@dataclass(frozen=True)
class Variant:
    shuffle: bool = False
    seed: int | None = None
    saves: bool = False
    repeat: bool = False
    """Changes nothing, so that the noise shows."""


_PLAIN, _SHUFFLED, _SEEDED = Variant(), Variant(shuffle=True), Variant(shuffle=True, seed=0)
# For each workload: what is added, to what, and the result.
_CHANGES = {
    "tokens": {
        "nothing (the noise)": (_PLAIN, Variant(repeat=True)),
        "`state_dict()` on every batch": (_PLAIN, Variant(saves=True)),
        "the same, shuffled": (_SHUFFLED, Variant(True, saves=True)),
        "the same, shuffled with `seed=`": (_SEEDED, Variant(True, 0, saves=True)),
        "`seed=`, shuffled": (_SHUFFLED, _SEEDED),
    },
    "tiny": {"`seed=`, shuffled": (_SHUFFLED, _SEEDED)},
}


def epoch(job: Job, variant: Variant, calls: list[float]) -> Iterator[object]:
    """Adds the time of each `state_dict()` to `calls`."""
    loader = TYPEDMP(job.dataset, **job.arguments(shuffle=variant.shuffle, seed=variant.seed))
    for batch in loader:
        yield batch
        if variant.saves:
            start = time.perf_counter()
            loader.state_dict()
            calls.append(time.perf_counter() - start)


def cost_rows(name: str, epochs: int, scale: float) -> Iterator[list[str]]:
    job, changes = WORKLOADS[name].job(scale), _CHANGES[name]
    seconds: dict[Variant, list[float]] = {each: [] for pair in changes.values() for each in pair}
    calls: dict[Variant, list[float]] = defaultdict(list)
    for variant, so_far in take_turns(seconds, 1 + epochs):
        so_far.append(timed_run(partial(epoch, job, variant, calls[variant]), touch).seconds)
    for label, (before, after) in changes.items():
        costs = [ratio - 1 for ratio in ratios(seconds[after][1:], seconds[before][1:])]
        low, high = interval_of_median(costs)
        yield [
            f"{name}: {label}",
            f"{statistics.median(seconds[before][1:]) / job.batches * 1e6:,.0f}",
            f"{statistics.median(costs):+.1%}",
            f"{low:+.1%} to {high:+.1%}",
            f"{statistics.median(calls[after]) * 1e6:.1f}" if after.saves else "",
        ]


def interval_of_median(values: list[float]) -> tuple[float, float]:
    """About 95%, by the sign test, which assumes nothing of the noise's shape."""
    outside = max(math.floor(len(values) / 2 - 0.98 * math.sqrt(len(values))), 0)
    ordered = sorted(values)
    return ordered[outside], ordered[-1 - outside]


def resume_row(seed: int | None, position: int, rounds: int) -> list[str]:
    # The epoch ends just after the position: a longer one would flatter the resume.
    dataset = range((position + 1) * _BATCH_SIZE)
    build = partial(TYPEDMP, dataset, batch_size=_BATCH_SIZE, shuffle=True, seed=seed)
    original = build()
    batches = iter(original)
    deque(itertools.islice(batches, position), maxlen=0)
    state, expected = original.state_dict(), [digest(next(batches))]

    def resumed() -> Iterator[object]:
        loader = build()
        loader.load_state_dict(state)
        return iter(loader)

    def sampled() -> list[object]:
        loader = TORCH(dataset, batch_size=_BATCH_SIZE, shuffle=True)
        return list(deque(vars(loader)["batch_sampler"], maxlen=1))

    seconds: dict[str, list[float]] = {"resume": [], "sampler": []}
    for name, so_far in take_turns(seconds, rounds):
        done = timed_run(resumed if name == "resume" else sampled, digest)
        so_far.append(done.arrivals[0])
        if name == "resume":
            require_same("the resumed loader", done.readings, expected)
    medians = (f"{statistics.median(each) * 1000:,.1f}" for each in seconds.values())
    label = "shuffled" if seed is None else "shuffled with `seed=`"
    return [label, *medians, f"{median_ratio(*seconds.values()):.2f}"]


def main() -> None:
    options = parser_for(__doc__).parse_args()
    gc.freeze()  # or the collection before each epoch would take as long as the epoch
    epochs = options.rounds * _EPOCHS_A_ROUND
    print_table(
        "Checkpoints and seeds",
        f"The median change in an epoch's time, over {epochs} epochs of each variant taken in"
        " turns, with two workers and no training step.",
        ["Added", "A batch without, µs", "Cost", "95% interval", "One `state_dict()`, µs"],
        (row for name in _CHANGES for row in cost_rows(name, epochs, options.scale)),
        update_docs=options.update_docs,
    )
    position = math.ceil(_POSITION * options.scale)
    print_table(
        "Resuming",
        f"From building a loader without workers to its first batch, resumed at batch"
        f" {position:,}: the epoch's last, of {_BATCH_SIZE} samples. Beside it, one pass of torch's"
        f" batch sampler. Medians of {options.rounds} rounds.",
        ["Order", "Resume, ms", "Sampler pass, ms", "Ratio"],
        (resume_row(seed, position, options.rounds) for seed in (None, 0)),
        update_docs=options.update_docs,
    )


if __name__ == "__main__":
    main()
