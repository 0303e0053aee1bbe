import os

import psutil
import pytest
import torch

import typedmp
from tests.frameworks.lightning_runs import (
    CHECKPOINTS,
    EPOCHS,
    fit,
    fit_and_resume,
    lightning,
    make_trainer,
    models,
    saver,
)
from tests.frameworks.support import Counting, Noisy, indices, rows

LOADERS = {
    "plain": {},
    "workers": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
    "seed": {"seed": 5},
    "seed, persistent": {"seed": 5, "num_workers": 2, "persistent_workers": True},
}


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("seed_workers", [False, True])
def test_fit_sees_what_it_sees_with_torch(persistent, seed_workers):
    def run(loader_class):
        lightning.seed_everything(3, workers=seed_workers, verbose=False)
        options = {"shuffle": True, "num_workers": 2, "persistent_workers": persistent}
        return fit(loader_class(Noisy(), batch_size=4, **options))

    ours, stock = run(typedmp.DataLoader), run(torch.utils.data.DataLoader)
    assert len(ours.seen) == EPOCHS * 6
    assert ours.seen == stock.seen
    assert ours.loader.stats().batches == EPOCHS * 6


@pytest.mark.parametrize("persistent", [False, True])
def test_no_worker_outlives_fit(persistent):
    class Pids(Noisy):
        def __getitem__(self, index):
            return {"index": index, "noise": os.getpid()}

    loader = typedmp.DataLoader(Pids(), num_workers=2, persistent_workers=persistent)
    workers = {batch[0][1] for _, batch in fit(loader, max_steps=5).seen}
    assert len(workers) == 2
    assert not [pid for pid in workers if psutil.pid_exists(pid)]


def test_each_epoch_of_a_seeded_loader_is_the_one_it_gives_alone():
    def loader():
        return typedmp.DataLoader(Noisy(), batch_size=4, shuffle=True, seed=1, num_workers=2)

    model, alone = fit(loader()), loader()
    for epoch in range(EPOCHS):
        assert indices(model.epoch(epoch)) == [i for b in alone for i in b["index"].tolist()]


def test_a_stream_without_a_length_is_read_once_an_epoch():
    model = fit(typedmp.DataLoader(Counting(), batch_size=4, num_workers=2))
    for epoch in range(EPOCHS):
        assert sorted(indices(model.epoch(epoch))) == list(range(24))


@pytest.mark.parametrize("where", CHECKPOINTS)
@pytest.mark.parametrize("loader", LOADERS)
def test_a_resumed_fit_goes_on_as_the_whole_one_did(tmp_path, loader, where):
    whole, resumed = fit_and_resume(tmp_path, where, LOADERS[loader])
    if "seed" in LOADERS[loader] or "epoch end" not in where:
        assert resumed == whole
    else:  # Lightning loads no state from these, so the order is drawn afresh, as with torch
        assert [epoch for epoch, _ in resumed[0]] == [epoch for epoch, _ in whole[0]]
    assert resumed[0][-1][0] == EPOCHS - 1


def test_a_seeded_loader_that_is_reloaded_goes_on_to_the_next_epoch():
    def loader():
        return typedmp.DataLoader(Noisy(), batch_size=4, shuffle=True, seed=1)

    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            return loader()

    assert fit(Data(), reload_dataloaders_every_n_epochs=1).seen == fit(loader()).seen


def test_a_stream_resumes_from_the_end_of_an_epoch(tmp_path):
    def loader():
        return typedmp.DataLoader(Counting(), batch_size=4, num_workers=2)

    whole = fit(loader(), callbacks=[saver(tmp_path)])
    assert fit(loader(), resume=tmp_path / "step=6.ckpt").seen == whole.seen[6:]


@pytest.mark.filterwarnings("ignore:Counting has no usable state_dict")
def test_a_stream_without_a_length_loses_the_batch_that_lightning_read_ahead(tmp_path):
    """A limit that docs/frameworks.md states."""

    def loader():
        return typedmp.DataLoader(Counting(), batch_size=4, num_workers=2)

    whole = fit(loader(), callbacks=[saver(tmp_path, "steps")])
    assert fit(loader(), resume=tmp_path / "step=2.ckpt").seen == whole.seen[3:]


def grown(length, **options):
    return typedmp.DataLoader(Noisy(length), 4, shuffle=True, seed=1, **options)


@pytest.fixture(scope="module")
def from_a_smaller_dataset(tmp_path_factory):
    """A checkpoint from the second step of the second epoch."""
    folder = tmp_path_factory.mktemp("smaller")
    fit(grown(16), callbacks=[saver(folder, "steps")], max_steps=6)
    return folder / "step=6.ckpt"


def test_a_state_that_cannot_fit_names_a_way_that_lightnings_users_have(from_a_smaller_dataset):
    with pytest.raises(typedmp.StateError, match=r"length is 16.*strict_resume ?= ?False"):
        fit(grown(24), resume=from_a_smaller_dataset)


def test_that_way_goes_on_with_the_next_epochs_order(from_a_smaller_dataset):
    loader = grown(24)
    loader.strict_resume = False
    with pytest.warns(typedmp.LoaderWarning, match="length is 16"):
        model = fit(loader, resume=from_a_smaller_dataset)
    # Lightning keeps its own count of steps, and ends the interrupted epoch by that.
    assert [len(model.epoch(number)) for number in range(EPOCHS)] == [0, 4, 6]
    alone = grown(24)
    alone.set_epoch(2)
    assert model.epoch(1) == [rows(batch) for batch in alone][:4]
    assert sorted(indices(model.epoch(2))) == list(range(24))


LATER_FIT_LOOP = """
class _FitLoop:
    def setup_data(self, loader):
        return list(loader)
"""


def test_a_lightning_that_counts_in_another_way_is_named():
    module = {"__name__": lightning.loops.fit_loop.__name__}
    exec(LATER_FIT_LOOP, module)
    with pytest.warns(typedmp.LoaderWarning, match=r"insides of lightning \d.*counts in another"):
        assert len(module["_FitLoop"]().setup_data(grown(8))) == 2


def test_a_lightning_that_sets_its_loaders_up_elsewhere_is_named(monkeypatch):
    loop = lightning.loops.fit_loop._FitLoop
    trainer = make_trainer()
    monkeypatch.delattr(loop, "setup_data")
    with pytest.warns(typedmp.LoaderWarning, match=r"has no _FitLoop\.setup_data"):
        assert trainer.predict(models.Recorder(), typedmp.DataLoader(Noisy(2)))
