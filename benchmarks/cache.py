"""What `cached` saves, beside a dataset decoded in advance: `python -m benchmarks.cache`."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

import typedmp
from benchmarks.options import parser_for
from benchmarks.race import median_ratio, race
from benchmarks.tables import print_table
from benchmarks.workloads import TORCH, TYPEDMP, Photographs, Samples

Sample: TypeAlias = tuple[Tensor, int]

_BATCH_SIZE = 64
_BATCHES = 24


class Pixels(Photographs):
    """The same photographs as bytes, a quarter of the size."""

    def __getitem__(self, index: int) -> Sample:
        return self.pixels(index), index


def augment(sample: Sample) -> Sample:
    pixels, label = sample
    return (pixels.flip(-1) if torch.rand(()) < 0.5 else pixels) / 255, label


class Augmented:
    def __init__(self, samples: "Photographs | list[Sample]") -> None:
        self._samples = samples

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Sample:
        return augment(self._samples[index])


def row(
    name: str, loader_class: Callable[..., Iterable[object]], source: Photographs, rounds: int
) -> list[str]:
    augments = isinstance(source, Pixels)
    decoded = [source[index] for index in range(len(source))]

    def new_cache() -> Samples:
        cache = typedmp.cached(source)
        return cache.map(augment) if augments else cache

    def epoch(dataset: Samples) -> Iterable[object]:
        return loader_class(dataset, batch_size=_BATCH_SIZE, shuffle=True, num_workers=2)

    full = new_cache()
    for _ in epoch(full):
        pass
    seconds = race(
        {
            "none": partial(epoch, Augmented(source) if augments else source),
            "first": lambda: epoch(new_cache()),
            "later": partial(epoch, full),
            "decoded": partial(epoch, Augmented(decoded) if augments else decoded),
        },
        rounds,
    )
    medians = (f"{statistics.median(each):.2f}" for each in seconds.values())
    return [name, *medians, f"{median_ratio(seconds['later'], seconds['decoded']):.2f}"]


def rows(rounds: int, scale: float) -> Iterator[list[str]]:
    length = max(round(_BATCHES * scale), 2) * _BATCH_SIZE
    for samples, source in (("floats", Photographs(length)), ("bytes, then map", Pixels(length))):
        for library, loader_class in (("torch", TORCH), ("typedmp", TYPEDMP)):
            yield row(f"{samples}: {library}", loader_class, source, rounds)


def main() -> None:
    options = parser_for(__doc__).parse_args()
    print_table(
        "Cache",
        "Median seconds for one shuffled epoch of JPEG photographs on two new workers, with checked"
        " batches. The last column is a later epoch's time over that of a list decoded in advance.",
        ["Cached as", "No cache", "First epoch", "Later epoch", "Decoded in advance", "Ratio"],
        rows(options.rounds, options.scale),
        update_docs=options.update_docs,
    )


if __name__ == "__main__":
    main()
