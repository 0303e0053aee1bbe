"""Packing token sequences into rows on one core: typedmp's `pack`, and Grain's if it is installed.

    python -m benchmarks.packing [--documents 20000] [--length 2048] [--rounds 3]

Document lengths are log-normal with a median of 400 tokens, which gives web text's long tail.
Each packer gives tokens, positions and segment ids. Grain's whole-document packers refuse a
document that is longer than a row, so all of them get those cut beforehand. Speed is in tokens for
each second of CPU time, the best of the rounds. Waste is the part of all rows that is padding.
"""

import argparse
import importlib
import importlib.util
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from typedmp.pipes import IterableWrapper

Tokens = npt.NDArray[np.int32]
Packer = Callable[[], Iterable[Any]]
"""Gives each row's segment ids, as a tensor or an array."""

BUFFER_ROWS = 512


def web_like(count: int) -> list[Tokens]:
    generator = np.random.default_rng(0)
    lengths = generator.lognormal(np.log(400), 1.2, count).astype(np.int64) + 1
    return [generator.integers(1, 50_000, length, np.int32) for length in lengths.tolist()]


def ours(documents: Sequence[Tokens | list[int]], length: int, whole: bool) -> Iterable[Any]:
    rows = IterableWrapper(documents, deepcopy=False).pack(length, whole_documents=whole)
    return (row.segment_ids for row in rows)


def grains(name: str, documents: Sequence[Tokens], length: int, **options: int) -> Iterable[Any]:
    grain: Any = importlib.import_module("grain")  # Any: it is optional, so its types may be absent
    source = grain.MapDataset.source([{"ids": document} for document in documents])
    source = source.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    rows = getattr(grain.experimental, name)(source, length_struct={"ids": length}, **options)
    return (row["ids_segment_ids"] for row in rows)


def packers(documents: list[Tokens], length: int) -> dict[str, Packer]:
    cut = [each[at : at + length] for each in documents for at in range(0, len(each), length)]
    lists: list[list[int]] = [document.tolist() for document in documents]
    found: dict[str, Packer] = {
        "typedmp, split": partial(ours, documents, length, False),
        "typedmp, split, from lists": partial(ours, lists, length, False),
        "typedmp, whole": partial(ours, cut, length, True),
    }
    if importlib.util.find_spec("grain"):
        found["Grain, split"] = partial(grains, "ConcatThenSplitIterDataset", documents, length)
        for text, name in (("first", "FirstFit"), ("best", "BestFit")):
            found[f"Grain, whole, {text} fit"] = partial(
                grains, f"{name}PackIterDataset", cut, length, num_packing_bins=BUFFER_ROWS
            )
    return found


def cpu_seconds(packer: Packer) -> float:
    rows = packer()
    began = time.process_time()
    for _ in rows:
        pass
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    documents = web_like(arguments.documents)
    tokens = sum(map(len, documents))
    print(f"{tokens:,} tokens in {len(documents):,} documents, rows of {arguments.length:,}")
    for name, packer in packers(documents, arguments.length).items():
        filled = [int((segment_ids != 0).sum()) for segment_ids in packer()]
        if sum(filled) != tokens:
            raise SystemExit(f"{name} gave {sum(filled):,} tokens")
        speed = tokens / min(cpu_seconds(packer) for _ in range(arguments.rounds)) / 1e6
        waste = 1 - tokens / (len(filled) * arguments.length)
        print(f"{name:<28}{speed:7.1f} million tokens a second{waste:8.2%} waste")


if __name__ == "__main__":
    main()
