"""Each framework's run is killed in its second epoch, and resumed from its last checkpoint.

The data is a shuffled pipe that has no length and draws at random.
"""

import contextlib
import functools
import logging
import os
import signal

import pytest
import torch

import typedmp
from tests.forked_ranks import CONTEXT, on_ranks
from tests.frameworks import hugging_face_runs as hugging_face
from tests.frameworks import lightning_runs
from tests.frameworks.support import Noisy, ignore_framework_warnings, indices, rows
from typedmp.integrations import adapt_trainer, prepare_loader
from typedmp.pipes import IterableWrapper

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")

ITEMS, BATCH = 36, 3
OPTIONS = {"seed": 1, "retries": 1, "shards": 2}


def pipe():
    return IterableWrapper(range(ITEMS)).shuffle().filter(is_kept).map(Noisy().__getitem__)


def is_kept(index):
    return index >= 0


def per_epoch():
    return ITEMS // BATCH // lightning_runs.world_size()


def saved_step():
    return per_epoch() + 2


class Seen(list):
    """The batches trained on. If `fatal`, the process dies a step after its checkpoint."""

    def __init__(self, fatal):
        self.fatal = fatal

    def append(self, batch):
        if self.fatal and len(self) == saved_step() + 1:
            if torch.distributed.is_initialized():
                torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)
        super().append(batch)


def with_lightning(folder, seen, resume):
    model = lightning_runs.models.Recorder()
    model.seen = seen
    saver = lightning_runs.saver(folder, "steps", every_n_train_steps=saved_step())
    loader = typedmp.DataLoader(pipe(), BATCH, num_workers=1, distributed=True, **OPTIONS)
    checkpoint = f"{folder}/step={saved_step()}.ckpt" if resume else None
    lightning_runs.make_trainer([saver]).fit(model, loader, ckpt_path=checkpoint)
    return [batch for _, batch in seen], loader.stats().batches


def with_accelerate(folder, seen, resume, dispatch):
    host = hugging_face.accelerator(use_stateful_dataloader=True, dispatch_batches=dispatch)
    loader = prepare_loader(host, typedmp.DataLoader(pipe(), BATCH, num_workers=1, **OPTIONS))
    if resume:
        host.load_state(folder)
    for _ in range(int(resume), 3):
        for batch in loader:
            seen.append(rows(batch))
            if len(seen) == saved_step() and not resume:
                host.save_state(folder)
    return list(seen), loader.stats().batches


def with_the_trainer(folder, seen, resume, dispatch):
    trainer = hugging_face.trainer(
        folder,
        pipe(),
        max_steps=3 * per_epoch(),
        save_strategy="steps",
        save_steps=saved_step(),
        accelerator_config={"dispatch_batches": dispatch},
    )
    trainer.model.seen = seen
    adapt_trainer(trainer, **OPTIONS)
    trainer.train(f"{folder}/checkpoint-{saved_step()}" if resume else None)
    return list(seen), trainer.callback_handler.train_dataloader.stats().batches


RUNS = {
    "Lightning": with_lightning,
    "Accelerate": functools.partial(with_accelerate, dispatch=False),
    "Accelerate, dispatched": functools.partial(with_accelerate, dispatch=True),
    "Trainer": functools.partial(with_the_trainer, dispatch=False),
    "Trainer, dispatched": functools.partial(with_the_trainer, dispatch=True),
}


def quietly(name, folder, fatal, resume):
    ignore_framework_warnings()
    logging.disable(logging.INFO)
    return RUNS[name](folder, Seen(fatal), resume)


def whole_and_resumed(name, folder):
    whole = quietly(name, f"{folder}/whole", False, False)
    return whole, quietly(name, f"{folder}/killed", False, True)


def kill(ranks, name, folder):
    arguments = name, f"{folder}/killed", True, False
    if ranks > 1:
        with pytest.raises(AssertionError, match=r"exit codes \[-9, -9\]|Connection"):
            on_ranks(quietly, ranks, *arguments)
        return
    process = CONTEXT.Process(target=on_one_thread, args=(quietly, *arguments))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def on_one_thread(function, *arguments):
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    function(*arguments)


@pytest.mark.parametrize(
    ("name", "ranks"), [("Lightning", 1), ("Trainer", 1), *((name, 2) for name in RUNS)]
)
def test_a_killed_run_goes_on_as_a_whole_one(tmp_path, name, ranks):
    assert lightning_runs.models.Recorder, "imported once, before the fork"
    assert hugging_face.transformers.Trainer
    hugging_face.forget_the_accelerator()
    kill(ranks, name, tmp_path)
    if ranks > 1:
        results = on_ranks(whole_and_resumed, ranks, name, str(tmp_path))
    else:
        with contextlib.ExitStack() as stack:
            stack.callback(logging.disable, logging.NOTSET)
            results = [whole_and_resumed(name, tmp_path)]
    steps = ITEMS // BATCH // ranks
    for epoch in range(3):
        batches = [b for (whole, _), _ in results for b in whole[epoch * steps :][:steps]]
        assert sorted(indices(batches)) == list(range(ITEMS))
    for (whole, _), (resumed, _) in results:
        assert resumed == whole[steps + 2 :]
    loaded = sum(batches for _, (_, batches) in results)
    assert loaded == (2 * steps - 2) * ranks, "nothing before the checkpoint is read again"
