"""Loads the samples that the command looks at, in this process."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from typedmp._cli.errors import CommandError, blaming
from typedmp._cli.infer.limits import FEWEST_SAMPLES, MOST_SAMPLES, SECONDS
from typedmp._cli.infer.sketch import Sketch
from typedmp._cli.infer.sketching import sketch
from typedmp._cli.target import is_iterable
from typedmp._data import LargeRandomSampler

# Of several sizes, so that the batch's axis can be told from the others.
_BATCH_SIZES = (2, 3, 5)


def some_samples(dataset: object, count: int | None) -> Iterator[object]:
    """Yield `count` samples or, by default, as many as load in a few seconds."""
    deadline = time.monotonic() + SECONDS
    number = 0
    for number, sample in enumerate(_samples(dataset, count or MOST_SAMPLES), 1):
        yield sample
        if count is None and number >= FEWEST_SAMPLES and time.monotonic() > deadline:
            break
    if not number:
        raise CommandError("the dataset has no samples")


def _samples(dataset: Any, count: int) -> Iterator[object]:  # Any: `find_dataset` has checked it
    if is_iterable(dataset):
        with blaming("reading the dataset failed"):
            yield from itertools.islice(dataset, count)
        return
    # Datasets are often sorted, by length or by source, so look at both ends and all between.
    scattered = LargeRandomSampler(dataset).indices(0, 0, count)
    for index in list(dict.fromkeys([0, len(dataset) - 1, *scattered]))[:count]:
        with blaming(f"loading sample {index} failed"):
            sample = dataset[index]
        yield sample


def sketch_batches(
    samples: Iterator[object], collate_fn: Callable[..., object]
) -> tuple[list[Sketch], list[int]]:
    """Return a sketch of each batch that `collate_fn` makes, and its number of samples."""
    batches: list[Sketch] = []
    sizes: list[int] = []
    for wanted in itertools.cycle(_BATCH_SIZES):
        group = list(itertools.islice(samples, wanted))
        # A function may squeeze a batch of one, or refuse it.
        if not group or (batches and len(group) == 1):
            break
        sizes.append(len(group))
        with blaming("the collate function failed"):
            batch = collate_fn(group)
        batches.append(sketch(batch))
    return batches, sizes
