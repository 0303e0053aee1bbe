"""Pretrain a tiny language model on two ranks from compressed shards, stop, and resume.

    python -m examples.language_model prepare FOLDER
    torchrun --nproc-per-node 2 -m examples.language_model train FOLDER --steps 20
    torchrun --nproc-per-node 2 -m examples.language_model train FOLDER --steps 40

`prepare` writes two made-up corpora as gzipped JSON Lines, and trains a tokenizer on them. `train`
continues from the checkpoint in FOLDER if there is one, so the two runs above end with the same
weights as one run of 40 steps. It needs the `tokenizers` package.
"""

import argparse
import gzip
import importlib
import json
import random
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from typedmp import DataLoader
from typedmp.distributed import init
from typedmp.pipes import FileLister, IterDataPipe, Packed, SampleMultiplexer

tokenizers: Any = importlib.import_module("tokenizers")  # Any: its types are incomplete

WEIGHTS = {"stories": 0.75, "sums": 0.25}  # shares of the tokens; they may change on a resume
FILES_PER_CORPUS = 8
VOCABULARY, ROW_LENGTH, BATCH_SIZE, SAVE_EVERY = 128, 64, 4, 10
END_OF_TEXT = "<end>"


def make_up(corpus: str, draw: random.Random) -> str:
    """One document of a few sentences."""

    def sentence() -> str:
        if corpus == "sums":
            first, second = draw.randrange(10), draw.randrange(10)
            return f"{first} plus {second} is {first + second}."
        animal, other = draw.sample(["cat", "fox", "owl", "hare"], 2)
        return f"the {animal} {draw.choice(['saw', 'chased', 'helped'])} the {other}."

    return " ".join(sentence() for _ in range(draw.randint(1, 12)))


def prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draw, texts = random.Random(0), list[str]()
    for corpus in WEIGHTS:
        for number in range(FILES_PER_CORPUS):
            documents = [make_up(corpus, draw) for _ in range(50)]
            with gzip.open(folder / f"{corpus}-{number}.jsonl.gz", "wt", encoding="utf-8") as file:
                file.writelines(json.dumps({"text": text}) + "\n" for text in documents)
            texts += documents
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=[END_OF_TEXT], show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.save(str(folder / "tokenizer.json"))


def tokenize(tokenizer: Any, record: dict[str, str]) -> list[int]:
    return [*tokenizer.encode(record["text"]).ids, tokenizer.token_to_id(END_OF_TEXT)]


def rows(folder: Path) -> IterDataPipe[Packed]:
    """An endless mixture of the corpora, packed into rows."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def documents(corpus: str) -> IterDataPipe[list[int]]:
        return (
            FileLister(folder, f"{corpus}-*.jsonl.gz")
            .shuffle()
            .open_files("b")
            .decompress()
            .parse_jsonl()
            .shuffle(buffer_size=100)
            .map(partial(tokenize, tokenizer))
            .cycle()
            .named(corpus)
        )

    corpora = {documents(name): weight for name, weight in WEIGHTS.items()}
    return SampleMultiplexer(corpora, size=len).pack(ROW_LENGTH)


class Model(nn.Module):
    """One layer of attention, which never looks from one document into another."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(ROW_LENGTH, width)
        self.attention = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, VOCABULARY)

    def forward(self, batch: Packed) -> Tensor:
        """The loss of predicting each token from those before it in its document."""
        hidden: Tensor = self.tokens(batch.tokens) + self.positions(batch.positions)
        same_document = batch.segment_ids[:, :, None] == batch.segment_ids[:, None, :]
        query, key, value = self.attention(hidden).chunk(3, dim=-1)
        seen = nn.functional.scaled_dot_product_attention(query, key, value, same_document.tril())
        logits: Tensor = self.output(hidden + seen)
        has_target = batch.positions[:, 1:] > 0  # not a segment's first token, and not padding
        targets = batch.tokens[:, 1:]
        return nn.functional.cross_entropy(logits[:, :-1][has_target], targets[has_target])


def train(folder: Path, steps: int) -> None:
    with init(timeout=120) as world:
        torch.default_generator.manual_seed(0)
        model = Model().to(world.device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        loader = DataLoader(
            rows(folder), BATCH_SIZE, num_workers=2, seed=0, distributed=True, device=world.device
        )
        # Each rank has its own place in the data. A large run would save the weights only once.
        checkpoint, done = folder / f"checkpoint-{world.rank}.pt", 0
        if checkpoint.exists():
            saved = torch.load(checkpoint, weights_only=True)
            model.load_state_dict(saved["model"])
            loader.load_state_dict(saved["loader"])
            done = saved["step"]
        parallel = DistributedDataParallel(model, process_group=world.process_group)
        with loader:
            for step, batch in enumerate(islice(loader, max(steps - done, 0)), done + 1):
                optimizer.zero_grad()
                loss: Tensor = parallel(batch)
                torch.autograd.backward(loss)
                optimizer.step()  # pyright: ignore[reportUnknownMemberType]  # untyped in torch
                if step % SAVE_EVERY == 0 or step == steps:
                    state = {"model": model.state_dict(), "loader": loader.state_dict()}
                    torch.save({**state, "step": step}, checkpoint.with_suffix(".partial"))
                    checkpoint.with_suffix(".partial").replace(checkpoint)
                    if world.rank == 0:
                        print(f"step {step}: loss {loss.item():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Pretrain a tiny language model.")
    parser.add_argument("command", choices=["prepare", "train"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=20, help="the step at which to stop")
    options = parser.parse_args()
    if options.command == "prepare":
        prepare(options.folder)
    else:
        train(options.folder, options.steps)


if __name__ == "__main__":
    main()
