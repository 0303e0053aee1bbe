"""Mistakes with loaders, datasets and samplers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypedDict, assert_type

import torch
from torch import Tensor

from typedmp import (
    Batches,
    DataLoader,
    Dataset,
    IterableDataset,
    LoaderOptions,
    RandomSampler,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
    collate_as,
    get_worker_info,
    random_split,
)

Pair = tuple[Tensor, int]


class Pairs(Dataset[Pair]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> Pair:
        return torch.zeros(3), index


class Features(Dataset[dict[str, Tensor]]):
    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return {"image": torch.zeros(3)}


class Lines(IterableDataset[str]):
    def __iter__(self) -> Iterator[str]:
        yield "a line"


@dataclass
class Batch:
    image: Tensor
    label: Tensor


class Encoded(TypedDict):
    input_ids: Tensor


def to_batch(samples: list[Pair]) -> Batch:
    images, labels = zip(*samples, strict=True)
    return Batch(torch.stack(images), torch.tensor(labels))


def encode(lines: list[str]) -> Encoded:
    return {"input_ids": torch.zeros(len(lines))}


def step(images: Tensor) -> None: ...


def log_label(label: int) -> None: ...


def seed_worker() -> None: ...


def train(loader: DataLoader[Pair]) -> None: ...


def misspelt_field() -> None:
    for batch in DataLoader(Pairs(), collate_fn=to_batch):
        print(batch.lable)  # error


def misspelt_field_of_a_declared_batch() -> None:
    for batch in DataLoader(Pairs(), collate_fn=collate_as(Batch)):
        print(batch.images)  # error


def misspelt_key() -> None:
    for batch in DataLoader(Lines(), collate_fn=encode):
        print(batch["input_id"])  # error


def whole_batch_for_its_images() -> None:
    for batch in DataLoader(Pairs()):
        step(batch)  # error


def moving_a_list_to_a_device() -> None:
    for batch in DataLoader(TensorDataset(torch.zeros(4))):
        batch.to("cuda")  # error


def labels_are_no_longer_ints() -> None:
    for _, label in DataLoader(Pairs(), batch_size=2):
        log_label(label)  # error


def misspelt_tensor_method() -> None:
    for images, _ in DataLoader(Pairs()):
        images.unsqeeze(0)  # error


def attribute_of_a_mapping() -> None:
    for batch in DataLoader(Features()):
        print(batch.image)  # error


def strings_are_a_list() -> None:
    for lines in DataLoader(Lines(), batch_size=2):
        lines.lower()  # error


def unpacking_too_many() -> None:
    for batch in DataLoader(Pairs(), collate_fn=collate_as(tuple[Tensor, Tensor])):
        _images, _labels, _names = batch  # error


def collate_fn_for_other_samples() -> None:
    DataLoader(Pairs(), collate_fn=encode)  # error


def collate_fn_for_other_samples_of_a_stream() -> None:
    DataLoader(Lines(), collate_fn=to_batch)  # error


def collate_fn_without_batching() -> None:
    DataLoader(Pairs(), batch_size=None, collate_fn=to_batch)  # error


def collate_fn_for_other_samples_with_an_optional_batch_size(size: int | None) -> None:
    DataLoader(Pairs(), batch_size=size, collate_fn=encode)  # error


def collate_fn_that_may_be_none(collate: Callable[[list[Pair]], Batch] | None) -> None:
    for batch in DataLoader(Pairs(), collate_fn=collate):
        assert_type(batch, Batch)  # error


def misspelt_option() -> None:
    DataLoader(Pairs(), num_worker=2)  # error


def fractional_batch_size(total: int, ranks: int) -> None:
    DataLoader(Pairs(), batch_size=total / ranks)  # error


def worker_init_fn_without_the_id() -> None:
    DataLoader(Pairs(), worker_init_fn=seed_worker)  # error


def seed_for_a_generator() -> None:
    DataLoader(Pairs(), generator=42)  # error


def sampler_for_a_batch_sampler() -> None:
    DataLoader(Pairs(), batch_sampler=RandomSampler(Pairs()))  # error


def generator_for_a_dataset(rows: Iterator[Tensor]) -> None:
    DataLoader(rows)  # error


def unknown_worker_method() -> None:
    DataLoader(Pairs(), worker_method="threads")  # error


def loader_of_other_samples() -> None:
    loader = DataLoader(Lines())
    train(loader)  # error


def loader_for_its_iterator() -> None:
    next(DataLoader(Pairs()))  # error


def worker_info_outside_a_worker() -> None:
    print(get_worker_info().id)  # error


def sample_of_a_split_for_its_image() -> None:
    training, _ = random_split(Pairs(), [0.5, 0.5])
    step(training[0])  # error


def row_of_a_table_for_a_tensor() -> None:
    step(TensorDataset(torch.zeros(4))[0])  # error


def count_for_indices() -> None:
    Subset(Pairs(), 100)  # error


def seed_for_a_samplers_generator() -> None:
    WeightedRandomSampler([0.5, 0.5], 2, generator=42)  # error


def misspelt_attribute_of_the_dataset() -> None:
    print(DataLoader(Pairs()).dataset.clases)  # error


def loader_of_other_batches() -> None:
    def evaluate(batches: Batches[Batch]) -> None: ...

    loader = DataLoader(Pairs())
    evaluate(loader)  # error


def list_of_other_batches(lines: list[str]) -> None:
    def evaluate(batches: Batches[Batch]) -> None: ...

    evaluate(lines)  # error


def misspelt_key_of_the_options() -> LoaderOptions:
    return LoaderOptions(num_worker=2)  # error
