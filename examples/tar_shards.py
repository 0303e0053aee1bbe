"""Reads tar shards of JPEGs and labels into typed batches.

    python -m examples.tar_shards [FOLDER]

Each sample is a `NAME.jpg` followed by a `NAME.cls` that holds its class number. Without a
folder, the example writes a few shards of plain colours for itself. It needs Pillow.
"""

import io
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image

from typedmp import collate_as
from typedmp.pipes import DataLoader2, FileLister, IterDataPipe, MultiProcessingReadingService

SIZE = (32, 32)


class Sample(NamedTuple):
    """A field takes the file whose extension is its name."""

    jpg: torch.Tensor
    cls: int


class Batch(NamedTuple):
    jpg: torch.Tensor
    cls: torch.Tensor


def resize(sample: Sample) -> Sample:
    return sample._replace(jpg=torch.nn.functional.interpolate(sample.jpg[None], SIZE)[0])


def batches(folder: Path, batch_size: int = 16) -> IterDataPipe[Batch]:
    return (
        FileLister(folder, "*.tar")
        .shuffle()
        .sharding_filter()  # each worker reads its own shards
        .open_files("b")
        .load_from_tar()
        .read_from_stream()
        .webdataset()
        .shuffle(buffer_size=1000)  # before decoding, while samples are small
        .decode()
        .convert(Sample)
        .map(resize)
        .batch(batch_size)
        .collate(collate_as(Batch))
    )


def write_shards(folder: Path, shards: int = 4, samples: int = 24) -> None:
    """Class 0 is red, 1 is green and 2 is blue."""
    for shard in range(shards):
        with tarfile.open(folder / f"shard-{shard}.tar", "w") as archive:
            for number in range(samples):
                label, jpeg = number % 3, io.BytesIO()
                Image.new("RGB", (48, 40), ("red", "lime", "blue")[label]).save(jpeg, "JPEG")
                for extension, data in (("jpg", jpeg.getvalue()), ("cls", b"%d" % label)):
                    member = tarfile.TarInfo(f"{shard}-{number}.{extension}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))


def read(folder: Path) -> None:
    service = MultiProcessingReadingService(num_workers=2)
    with DataLoader2(batches(folder), reading_service=service) as loader:
        sizes = [len(batch.cls) for batch in loader]
    print(f"{sum(sizes)} images in {len(sizes)} batches")


def main() -> None:
    if len(sys.argv) > 1:
        read(Path(sys.argv[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_shards(Path(folder))
        read(Path(folder))


if __name__ == "__main__":
    main()
