"""One run for `benchmarks.startup`. Takes the measure's name and arguments, and prints figures."""

import sys
import time
import warnings

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

import typedmp

_MIB = 1 << 20
_LOADERS: dict[str, type[DataLoader[int]]] = {"torch": DataLoader, "typedmp": typedmp.DataLoader}


class Sums(Dataset[int]):
    """Each sample reads the whole array."""

    def __init__(self, count: int, nbytes: int) -> None:
        self.count, self.array = count, np.ones(nbytes, np.uint8)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> int:
        return int(self.array.sum())


class Growing(Dataset[Tensor]):
    """Each sample is larger than the one before."""

    def __init__(self, last_bytes: int) -> None:
        self.sizes: list[int] = np.linspace(last_bytes // 10, last_bytes, 60, dtype=int).tolist()

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> Tensor:
        return torch.ones(self.sizes[index], dtype=torch.uint8)


def timed_epoch(loader: DataLoader[int], expected: int) -> float:
    start = time.perf_counter()
    if (total := sum(int(batch) for batch in loader)) != expected:
        sys.exit(f"the batches add up to {total}, not {expected}")
    return time.perf_counter() - start


def epochs(library: str, method: str, workers: int, count: int) -> list[float]:
    loader = _LOADERS[library](Sums(16, 1), num_workers=workers, multiprocessing_context=method)
    return [timed_epoch(loader, 16) for _ in range(count)]


def array(library: str, workers: int, mebibytes: int) -> list[float]:
    dataset = Sums(workers, mebibytes * _MIB)
    loader = _LOADERS[library](
        dataset, num_workers=workers, multiprocessing_context="spawn", persistent_workers=True
    )
    seconds = timed_epoch(loader, workers * mebibytes * _MIB)
    processes = psutil.Process(), *psutil.Process().children(recursive=True)
    used: int = sum(getattr(each.memory_full_info(), "pss", 0) for each in processes)
    return [seconds, used / _MIB]


def slots(mebibytes: int) -> list[float]:
    loader = typedmp.DataLoader(Growing(mebibytes * _MIB), num_workers=1, persistent_workers=True)
    with loader:
        held = [loader.stats().shared_memory_bytes / _MIB for _ in loader]
    return [max(held), held[-1]]


def main() -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    match sys.argv[1:]:
        case ["epochs", library, method, workers, count]:
            print(*epochs(library, method, int(workers), int(count)))
        case ["array", library, workers, mebibytes]:
            print(*array(library, int(workers), int(mebibytes)))
        case ["slots", mebibytes]:
            print(*slots(int(mebibytes)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
