"""Lightning's other stages and tools see with our loader what they see with torch's."""

import pytest
import torch

import typedmp
from tests.frameworks.lightning_runs import lightning, make_trainer, models
from tests.frameworks.support import Counting, Lazy, Noisy, indices, rows

fabric = Lazy("lightning.fabric")

WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 1},
    "persistent": {"num_workers": 1, "persistent_workers": True},
}
with_and_without_workers = pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)


def same_as_torch(program):
    results = []
    for loader_class in (torch.utils.data.DataLoader, typedmp.DataLoader):
        torch.manual_seed(0)
        results.append((program(loader_class), torch.rand(()).item()))
    assert results[1] == results[0]
    return results[1][0]


@with_and_without_workers
@pytest.mark.parametrize("stage", ["validate", "test"])
def test_validate_and_test(stage, workers):
    def program(loader_class):
        model, trainer = models.Recorder(), make_trainer(limit_val_batches=1.0)
        loaders = [loader_class(Noisy(7), 3, **workers), loader_class(Counting(5), 2)]
        for _ in range(2):
            getattr(trainer, stage)(model, loaders, verbose=False)
        return model.evaluated

    assert indices(batch for _, batch in same_as_torch(program)) == [*range(7), *range(5)] * 2


@with_and_without_workers
def test_predict(workers):
    def program(loader_class):
        writer = models.IndexRecorder()
        loader = loader_class(Noisy(7), 3, **workers)
        return make_trainer([writer]).predict(models.Recorder(), loader), writer.indices

    predictions, reported = same_as_torch(program)
    assert indices(predictions) == list(range(7))
    assert reported == [[0, 1, 2], [3, 4, 5], [6]]


def test_predict_keeps_our_options():
    def predict(global_seed):
        torch.manual_seed(global_seed)
        loader = typedmp.DataLoader(Noisy(7, broken=[4]), 3, seed=2, skip_errors=1)
        return make_trainer().predict(models.Recorder(), loader)

    assert predict(0) == predict(1)
    assert indices(predict(0)) == [0, 1, 2, 3, 5, 6]


def test_validation_in_mid_epoch_of_a_fit():
    def program(loader_class):
        model = models.Recorder()
        trainer = make_trainer(max_epochs=2, limit_val_batches=2, val_check_interval=2)
        training = loader_class(Noisy(9), 2, shuffle=True, **WORKERS["persistent"])
        trainer.fit(model, training, loader_class(Noisy(7), 2))
        return model.seen, model.evaluated

    assert list(map(len, same_as_torch(program))) == [10, 8]


@pytest.mark.parametrize("mode", ["min_size", "max_size_cycle", "max_size", "sequential"])
def test_combined_loader(mode):
    def program(loader_class):
        loaders = {
            "short": loader_class(Noisy(4), 2, shuffle=True),
            "long": loader_class(Noisy(9), 2, shuffle=True, **WORKERS["persistent"]),
        }
        combined = lightning.utilities.CombinedLoader(loaders, mode)
        steps = [repr(step) for _ in range(2) for step in combined]
        length = len(combined)
        combined.reset()
        return steps, length, loaders["long"]._iterator

    steps, length, workers_left = same_as_torch(program)
    assert len(steps) == 2 * length > 0
    assert workers_left is None


@with_and_without_workers
def test_fabric(workers):
    def program(loader_class):
        host = fabric.Fabric(accelerator="cpu")
        host.seed_everything(1, workers=True, verbose=False)
        loader = host.setup_dataloaders(loader_class(Noisy(7), 3, shuffle=True, **workers))
        return len(loader), [[rows(batch) for batch in loader] for _ in range(2)]

    length, (first, second) = same_as_torch(program)
    assert length == 3
    assert sorted(indices(first)) == sorted(indices(second)) == list(range(7))


def test_fabric_saves_and_loads_the_loaders_position(tmp_path):
    def start():
        host = fabric.Fabric(accelerator="cpu")
        loader = typedmp.DataLoader(Noisy(), 4, shuffle=True, seed=0)
        return host, {"loader": loader}, host.setup_dataloaders(loader)

    host, state, wrapped = start()
    batches = iter(wrapped)
    next(batches)
    host.save(tmp_path / "run.ckpt", state)
    host, state, wrapped = start()
    host.load(tmp_path / "run.ckpt", state)
    assert list(map(rows, wrapped)) == list(map(rows, batches))
