"""Five ways in which real training waits for its data. Each sample ends with its own index."""

import io
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchmarks.workloads import OfLength, Samples, jpeg_files
from typedmp._cli.bench.timing import usable_cores


class Delayed(OfLength):
    """Small samples that take time but no processor, like reads from network storage."""

    def __init__(self, length: int, seconds: float, straggler_seconds: float = 0.0) -> None:
        super().__init__(length)
        self._seconds, self._straggler_seconds = seconds, straggler_seconds

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        straggles = self._straggler_seconds and index % 200 == 100
        if seconds := self._straggler_seconds if straggles else self._seconds:
            time.sleep(seconds)
        return torch.full((256,), float(index)), index


class Photos(OfLength):
    """JPEG files of ImageNet's usual size: decode, crop at random, resize and normalise."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self._files = jpeg_files(500, 375)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        side = random.randint(224, 375)
        left, top = random.randint(0, 500 - side), random.randint(0, 375 - side)
        with Image.open(io.BytesIO(self._files[index % len(self._files)])) as image:
            window = image.crop((left, top, left + side, top + side))
        small = window.resize((224, 224), Image.Resampling.BILINEAR)
        pixels = torch.as_tensor(np.array(small)).permute(2, 0, 1).contiguous()
        sample = pixels.float().sub_(115).div_(58)
        sample[-1, -1, -1] = index
        return sample, index


@dataclass(frozen=True)
class Workload:
    """A dataset, the step that consumes it, and the settings that suit torch's loader best."""

    make: Callable[[float], Samples]
    """Builds the dataset for a run of so many seconds."""
    step_seconds: float
    """0 where there is no step, and one epoch is loaded as fast as it can be."""
    tuned: Mapping[str, object]
    waits: bool = True
    """Whether loading mostly waits, and does not compute."""
    batch_size: int = 32


_LONG = 32 * 2**15
WORKLOADS = {
    "remote": Workload(lambda _: Delayed(_LONG // 8, 0.02), 0.025, {"num_workers": 32}),
    "stragglers": Workload(
        lambda _: Delayed(_LONG // 8, 0.001, 0.5), 0.025, {"num_workers": 8, "prefetch_factor": 8}
    ),
    "epochs": Workload(
        lambda _: Delayed(12 * 32, 0.008), 0.04, {"num_workers": 12, "persistent_workers": True}
    ),
    "cheap": Workload(lambda _: Delayed(_LONG, 0), 0.002, {"num_workers": 0}, waits=False),
    "photos": Workload(
        lambda seconds: Photos(64 * max(round(2 * seconds), 2)),
        0,
        {"num_workers": usable_cores()},
        waits=False,
        batch_size=64,
    ),
}
