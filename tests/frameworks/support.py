"""Data that shows what was loaded, and the frameworks' own warnings."""

import gc
import importlib
import os
import sys
import warnings

import torch

import typedmp

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
os.environ["TOKENIZERS_PARALLELISM"] = "false"

# Patterns for the start of a message. None of them is about typedmp's loader.
FRAMEWORK_WARNINGS = [
    "The '.*_dataloader' does not have many workers",
    "Checkpoint directory .* exists and is not empty",
    "You defined a .validation_step. but have no",
    "GPU available but not used",
    "Your `IterableDataset` has `__len__` defined",
    "Be aware that when using .ckpt_path., callbacks",
    r".isinstance\(treespec, LeafSpec\). is deprecated",
    ".torch.jit.script(_method)?. is deprecated",
    "'set_vital' is deprecated",
]


class Lazy:
    """A module that is imported at its first use.

    Every process of a parallel run collects every test file. If these files imported the
    frameworks, each would spend that time, and every fork in the whole suite would be slower.
    """

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith(("__", "_pytest", "_fixture", "pytest")):  # the collector's probes
            raise AttributeError(attribute)
        if self._name not in sys.modules:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about their optional parts, and deprecations
                importlib.import_module(self._name)
            gc.collect()
            gc.freeze()  # frameworks call `gc.collect()` often, and it would walk all of them
        return getattr(sys.modules[self._name], attribute)


def ignore_framework_warnings():
    for pattern in FRAMEWORK_WARNINGS:
        warnings.filterwarnings("ignore", pattern)


class Noisy(torch.utils.data.Dataset):
    """Each sample is its index and a random draw, as an augmentation would make."""

    def __init__(self, length=24, broken=()):
        self.length, self.broken = length, broken

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if index in self.broken:
            raise OSError(f"sample {index} is unreadable")
        return {"index": index, "noise": torch.randint(1 << 40, ()).item()}


class Plain(Noisy):
    """The same samples with no random draw."""

    def __getitem__(self, index):
        return {"index": index, "noise": 0}


class Counting(torch.utils.data.IterableDataset):
    """A stream with no length and no state, which each worker takes its share of."""

    def __init__(self, length=24):
        self.length = length

    def __iter__(self):
        info = typedmp.get_worker_info()
        start, step = (info.id, info.num_workers) if info else (0, 1)
        return ({"index": index, "noise": 0} for index in range(start, self.length, step))


def rows(batch):
    """A batch as a list of (index, noise)."""
    return list(zip(batch["index"].tolist(), batch["noise"].tolist(), strict=True))


def indices(batches):
    return [index for batch in batches for index, _ in batch]
