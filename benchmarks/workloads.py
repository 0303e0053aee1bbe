"""The datasets and loader arguments that the benchmarks run."""

import importlib
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import torch
from PIL import Image
from torch import Tensor

import typedmp
from typedmp._cli.bench.timing import reset_seeds

# The benchmarks pick loaders and their arguments at run time.
TORCH: Callable[..., Iterable[object]] = torch.utils.data.DataLoader
TYPEDMP: Callable[..., typedmp.DataLoader[object, object]] = typedmp.DataLoader


class Samples(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> object: ...


class OfLength:
    """A dataset that is told its length."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length


class Features(OfLength):
    """16 floats and a label. All the cost is the loader's."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self._features = torch.randn(length, 16)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self._features[index], index % 10


class Texts(OfLength):
    """512 tokens, as the dict of NumPy arrays that a tokenizer gives."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self._tokens = torch.randint(50_000, (length, 512)).numpy()

    def __getitem__(self, index: int) -> dict[str, npt.NDArray[np.generic]]:
        tokens = self._tokens[index]
        return {"input_ids": tokens, "attention_mask": tokens >= 100, "labels": tokens}


class Pictures(OfLength):
    """Images of 3 x 224 x 224 floats, already decoded. The cost is moving them."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self._pictures = torch.rand(32, 3, 224, 224)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self._pictures[index % len(self._pictures)], index


class Scenes(OfLength):
    """Images of many heights, each with its boxes. They are not stacked: 48 tensors a batch."""

    def __getitem__(self, index: int) -> tuple[Tensor, dict[str, Tensor]]:
        height, objects = 96 + index % 32, index % 7 + 1
        image = torch.full((3, height, 128), index % 256, dtype=torch.uint8)
        return image, {"boxes": torch.ones(objects, 4), "labels": torch.arange(objects)}


def jpeg_files(width: int, height: int) -> list[bytes]:
    """Sixteen windows of scikit-learn's two sample photographs, which are 640 x 427."""
    photographs = importlib.import_module("sklearn.datasets").load_sample_images().images
    files: list[bytes] = []
    for pixels, shift in itertools.product(photographs, range(8)):
        left = shift * min(32, (640 - width) // 8)
        window = Image.fromarray(pixels).crop((left, 0, left + width, height))
        window.save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    return files


class Photographs(OfLength):
    """JPEG files to decode, crop and scale."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self._files = jpeg_files(320, 320)

    def pixels(self, index: int) -> Tensor:
        with Image.open(io.BytesIO(self._files[index % len(self._files)])) as image:
            pixels = np.array(image.crop((0, 0, 224, 224)))
        return torch.as_tensor(pixels).permute(2, 0, 1)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.pixels(index) / 255, index


def _table(length: int) -> Samples:
    return typedmp.TensorDataset(torch.randn(length, 64), torch.randint(10, (length,)))


def _by_field(samples: Sequence[tuple[object, ...]]) -> object:
    return tuple(zip(*samples, strict=True))


@dataclass(frozen=True)
class Workload:
    make: Callable[[int], Samples]
    batches: int
    batch_size: int
    arguments: dict[str, Any] = field(default_factory=dict[str, Any])
    workers: int = 2
    epochs: int = 1

    def job(self, scale: float) -> "Job":
        reset_seeds()
        batches = max(round(self.batches * scale), 2)
        return Job(self, self.make(batches * self.batch_size))


@dataclass(frozen=True)
class Job:
    """A workload with its data."""

    workload: Workload
    dataset: Samples

    @property
    def samples(self) -> int:
        return len(self.dataset) * self.workload.epochs

    @property
    def batches(self) -> int:
        return self.samples // self.workload.batch_size

    def arguments(self, **changes: object) -> dict[str, Any]:
        workload = self.workload
        sizes = {"batch_size": workload.batch_size, "num_workers": workload.workers}
        return {**sizes, **workload.arguments, **changes}

    def load(
        self, loader_class: Callable[..., Iterable[object]], **changes: object
    ) -> Iterator[object]:
        """Every epoch's batches, from a new loader that takes torch's arguments."""
        loader = loader_class(self.dataset, **self.arguments(**changes))
        return itertools.chain.from_iterable(itertools.repeat(loader, self.workload.epochs))


WORKLOADS = {
    "tiny": Workload(Features, 2000, 32),
    "tokens": Workload(Texts, 750, 16),
    "images": Workload(Pictures, 80, 64),
    "detections": Workload(Scenes, 60, 16, {"collate_fn": _by_field}),
    "table": Workload(_table, 800, 256, {"shuffle": True}, workers=0),
    "jpeg": Workload(Photographs, 24, 64),
    "short-epochs": Workload(Features, 8, 32, epochs=15),
    "in-process": Workload(Features, 4000, 32, workers=0),
}
