"""Other libraries' datasets, samplers and batches give what they give with torch's loader."""

import io
import itertools

import pytest
import torch

import typedmp
from tests.frameworks.support import Lazy, Plain
from typedmp.pipes import IterableWrapper

datasets, tokenizers, transformers = Lazy("datasets"), Lazy("tokenizers"), Lazy("transformers")
webdataset, tensordict = Lazy("webdataset"), Lazy("tensordict")
torchdata = Lazy("torchdata.stateful_dataloader")
stateful = Lazy("torchdata.stateful_dataloader.sampler")

LOADERS = (typedmp.DataLoader, torch.utils.data.DataLoader)
WORDS = ["the", "cat", "sat", "on", "a", "mat"]


def plain(batch):
    """A batch in a form that `==` compares, with its containers and dtypes."""
    if isinstance(batch, torch.Tensor):
        return batch.dtype, batch.tolist()
    if hasattr(batch, "items"):
        return type(batch), {key: plain(value) for key, value in batch.items()}
    return (type(batch), [*map(plain, batch)]) if isinstance(batch, list | tuple) else batch


def same_as_torch(make_dataset, **options):
    """Two epochs of our loader, which must equal torch's."""
    runs = []
    for loader_class in LOADERS:
        torch.manual_seed(0)
        loader = loader_class(make_dataset(), **options)
        runs.append([])
        for epoch in range(2):
            if hasattr(loader.dataset, "set_epoch"):
                loader.dataset.set_epoch(epoch)
            runs[-1].append(list(loader))
    assert plain(runs[0]) == plain(runs[1])
    return runs[0]


def ids(batches, key="id"):
    return [int(each) for batch in batches for each in batch[key]]


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def assert_resumes(make_loader, stops, *, key="id", set_epoch=None):
    """From each stop in the second of three epochs, a new loader gives all that was left."""

    def run(loader, first, states=None):
        seen = []
        for epoch in range(first, 3):
            if set_epoch:
                set_epoch(loader, epoch)
            for batch in loader:
                seen.append((epoch, ids([batch], key)))
                if states is not None:
                    states.append(through_a_file(loader.state_dict()))
        return seen

    torch.manual_seed(0)
    states = []
    whole = run(make_loader(), 0, states)
    second = [step for step, (epoch, _) in enumerate(whole) if epoch == 1]
    for stop in stops:
        torch.manual_seed(1)
        loader = make_loader()
        loader.load_state_dict(states[second[stop]])
        assert run(loader, 1) == whole[second[stop] + 1 :], f"after batch {stop}"
    return whole


def table():
    texts = [" ".join(WORDS[: 1 + number % 6]) for number in range(40)]
    return datasets.Dataset.from_dict({"id": range(40), "text": texts, "x": [[0.5, 1.5]] * 40})


def stream(buffer=8):
    rows = table().to_iterable_dataset(num_shards=4)
    return rows.shuffle(seed=1, buffer_size=buffer, max_buffer_input_shards=1) if buffer else rows


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("form", [None, "torch", "numpy"])
def test_a_hugging_face_table(workers, form):
    options = {"batch_size": 6, "shuffle": True, "num_workers": workers}
    for epoch in same_as_torch(lambda: table().with_format(form), **options):
        assert sorted(ids(epoch)) == list(range(40))


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_hugging_face_stream(workers, persistent):
    options = {"batch_size": 6, "num_workers": workers, "persistent_workers": persistent}
    first, second = map(ids, same_as_torch(stream, **options))
    assert sorted(first) == sorted(second) == list(range(40))
    assert first != second


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_hugging_face_stream_resumes(workers, persistent):
    def loader():
        options = {"num_workers": workers, "persistent_workers": persistent}
        return typedmp.DataLoader(stream(0), batch_size=6, **options)

    assert_resumes(loader, (0, 3, -1), set_epoch=typedmp.DataLoader.set_epoch)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_hugging_face_stream_that_shuffles_is_replayed(workers, caplog):
    def loader():
        return typedmp.DataLoader(stream(), 4, num_workers=workers)

    assert_resumes(loader, (2,), set_epoch=typedmp.DataLoader.set_epoch)
    assert "shuffle in a pipe instead" in caplog.text


@pytest.mark.parametrize("workers", [0, 2])
def test_a_pipes_shuffle_buffer_over_a_hugging_face_stream_resumes(workers):
    def loader():
        pipe = IterableWrapper(stream(0)).shuffle(buffer_size=8)
        return typedmp.DataLoader(pipe, batch_size=6, num_workers=workers, seed=0)

    whole = assert_resumes(loader, (0, 3))
    assert sorted(each for epoch, batch in whole if epoch == 1 for each in batch) == [*range(40)]


def test_a_hugging_face_stream_resumes_with_fewer_workers():
    first = typedmp.DataLoader(stream(0), batch_size=4, num_workers=2)
    whole = ids(first)
    assert len(list(itertools.islice(first, 3))) == 3
    second = typedmp.DataLoader(stream(0), batch_size=4)
    second.load_state_dict(first.state_dict())
    assert ids(second) + ids(second) == whole[12:] + whole


@pytest.fixture
def shards(tmp_path):
    paths = [tmp_path / f"{number}.tar" for number in range(4)]
    for number, path in enumerate(paths):
        with path.open("wb") as file, webdataset.TarWriter(file) as shard:
            for key in range(number * 10, number * 10 + 10):
                shard.write({"__key__": f"{key}", "cls": key, "npy": torch.ones(3).numpy() * key})
    return [path.as_uri() for path in paths]


# webdataset leaves each shard's file to the garbage collector.
@pytest.mark.filterwarnings(r"ignore:.*_io\.(FileIO|BufferedReader) name=.*\.tar")
@pytest.mark.parametrize("workers", [0, 2])
class TestWebDataset:
    def test_gives_each_sample_once(self, shards, workers):
        def dataset():
            source = webdataset.WebDataset(shards, shardshuffle=4, detshuffle=True, seed=1)
            return source.decode().to_tuple("cls", "npy")

        for epoch in same_as_torch(dataset, batch_size=6, num_workers=workers):
            assert sorted(ids(epoch, 0)) == list(range(40))

    def test_may_make_its_own_batches(self, shards, workers):
        def dataset():
            source = webdataset.WebDataset(shards, shardshuffle=False)
            return source.decode().to_tuple("cls", "npy").batched(6)

        for epoch in same_as_torch(dataset, batch_size=None, num_workers=workers):
            assert sorted(ids(epoch, 0)) == list(range(40))

    def test_resumes_by_replay(self, shards, workers):
        def loader():
            dataset = webdataset.WebDataset(shards, shardshuffle=False).decode().to_tuple("cls")
            return typedmp.DataLoader(dataset, batch_size=6, num_workers=workers)

        assert_resumes(loader, (2,), key=0)


@pytest.fixture(scope="module")
def tokenizer():
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[MASK]", *WORDS])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="[UNK]"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="[PAD]", unk_token="[UNK]", mask_token="[MASK]"
    )


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("collator", ["DataCollatorWithPadding", "DataCollatorForLanguageModeling"])
def test_a_tokenizers_collator(tokenizer, collator, workers):
    encoded = [tokenizer(text) for text in table()["text"]]
    collate = getattr(transformers, collator)(tokenizer)
    options = {"batch_size": 6, "num_workers": workers, "collate_fn": collate}
    batch = same_as_torch(lambda: encoded, **options)[0][0]
    assert isinstance(batch, transformers.BatchEncoding)
    assert batch["attention_mask"].sum(1).tolist() == [1, 2, 3, 4, 5, 6]
    moved = next(iter(typedmp.DataLoader(encoded, device="meta", **options)))
    assert isinstance(moved, transformers.BatchEncoding)
    assert moved["input_ids"].is_meta


def identity(batch):
    return batch


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("whole", [False, True], ids=["stacked", "indexed"])
def test_tensordict_batches(workers, whole):
    data = tensordict.TensorDict(
        {"id": torch.arange(40), "seen": {"image": torch.rand(40, 64, 64)}}, [40]
    )
    dataset, collate = (data, identity) if whole else (list(data), torch.stack)
    options = {"batch_size": 8, "num_workers": workers, "collate_fn": collate}
    for batch in same_as_torch(lambda: dataset, shuffle=True, **options)[0]:
        assert isinstance(batch, tensordict.TensorDict)
        assert batch.batch_size == (8,)
        assert torch.equal(batch["seen", "image"], data["seen", "image"][batch["id"]])
    moved = next(iter(typedmp.DataLoader(dataset, device="meta", **options)))
    assert (type(moved), moved.batch_size) == (tensordict.TensorDict, (8,))
    assert moved["seen", "image"].is_meta


SAMPLERS = {
    "random": lambda data: {"batch_size": 5, "sampler": stateful.RandomSampler(data)},
    "batches": lambda data: {
        "batch_sampler": stateful.BatchSampler(stateful.RandomSampler(data), 5, drop_last=False)
    },
    "distributed": lambda data: {
        "batch_size": 3,
        "sampler": stateful.StatefulDistributedSampler(data, num_replicas=2, rank=1),
    },
}


@pytest.mark.parametrize(("name", "workers"), [*((name, 0) for name in SAMPLERS), ("batches", 2)])
class TestStatefulDataLoadersSamplers:
    def test_give_the_same_batches(self, name, workers):
        runs = []
        for loader_class in LOADERS:
            torch.manual_seed(0)
            loader = loader_class(Plain(), num_workers=workers, **SAMPLERS[name](Plain()))
            runs.append([ids(loader, "index") for _ in range(2)])
        assert runs[0] == runs[1]

    @pytest.mark.parametrize("seed", [None, 4])
    def test_resume_through_the_next_epoch(self, name, workers, seed):
        def loader():
            options = SAMPLERS[name](Plain())
            return typedmp.DataLoader(Plain(), num_workers=workers, seed=seed, **options)

        set_epoch = typedmp.DataLoader.set_epoch
        whole = assert_resumes(loader, (0, 2, -1), key="index", set_epoch=set_epoch)
        assert len({tuple(batch) for _, batch in whole}) == len(whole)


@pytest.mark.parametrize("options", [{"num_workers": 1}, {"shards": 2}, {"num_workers": 2}])
@pytest.mark.parametrize("step", ["skip", "interleave"])
def test_a_hugging_face_step_that_counts_rows_gives_a_plain_loops_rows(step, options):
    def files(*lengths):
        def rows(numbers):
            return ({"id": 100 * n + row} for n in numbers for row in range(lengths[n]))

        return datasets.IterableDataset.from_generator(rows, gen_kwargs={"numbers": [0, 1]})

    if step == "skip":
        rows = files(20, 20).shuffle(seed=0, buffer_size=10).skip(8)
    else:
        rows = datasets.interleave_datasets([files(5, 35), files(35, 5)])
    loader = typedmp.DataLoader(IterableWrapper(rows), None, **options)
    assert sorted(row["id"] for row in loader) == sorted(row["id"] for row in rows)
