"""From files of text to batches of packed tokens, as a share of what tokenizing alone reaches.

    python -m benchmarks.pretraining [--only marked,unmarked] [--rounds 3] [--scale 1]

The text is 12 MB of Python's standard library, in 16 JSON Lines files. GPT-2's tokenizer, which is
downloaded once, turns it into rows of 2,048 tokens. A figure is one epoch's tokens a second, with
the workers' start, divided by those of one bare process for each core that only parses and
tokenizes. It is the median of the rounds. The CPU column divides CPU time in the same way, so it
holds on a busy machine too. Zephon runs if it is installed.
"""

import functools
import importlib
import importlib.util
import json
import multiprocessing
import os
import statistics
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader as TorchLoader

from benchmarks.options import parser_for
from benchmarks.tables import print_table
from typedmp import DataLoader
from typedmp._ipc import usable_cores
from typedmp.pipes import FileLister, IterableWrapper, IterDataPipe

# Any, throughout this file: the peers, which are optional and have no types.
Record = dict[str, Any]

FILES, CHARACTERS, DOCUMENT, ROW, BATCH = 16, 12_000_000, 2000, 2048, 8
CORES = max(int(usable_cores()), 1)


@functools.cache
def tokenizer() -> Any:
    transformers: Any = importlib.import_module("transformers")
    load = transformers.AutoTokenizer.from_pretrained
    return load("openai-community/gpt2", model_max_length=1 << 30)


def token_ids(record: Record) -> list[int]:
    ids: list[int] = tokenizer().backend_tokenizer.encode(record["text"]).ids
    return ids


def write_corpus(folder: Path, characters: int) -> list[str]:
    documents: list[str] = []
    for module in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if len(documents) * DOCUMENT < characters and "-packages" not in str(module):
            text = module.read_text(encoding="utf-8", errors="replace")
            documents += (text[at : at + DOCUMENT] for at in range(0, len(text), DOCUMENT))
    paths = [folder / f"{number:02}.jsonl" for number in range(FILES)]
    for number, path in enumerate(paths):
        lines = (json.dumps({"text": text}) + "\n" for text in documents[number::FILES])
        path.write_text("".join(lines), encoding="utf-8")
    return list(map(str, paths))


def records(paths: list[str]) -> Iterator[Record]:
    for path in paths:
        with open(path, encoding="utf-8") as file:
            yield from map(json.loads, file)


def count_tokens(path: str) -> int:
    return sum(len(token_ids(record)) for record in records([path]))


def bare(paths: list[str]) -> int:
    with multiprocessing.Pool(CORES) as pool:
        tokens = sum(pool.map(count_tokens, paths, chunksize=1))
        pool.close()
        pool.join()
    return tokens


def packed(documents: IterDataPipe[list[int]]) -> int:
    with DataLoader(documents.pack(ROW), BATCH, num_workers="auto", seed=0) as loader:
        return sum(int(batch.segment_ids.count_nonzero()) for batch in loader)


def marked(paths: list[str]) -> int:
    return packed(FileLister(paths).sharding_filter().open_files().parse_jsonl().map(token_ids))


def unmarked(paths: list[str]) -> int:
    return packed(FileLister(paths).open_files().parse_jsonl().map(token_ids))


def stream_of(paths: list[str]) -> Any:
    datasets: Any = importlib.import_module("datasets")
    return datasets.IterableDataset.from_generator(records, gen_kwargs={"paths": paths})


def wrapped(paths: list[str]) -> int:
    def add_ids(record: Record) -> Record:
        return {"ids": token_ids(record)}

    stream: IterDataPipe[Record] = IterableWrapper(stream_of(paths).map(add_ids))
    return packed(stream.map(lambda record: record["ids"]))


def hugging_face(paths: list[str]) -> int:
    def full_rows(batch: Record) -> Record:
        ids = [each for text in batch["text"] for each in token_ids({"text": text})]
        return {"ids": [ids[end - ROW : end] for end in range(ROW, len(ids) + 1, ROW)]}

    rows = stream_of(paths).map(full_rows, batched=True, remove_columns="text")
    loader: TorchLoader[Any] = TorchLoader(rows.with_format("torch"), BATCH, num_workers=CORES)
    return sum(batch["ids"].numel() for batch in loader)


def zephon(paths: list[str]) -> int:
    modules: list[Any] = [importlib.import_module(f"zephon{part}") for part in ("", ".io", ".work")]
    core, io, work = modules
    corpus = io.Dataset.from_path("text", str(Path(paths[0]).parent))
    pipeline = core.Pipeline(work.StaticMixtureWorkSource([corpus], {"text": 1.0}, chunk_size=500))
    ids = pipeline.tokenize(tokenizer(), field="text", special_tokens="none", parallelism=CORES)
    batches = ids.pack_flat(ROW, algorithm="wrap").batch(BATCH)
    return ROW * sum(len(batch.records) for batch in batches)


Run = Callable[[list[str]], int]
OURS: dict[str, Run] = {"marked": marked, "unmarked": unmarked, "wrapped": wrapped}
PEERS: dict[str, Run] = {"datasets": hugging_face, "zephon": zephon}
TITLES = {
    "marked": "a pipe with `sharding_filter()`",
    "unmarked": "a pipe without a marker",
    "wrapped": "a Hugging Face stream in a pipe",
    "datasets": "Hugging Face's stream and torch's loader",
    "zephon": "Zephon",
}


def measure(run: Run, paths: list[str]) -> tuple[int, float, float]:
    """Tokens, seconds, and CPU seconds with those of the processes that have ended."""
    began, cpu = time.perf_counter(), sum(os.times()[:4])
    tokens = run(paths)
    return tokens, time.perf_counter() - began, sum(os.times()[:4]) - cpu


def main() -> None:
    options = parser_for(__doc__, [*OURS, *PEERS], rounds=3).parse_args()
    os.environ.update(TOKENIZERS_PARALLELISM="false", HF_HUB_DISABLE_TELEMETRY="1")
    runs = OURS | {name: run for name, run in PEERS.items() if importlib.util.find_spec(name)}
    shares: dict[str, list[tuple[float, float]]] = {
        name: [] for name in runs if name in options.only
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = write_corpus(Path(folder), int(CHARACTERS * options.scale))
        tokenizer()
        stream_of(paths)  # Imports are not timed.
        total = 0
        for _ in range(options.rounds):
            total, best, least = measure(bare, paths)
            for name, found in shares.items():
                tokens, seconds, cpu = measure(runs[name], paths)
                if name in OURS and tokens != total:
                    raise SystemExit(f"{name} gave {tokens:,} tokens of {total:,}")
                found.append((tokens / total * best / seconds, tokens / total * least / cpu))
    rows = (
        [TITLES[name], *(f"{statistics.median(column):.0%}" for column in zip(*found, strict=True))]
        for name, found in shares.items()
    )
    method = f"Shares of bare tokenizing on {CORES} cores, over {total:,} tokens."
    header = ["Loader", "Tokens a second", "Tokens a CPU second"]
    print_table("Text to tokens", method, header, rows, update_docs=options.update_docs)


if __name__ == "__main__":
    main()
