"""ignite, litdata, PyTorch Geometric and MONAI get from our loader what they get from torch's."""

import importlib.util
from itertools import islice

import numpy as np
import pytest
import torch

import typedmp
from tests.frameworks.support import Counting, Lazy, Noisy, indices, rows

ignite, litdata = Lazy("ignite.engine"), Lazy("litdata")
geometric, monai = Lazy("torch_geometric"), Lazy("monai")

LOADERS = (torch.utils.data.DataLoader, typedmp.DataLoader)
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="it imports TorchScript, which this torch lacks"
)
with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


def same_for_each(program, variants=LOADERS):
    results = []
    for variant in variants:
        torch.manual_seed(0)
        results.append(program(variant))
    assert results[1] == results[0]
    return results[1]


def same_when_rebuilt(make_loader, view):
    """Two epochs of a library's own loader, which `from_torch` must give too."""

    def program(rebuild):
        loader = rebuild(make_loader())
        return len(loader), [[view(batch) for batch in loader] for _ in range(2)]

    length, epochs = same_for_each(program, [lambda loader: loader, typedmp.DataLoader.from_torch])
    assert len(epochs[0]) == length > 1
    return epochs


class TestIgnite:
    @staticmethod
    def run(engine_class, loader, state=None, **options):
        seen = []
        engine = engine_class(lambda _, batch: seen.append(rows(batch)))
        if state:
            engine.load_state_dict(state)
        engine.run(loader, **options)
        return seen

    @pytest.mark.parametrize("epoch_length", [None, 2, 5])
    @pytest.mark.parametrize("persistent", [False, True])
    def test_epochs_of_any_length(self, persistent, epoch_length):
        def program(loader_class):
            options = {"num_workers": int(persistent), "persistent_workers": persistent}
            loader = loader_class(Noisy(9), 3, shuffle=True, **options)
            return self.run(ignite.Engine, loader, max_epochs=2, epoch_length=epoch_length)

        assert len(same_for_each(program)) == 2 * (epoch_length or 3)

    def test_a_stream_whose_length_it_finds_out(self):
        def program(loader_class):
            return self.run(ignite.Engine, loader_class(Counting(6), 2), max_epochs=2)

        assert indices(same_for_each(program)) == list(range(6)) * 2

    @with_and_without_workers
    def test_the_deterministic_engine_rebuilds_the_loader_and_resumes(self, workers):
        def program(loader_class):
            loader = loader_class(Noisy(12), 3, shuffle=True, num_workers=workers)
            state = {"iteration": 2, "epoch_length": 4, "max_epochs": 2, "rng_states": None}
            return self.run(ignite.DeterministicEngine, loader, state)

        assert len(same_for_each(program)) == 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("chunks"))
    writer = litdata.streaming.Cache(folder, chunk_size=5)
    for index in range(24):
        writer[index] = {"index": index, "noise": index * 2}
    writer.done()
    writer.merge()
    return folder


@pytest.mark.skipif(not importlib.util.find_spec("litdata"), reason="see requirements-no-deps.txt")
class TestLitdata:
    @pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
    def test_a_streaming_dataset(self, folder, workers, persistent):
        def program(loader_class):
            dataset = litdata.StreamingDataset(folder, shuffle=True)
            loader = loader_class(dataset, 4, num_workers=workers, persistent_workers=persistent)
            # It is its own iterator, so a loader that calls `iter()` again would never end.
            return [[rows(batch) for batch in islice(loader, 20)] for _ in range(2)]

        for epoch in same_for_each(program):
            assert sorted(indices(epoch)) == list(range(24))

    def test_its_state_dict_takes_arguments_so_the_loader_resumes_by_replay(self, folder):
        first, second = (
            typedmp.DataLoader(litdata.StreamingDataset(folder, shuffle=True), 4) for _ in range(2)
        )
        batches = iter(first)
        next(batches)
        second.load_state_dict(first.state_dict())
        assert list(map(rows, islice(second, 20))) == list(map(rows, islice(batches, 20)))

    def test_its_own_loader_is_refused(self, folder):
        loader = litdata.StreamingDataLoader(litdata.StreamingDataset(folder))
        with pytest.raises(TypeError, match="StreamingDataLoader has its own __iter__"):
            typedmp.DataLoader.from_torch(loader)


def ring(nodes):
    numbers = torch.arange(nodes)
    edges = torch.stack([numbers, numbers.roll(1)])
    return geometric.data.Data(x=numbers[:, None] * 0.5, edge_index=edges, name=f"ring {nodes}")


def graph_view(batch):
    def plain(value):
        return (value.dtype, value.tolist()) if torch.is_tensor(value) else value

    return type(batch).__name__, {key: plain(value) for key, value in batch.to_dict().items()}


@needs_torchscript
class TestPyTorchGeometric:
    @with_and_without_workers
    def test_batches_of_graphs(self, workers):
        def loader():
            graphs = [ring(nodes) for nodes in range(2, 9)]
            return geometric.loader.DataLoader(graphs, 3, True, ["x"], num_workers=workers)

        def view(batch):
            return graph_view(batch), [graph_view(graph) for graph in batch.to_data_list()]

        (kind, fields), graphs = same_when_rebuilt(loader, view)[0][0]
        assert (kind, len(graphs)) == ("DataBatch", 3)
        assert "x_batch" in fields

    @with_and_without_workers
    def test_a_loader_that_collates_with_its_own_method(self, workers):
        def loader():
            return geometric.loader.RandomNodeLoader(ring(12), 3, shuffle=True, num_workers=workers)

        first, second = same_when_rebuilt(loader, graph_view)
        assert first != second

    def test_a_loader_that_is_its_own_collate_function(self):
        def loader():
            numbers = torch.arange(9)
            events = geometric.data.TemporalData(src=numbers, dst=numbers + 1, t=numbers)
            return geometric.loader.TemporalDataLoader(events, 4, neg_sampling_ratio=1.0)

        assert "neg_dst" in same_when_rebuilt(loader, graph_view)[0][0][1]

    def test_a_batch_of_graphs_moves_to_a_device(self):
        loader = geometric.loader.DataLoader([ring(3), ring(4)], 2)
        (batch,) = typedmp.DataLoader.from_torch(loader, device="meta")
        assert (batch.x.is_meta, batch.num_graphs) == (True, 2)

    def test_a_node_loader_is_refused(self):
        loader = geometric.loader.NodeLoader(ring(4), node_sampler=None)
        with pytest.raises(TypeError, match="NodeLoader has its own _get_iterator"):
            typedmp.DataLoader.from_torch(loader)


def scans():
    steps = [
        monai.transforms.EnsureChannelFirstd("image", channel_dim="no_channel"),
        monai.transforms.RandFlipd("image", prob=0.5),
        monai.transforms.RandSpatialCropSamplesd("image", (3, 3), num_samples=2),
    ]
    images = [{"image": np.arange(36.0).reshape(6, 6) + number} for number in range(6)]
    return monai.data.Dataset(images, monai.transforms.Compose(steps))


def scan_view(batch):
    image = batch["image"]
    singles = monai.data.decollate_batch(image)
    history = [[step["class"] for step in each.applied_operations] for each in singles]
    return type(image).__name__, image.tolist(), image.affine.tolist(), history


@needs_torchscript
class TestMonai:
    @with_and_without_workers
    def test_random_crops_with_their_metadata(self, workers):
        def loader():
            return monai.data.DataLoader(scans(), workers, batch_size=2, shuffle=True)

        first, second = same_when_rebuilt(loader, scan_view)
        kind, crops, _, history = first[0]
        assert (kind, len(crops)) == ("MetaTensor", 4)
        assert "RandFlipd" in history[0]
        assert first != second

    def test_its_threaded_loader_is_refused(self):
        with pytest.raises(TypeError, match="ThreadDataLoader has its own __iter__"):
            typedmp.DataLoader.from_torch(monai.data.ThreadDataLoader(scans()))
