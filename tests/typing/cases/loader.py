"""The type of a batch, for each kind of sample, dataset and argument."""

from collections import OrderedDict, UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, NamedTuple, TypedDict, TypeVar, assert_type

import numpy as np
import numpy.typing as npt
import torch
import torch.utils.data as stock
from torch import Tensor

from typedmp import DataLoader, Dataset, IterableDataset, Jagged, Pad, collate_as, default_collate
from typedmp.pipes import IterableWrapper, Packed

T = TypeVar("T")
S = TypeVar("S")
Array = npt.NDArray[np.float32]
Pair = tuple[Tensor, int]

ROW = torch.zeros(3)


class Repeat(Dataset[T]):
    def __init__(self, sample: T) -> None:
        self.sample = sample

    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> T:
        return self.sample


class Pairs(Dataset[Pair]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> Pair:
        return ROW, index


class Arrays(Dataset[Array]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> Array:
        return np.zeros(3, np.float32)


class Counter(IterableDataset[int]):
    def __iter__(self) -> Iterator[int]:
        return iter(range(4))


class Point(NamedTuple):
    x: Tensor
    y: Tensor


class Entry(TypedDict):
    image: Tensor
    name: str


@dataclass
class Batch:
    image: Tensor
    label: Tensor


def first(batches: Iterable[T]) -> T:
    return next(iter(batches))


def plain(loader: DataLoader[S, T]) -> DataLoader[S, T]:
    """Leave out the dataset's class."""
    return loader


def unknown(value: object) -> Any:
    return value


def total(samples: list[Pair]) -> int:
    return sum(label for _, label in samples)


def test_numbers_become_a_tensor() -> None:
    for batch in DataLoader(Repeat(ROW), batch_size=2):
        assert_type(batch, Tensor)
    for batch in DataLoader(Arrays(), batch_size=2):
        assert_type(batch, Tensor)
    for batch in DataLoader(Repeat(0.5), batch_size=2):
        assert_type(batch, Tensor)
    assert_type(first(DataLoader(Repeat(np.int64(1)))), Tensor)
    assert_type(plain(DataLoader(Repeat[int](1))), DataLoader[int, Tensor])


def test_strings_are_gathered() -> None:
    assert_type(first(DataLoader(Repeat("a"), batch_size=2)), list[str])


def test_a_tuple_of_numbers_becomes_a_list_of_tensors() -> None:
    loader = DataLoader(Pairs(), batch_size=2, shuffle=True)
    assert_type(plain(loader), DataLoader[Pair, list[Tensor]])
    for image, label in loader:
        assert_type(image, Tensor)
        assert_type(label, Tensor)
    assert_type(first(DataLoader(Repeat((ROW, 1, 0.5, True, ROW, ROW, 2)))), list[Tensor])
    assert_type(first(DataLoader(Repeat[tuple[int, ...]]((1, 2)))), list[Tensor])


def test_other_tuples_are_not_guessed() -> None:
    assert_type(first(DataLoader(Repeat((ROW, "name")))), Any)
    assert_type(first(DataLoader(Repeat((ROW, (1, 2))))), Any)


def test_mappings() -> None:
    assert_type(first(DataLoader(Repeat({"image": ROW}))), dict[str, Tensor])
    mixed = Repeat[dict[str, Tensor | int]]({"image": ROW, "label": 1})
    assert_type(first(DataLoader(mixed)), dict[str, Tensor])
    assert_type(first(DataLoader(Repeat({"name": "a"}))), Any)
    assert_type(first(DataLoader(Repeat(Entry(image=ROW, name="a")))), Any)
    assert_type(first(DataLoader(Repeat({1: ROW}))), Any)
    for batch in DataLoader(Repeat(OrderedDict[str, Tensor](image=ROW))):
        batch["doubled"] = batch.pop("image") * 2
    view = Repeat[Mapping[str, Tensor]](UserDict(image=ROW))
    assert_type(first(DataLoader(view)), Any)
    vague = DataLoader(Repeat[Mapping[str, Any]](UserDict(a="b")))
    assert_type(first(vague), Any)


def test_records_are_not_guessed() -> None:
    assert_type(plain(DataLoader(Repeat(Point(ROW, ROW)))), DataLoader[Point, Any])
    assert_type(plain(DataLoader(Repeat[Batch](Batch(ROW, ROW)))), DataLoader[Batch, Any])


def test_a_named_tuple_of_tensors_keeps_its_class() -> None:
    class Labelled(NamedTuple):
        image: Tensor
        label: int

    points, labelled = [Point(ROW, ROW)], [Labelled(ROW, 1)]
    assert_type(first(DataLoader(points)), Point)
    assert_type(first(DataLoader(labelled)), Any)
    for batch in DataLoader(IterableWrapper([[1, 2], [3, 4]]).pack(2), batch_size=2):
        assert_type(batch, Packed)
        assert batch.tokens.shape == (2, 2)


def test_any_is_not_taken_for_a_tensor() -> None:
    assert_type(first(DataLoader(Repeat[Any]("a"))), Any)
    assert_type(first(DataLoader(unknown(["a"]))), Any)
    assert_type(next(iter(DataLoader(Repeat[tuple[Any, int]](("a", 1))))), Any)
    assert_type(next(iter(DataLoader(Repeat[tuple[Tensor, Any]]((ROW, "a"))))), Any)
    assert_type(next(iter(DataLoader(Repeat[tuple[int, int, int, Any]]((1, 2, 3, "a"))))), Any)
    assert_type(next(iter(DataLoader(Repeat[tuple[Any, ...]](("a",))))), Any)
    assert_type(next(iter(DataLoader(Repeat[dict[str, Any]]({"name": "a"})))), Any)


def test_a_list_is_a_dataset() -> None:
    numbers: list[int] = [1, 2, 3]
    pairs: Sequence[Pair] = [(ROW, 1)]
    assert_type(plain(DataLoader(numbers)), DataLoader[int, Tensor])
    assert_type(first(DataLoader(range(3))), Tensor)
    assert_type(first(DataLoader(["a", "b"])), list[str])
    assert_type(first(DataLoader(pairs)), list[Tensor])
    assert_type(plain(DataLoader(numbers, collate_fn=collate_as(Tensor))), DataLoader[int, Tensor])
    assert_type(first(DataLoader(torch.zeros(4, 3))), Tensor)


def test_a_dataset_needs_no_base_class() -> None:
    class Plain:
        def __len__(self) -> int:
            return 2

        def __getitem__(self, i: int) -> str:
            return "a"

    assert_type(plain(DataLoader(Plain())), DataLoader[str, list[str]])


def test_methods_count_when_the_base_class_says_nothing() -> None:
    class Mapped(Dataset[Any]):
        def __len__(self) -> int:
            return 2

        def __getitem__(self, index: int) -> Pair:
            return ROW, index

    class Streamed(IterableDataset[Any]):
        def __iter__(self) -> Iterator[Pair]:
            yield ROW, 1

    assert_type(first(DataLoader(Mapped())), list[Tensor])
    assert_type(first(DataLoader(Streamed())), list[Tensor])


def test_keys_of_any_type() -> None:
    table = {"a": 1.0, "b": 2.0}
    assert_type(first(DataLoader(table, sampler=["b", "a"])), Tensor)
    assert_type(first(DataLoader(table, batch_sampler=[["b", "a"]])), Tensor)


def test_torchs_own_datasets() -> None:
    table = stock.TensorDataset(torch.zeros(4, 3), torch.zeros(4))
    assert_type(plain(DataLoader(table)), DataLoader[tuple[Tensor, ...], list[Tensor]])
    assert_type(plain(DataLoader(stock.Subset(Pairs(), [0]))), DataLoader[Pair, list[Tensor]])
    assert_type(plain(DataLoader(Pairs() + Pairs())), DataLoader[Pair, list[Tensor]])
    assert_type(first(DataLoader(stock.Subset(Pairs(), [0]), collate_fn=total)), int)


def test_iterable_datasets() -> None:
    assert_type(plain(DataLoader(Counter(), batch_size=2)), DataLoader[int, Tensor])
    assert_type(first(DataLoader(Counter(), batch_size=None)), int)


def test_annotated_datasets() -> None:
    def load(mapped: Dataset[Pair], streamed: IterableDataset[int]) -> None:
        assert_type(first(DataLoader(mapped)), list[Tensor])
        assert_type(first(DataLoader(streamed)), Tensor)

    load(Pairs(), Counter())


def test_a_batch_is_what_collate_fn_returns() -> None:
    def count(samples: Sequence[object]) -> int:
        return len(samples)

    def keep(samples: list[T]) -> list[T]:
        return samples

    assert_type(plain(DataLoader(Pairs(), collate_fn=total)), DataLoader[Pair, int])
    assert_type(first(DataLoader(Pairs(), collate_fn=count)), int)
    assert_type(first(DataLoader(Pairs(), collate_fn=keep)), list[Pair])
    assert_type(first(DataLoader(Pairs(), collate_fn=lambda samples: len(samples))), int)
    assert_type(first(DataLoader(Pairs(), batch_sampler=[[0, 1]], collate_fn=total)), int)
    assert_type(first(DataLoader(Pairs(), collate_fn=default_collate)), Any)
    assert_type(first(DataLoader(Pairs(), collate_fn=unknown(total))), Any)
    assert len(DataLoader(range(4), 2, collate_fn=list)) == 2
    assert_type(first(DataLoader(Pairs(), collate_fn=None)), list[Tensor])


def test_collate_as() -> None:
    class Text(TypedDict):
        padded: Annotated[Tensor, Pad(0)]
        ragged: Annotated[Tensor, Jagged()]
        name: list[str]

    loader = DataLoader(Pairs(), batch_size=2, collate_fn=collate_as(Batch))
    assert_type(plain(loader), DataLoader[Pair, Batch])
    assert_type(first(loader).label, Tensor)
    assert_type(first(DataLoader(Pairs(), collate_fn=collate_as(Point))), Point)
    as_tuple = DataLoader(Pairs(), collate_fn=collate_as(tuple[Tensor, list[int]]))
    assert_type(first(as_tuple), tuple[Tensor, list[int]])
    text = first(DataLoader(Repeat(([1], [2], "a")), collate_fn=collate_as(Text)))
    assert_type(text, Text)
    assert_type(text["padded"], Tensor)


def test_without_batching() -> None:
    def label(sample: Pair) -> int:
        return sample[1]

    def load(tensors: list[Tensor], arrays: list[Array], records: list[Batch]) -> None:
        assert_type(first(DataLoader(tensors, batch_size=None)), Tensor)
        assert_type(first(DataLoader(records, batch_size=None)), Batch)
        assert_type(first(DataLoader(arrays, batch_size=None)), Any)

    load([ROW], [Arrays()[0]], [Batch(ROW, ROW)])
    assert_type(first(DataLoader(stock.Subset(Arrays(), [0]), batch_size=None)), Any)
    assert_type(first(DataLoader(Pairs(), None)), Any)
    assert_type(first(DataLoader(Repeat({"label": 1}), batch_size=None)), Any)
    assert_type(first(DataLoader(Repeat[Any]("a"), batch_size=None)), Any)
    assert_type(first(DataLoader(Pairs(), batch_size=None, collate_fn=label)), int)


def test_positional_arguments() -> None:
    assert_type(first(DataLoader(Pairs(), 2, True)), list[Tensor])
    assert first(DataLoader(Pairs(), 2, False, None, None, 0, total, False, True)) + 1 == 2
    everything = DataLoader(Pairs(), 2, None, None, None, 0, None, False, True, 0, None, None, None)
    assert_type(first(everything), Any)


def test_options_keep_the_type() -> None:
    loader = DataLoader(Pairs(), num_workers=1, worker_method="thread", seed=0, device="cpu")
    assert_type(first(loader), list[Tensor])


def test_forwarded_keywords_may_hide_a_collate_fn() -> None:
    def load(**options: Any) -> None:
        assert_type(first(DataLoader(Pairs(), **options)), Any)

    load(collate_fn=total)


def test_optional_arguments_are_accepted() -> None:
    def load(size: int | None, collate: Callable[[Any], Any] | None) -> DataLoader[Pair]:
        return DataLoader(Pairs(), batch_size=size, collate_fn=collate)

    def load_plainly(size: int | None) -> None:
        assert_type(first(DataLoader(Pairs(), batch_size=size)), Any)

    assert_type(load(2, None), DataLoader[Pair, Any])
    load_plainly(None)


def test_a_collate_fn_of_lists_goes_with_an_optional_batch_size() -> None:
    def stack(samples: list[tuple[Tensor, Tensor]]) -> int:
        return len(samples)

    def load(size: int | None, collate: Callable[[list[Pair]], int] | None) -> None:
        rows = DataLoader(Repeat({"image": ROW}), batch_size=size, collate_fn=default_collate)
        assert first(rows)["image"].shape == (2, 3)
        assert first(DataLoader(Pairs(), collate_fn=total, batch_size=size)) + 1 == 2
        assert first(DataLoader(Pairs(), size, collate_fn=collate_as(Batch))).label.shape == (2,)
        assert first(DataLoader(stock.TensorDataset(ROW, ROW), size, collate_fn=stack)) == 2
        assert_type(first(DataLoader(Pairs(), size, False, None, None, 0, collate)), Any)

    load(2, total)


def test_an_untyped_batch_size_keeps_the_result_of_collate_fn() -> None:
    assert_type(next(iter(DataLoader(Pairs(), unknown(2), collate_fn=total))), int)


def test_a_collate_fn_that_may_be_none_is_not_taken_for_given() -> None:
    def load(collate: Callable[[list[Pair]], int] | None) -> int:
        batches = DataLoader(Pairs(), 2, collate_fn=collate)
        return sum(batch if isinstance(batch, int) else len(batch) for batch in batches)

    assert (load(total), load(None)) == (6, 4)


def test_generic_helpers() -> None:
    def load(dataset: Dataset[S], collate: Callable[[list[S]], T]) -> DataLoader[S, T]:
        return DataLoader(dataset, batch_size=2, collate_fn=collate)

    def load_plainly(dataset: Dataset[S]) -> DataLoader[S]:
        return DataLoader(dataset)

    assert_type(first(load(Pairs(), total)), int)
    assert_type(first(load_plainly(Pairs())), Any)


def test_subclasses() -> None:
    class Totals(DataLoader[Pair, int]):
        def __init__(self, size: int) -> None:
            super().__init__(Pairs(), batch_size=size, collate_fn=total)

    class Forwarding(DataLoader[S, T], Generic[S, T]):
        def __init__(self, dataset: Dataset[S], *args: Any, **kwargs: Any) -> None:
            super().__init__(dataset, *args, **kwargs)

    class Shuffled(DataLoader[S]):
        def __init__(self, dataset: Dataset[S]) -> None:
            super().__init__(dataset, shuffle=True)

    class Inheriting(DataLoader[Pair, list[Tensor]]):
        def describe(self) -> str:
            return "pairs"

        def load_state_dict(self, state_dict: dict[str, Any]) -> None:
            super().load_state_dict(state_dict, strict=False)

    assert_type(first(Totals(2)), int)
    assert_type(first(Forwarding[Pair, int](Pairs(), collate_fn=total)), int)
    assert_type(first(Shuffled(Pairs())), Any)
    assert_type(Inheriting(Pairs()).describe(), str)


def test_it_is_torchs_loader() -> None:
    def steps(loader: stock.DataLoader[Pair]) -> int:
        return len(loader)

    loader = DataLoader(Pairs(), batch_size=2)
    assert_type(steps(loader), int)
    assert_type(len(loader.dataset), int)
    assert_type(loader.dataset[0], Pair)
    assert_type(next(iter(loader)), list[Tensor])
    for step, batch in enumerate(loader):
        assert_type(step, int)
        assert_type(batch, list[Tensor])
