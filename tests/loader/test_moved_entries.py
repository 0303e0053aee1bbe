"""In mid-epoch, a resume is refused where a dataset's samples or files have changed places."""

import dataclasses
import itertools
import random
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset

from typedmp import DataLoader, LoaderWarning, SharedList, StateError, cached
from typedmp.pipes import IterableWrapper, SequenceWrapper

SIZE = 200
IN_ORDER = list(range(SIZE))
SHUFFLED = random.Random(0).sample(IN_ORDER, SIZE)


@dataclasses.dataclass
class Record:
    number: int


class Video:
    def __init__(self, number):
        self.number = number


class Index:
    def __init__(self, entries):
        self.entries = entries


class Holding(Dataset):
    def __init__(self, table, length=SIZE):
        self.table, self.length = table, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return index


def frame(numbers):
    pandas = pytest.importorskip("pandas")
    return pandas.DataFrame({"name": [f"{n}.jpg" for n in numbers], "label": np.mod(numbers, 2)})


def files(numbers, root="/data"):
    return [f"{root}/{n}.jpg" for n in numbers]


def in_folders(numbers, root="/data"):
    return [Path(root, f"part={n}", "data.parquet") for n in numbers]


def records(numbers):
    return [{"number": n} for n in numbers]


DATASETS = {
    "files": lambda numbers: Holding(files(numbers)),
    "files with labels": lambda numbers: Holding([(each, 0) for each in files(numbers)]),
    "files of many samples": lambda numbers: Holding(files(numbers), 3 * SIZE),
    "files in folders": lambda numbers: Holding(in_folders(numbers)),
    "indices": lambda numbers: Holding(np.array(numbers)),
    "rows": lambda numbers: Holding(np.outer(numbers, [0.1, 0.2])),
    "records": lambda numbers: Holding(records(numbers)),
    "dataclasses": lambda numbers: Holding(list(map(Record, numbers))),
    "objects": lambda numbers: Holding(list(map(Video, numbers))),
    "a dictionary": lambda numbers: Holding(dict(enumerate(records(numbers)))),
    "folders of many samples": lambda numbers: Holding([f"/videos/{n}" for n in numbers], 600),
    "three files": lambda numbers: Holding(files(sorted(range(3), key=numbers.index))),
    "a dataset for each file": lambda numbers: ConcatDataset(
        [Holding(f, 1) for f in files(numbers)]
    ),
    "a helper's": lambda numbers: Holding({"train": Index(files(numbers))}),
    "a data frame": lambda numbers: Holding(frame(numbers)),
    "a SharedList": lambda numbers: Holding(SharedList(files(numbers))),
    "wrapped": lambda numbers: ConcatDataset([Subset(Holding(files(numbers)), IN_ORDER)]),
    "cached": lambda numbers: cached(Holding(files(numbers))),
    "a TensorDataset": lambda numbers: TensorDataset(torch.tensor(numbers) / 3),
    "a list of records": records,
    "a list of folders": in_folders,
    "a SequenceWrapper": lambda numbers: SequenceWrapper(records(numbers)).map(len),
    "a pipe of records": lambda numbers: IterableWrapper(records(numbers)).shuffle(),
    "a pipe of folders": lambda numbers: IterableWrapper(in_folders(numbers)),
    "a map-style pipe": lambda numbers: SequenceWrapper(records(numbers)).shuffle(),
}


def loader_of(dataset, state=None, **options):
    loader = DataLoader(dataset, 10, collate_fn=repr, **options)
    if state is not None:
        loader.load_state_dict(state)
    return loader


def saved_and_rest(dataset, batches=5):
    running = iter(loader := loader_of(dataset))
    assert len(list(itertools.islice(running, batches))) == batches
    return loader.state_dict(), list(running)


@pytest.mark.parametrize("kind", DATASETS)
def test_another_order_is_refused_and_the_same_resumes(kind):
    state, rest = saved_and_rest(DATASETS[kind](IN_ORDER))
    assert list(loader_of(DATASETS[kind](IN_ORDER), state)) == rest
    with pytest.raises(StateError, match="has other entries or another order"):
        iter(loader_of(DATASETS[kind](SHUFFLED), state))


def test_another_split_of_a_hugging_face_dataset_is_refused():
    whole = pytest.importorskip("datasets").Dataset.from_dict({"number": IN_ORDER})
    state, rest = saved_and_rest(whole.train_test_split(0.2, seed=0)["train"])
    assert list(loader_of(whole.train_test_split(0.2, seed=0)["train"], state)) == rest
    flat = whole.train_test_split(0.2, seed=0)["train"].flatten_indices()
    assert list(loader_of(flat, state)) == rest
    with pytest.raises(StateError, match="seed a shuffle or a split"):
        iter(loader_of(whole.train_test_split(0.2, seed=1)["train"].map(dict), state))


def test_one_renamed_file_is_refused_by_its_attribute_and_the_next_epoch_is_the_way_out():
    state, _ = saved_and_rest(Holding(files(IN_ORDER)))
    renamed = Holding(files([*IN_ORDER[:77], 999, *IN_ORDER[78:]]))
    with pytest.raises(StateError, match=r"dataset\.table has other"):
        iter(loader_of(renamed, state))
    with pytest.warns(LoaderWarning, match="start of epoch 1"):
        assert len(list(loader_of(renamed, state, strict_resume=False))) == 20


class Reading(IterableDataset):
    def __init__(self, numbers):
        self.files = files(numbers)

    def __iter__(self):
        return iter(self.files)


@pytest.mark.parametrize("wrap", [lambda stream: stream, IterableWrapper])
@pytest.mark.parametrize("later", [[*IN_ORDER[:20], *IN_ORDER[:19:-1]], [*IN_ORDER, SIZE]])
def test_a_stream_whose_later_files_have_changed_is_refused(later, wrap):
    state, _ = saved_and_rest(wrap(Reading(IN_ORDER)))
    with pytest.raises(StateError, match="files has other entries"):
        iter(loader_of(wrap(Reading(later)), state))


ROWS = np.random.default_rng(0).random((SIZE, 3))
HARMLESS = {
    "another mount": (files(IN_ORDER), files(IN_ORDER, "/mnt/copy")),
    "folders on another mount": (in_folders(IN_ORDER), in_folders(IN_ORDER, "/mnt/copy")),
    "other signatures": tuple([f"{f}?key={k}/{f}" for f in files(IN_ORDER)] for k in "ab"),
    "other rounding": (ROWS, ROWS + 1e-12),
    "a cache": (records(IN_ORDER), [None] * SIZE),
    "a cache of texts": (files(IN_ORDER), [""] * SIZE),
    "counts": (SHUFFLED, [0] * SIZE),
    "negatives drawn afresh": tuple(
        np.random.default_rng(k).integers(0, 500, SIZE) for k in (0, 1)
    ),
    "records that a step has changed": (
        [{"number": n, "x": 1} for n in IN_ORDER],
        records(IN_ORDER),
    ),
    "a run's logs": (["a/run1.log", "a/run1.err"], ["a/run2.log", "a/run2.err"]),
    "a corrected caption": tuple([first, *(f"cat {n}" for n in IN_ORDER[1:])] for first in "ab"),
    "seeds drawn afresh": tuple(
        np.random.default_rng(k).integers(2**31, size=SIZE) for k in (0, 1)
    ),
    "names from a set": (["jpg", "png", "gif"], ["png", "gif", "jpg"]),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_what_leaves_each_sample_in_its_place_resumes(case):
    then, now = HARMLESS[case]
    state, rest = saved_and_rest(Holding(then))
    assert list(loader_of(Holding(now), state)) == rest


def test_after_an_epochs_last_batch_the_order_may_be_new():
    state, _ = saved_and_rest(Holding(files(IN_ORDER)), SIZE // 10)
    resumed = loader_of(Holding(files(SHUFFLED)), state)
    assert [len(list(resumed)), len(list(resumed))] == [0, SIZE // 10]


@dataclasses.dataclass
class Clip:
    number: int
    siblings: list


def clips():
    found = []
    found += [Clip(number, found) for number in range(1000)]
    return found


@pytest.mark.filterwarnings("ignore:.*nested tensors is in prototype")
@pytest.mark.parametrize(
    "table",
    [
        clips,
        lambda: torch.nested.nested_tensor([torch.ones(size) for size in (1, 2)]),
        lambda: [weakref.proxy(Video(0))] * 16,
        lambda: [10**5000 + number for number in range(16)],
    ],
)
def test_a_table_that_is_hard_to_read_does_not_stop_the_loading(table):
    class Holding(Dataset):
        def __init__(self):
            self.table = table()

        def __len__(self):
            return 16

        def __getitem__(self, index):
            return index

    assert next(iter(DataLoader(Holding(), 16, seed=0))).tolist() == list(range(16))
