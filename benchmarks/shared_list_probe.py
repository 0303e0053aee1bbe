"""One run for `benchmarks.shared_list`: `RECORDS CONTAINER [LIBRARY START_METHOD]`."""

import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import psutil
import torch

import typedmp

Record: TypeAlias = tuple[str, int, dict[str, list[float]]]

_LOADERS: dict[str, Callable[..., Iterable[object]]] = {
    "torch": torch.utils.data.DataLoader,
    "typedmp": typedmp.DataLoader,
}
_WORKERS = 4
_BATCH_SIZE = 256


class Labels:
    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> int:
        path, label, details = self.records[index]
        return len(path) + label + int(sum(details["box"]))


class Order:
    """Reads only the first record until it is told to shuffle them all."""

    def __init__(self, length: int) -> None:
        self.shuffles = False
        self._shuffled = typedmp.LargeRandomSampler(range(length))

    def __iter__(self) -> Iterator[int]:
        return iter(self._shuffled if self.shuffles else [0] * (_BATCH_SIZE * _WORKERS * 16))


def build(count: int, container: str) -> Sequence[Record]:
    records = (
        (f"train/{n % 1000:04}/{n:09}.jpg", n % 1000, {"box": [n / 7, n / 5, n / 3, n / 2]})
        for n in range(count)
    )
    return list(records) if container == "list" else typedmp.SharedList(records)


def mebibytes() -> float:
    """The PSS of this process and all that it has started."""
    here = psutil.Process()
    usage = (each.memory_full_info() for each in (here, *here.children(recursive=True)))
    return sum(getattr(each, "pss", 0) for each in usage) / 2**20


def on_workers(records: Sequence[Record], library: str, method: str) -> None:
    warnings.simplefilter("ignore")  # of more workers than cores, and of the copying measured here
    loader_class = _LOADERS[library]
    order = Order(len(records))
    loader = loader_class(
        Labels(records),
        _BATCH_SIZE,
        sampler=order,
        num_workers=_WORKERS,
        persistent_workers=True,
        multiprocessing_context=method,
    )
    for order.shuffles in (False, True):
        deque(loader, maxlen=0)
        print(f"{mebibytes():,.0f}")


def alone(count: int, container: str) -> None:
    before, start = mebibytes(), time.perf_counter()
    records = build(count, container)
    seconds, size = time.perf_counter() - start, mebibytes() - before
    indices = list(typedmp.LargeRandomSampler(records))
    start = time.perf_counter()
    for index in indices:
        records[index]
    print(f"{size:,.0f} {seconds:.2f} {(time.perf_counter() - start) / count * 1e6:.2f}")


def main() -> None:
    count, container, *loading = sys.argv[1:]
    if loading:
        on_workers(build(int(count), container), *loading)
    else:
        alone(int(count), container)


if __name__ == "__main__":
    main()
