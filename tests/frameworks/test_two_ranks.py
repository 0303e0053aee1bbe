"""Every check that needs two processes, on one pair of ranks that are forks of this process."""

import functools
import logging

import pytest

import typedmp
from tests.distributed.launch import attempt
from tests.forked_ranks import on_ranks
from tests.frameworks import hugging_face_runs, lightning_runs
from tests.frameworks.support import ignore_framework_warnings, indices

pytestmark = pytest.mark.timeout(900)


def on_each_rank(folder):
    ignore_framework_warnings()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    checks = lightning_runs.checks(folder)
    for number, (name, check) in enumerate(hugging_face_runs.CHECKS.items()):
        checks[name] = functools.partial(check, f"{folder}/{number}")
    outcomes = {}
    for name, check in checks.items():
        outcomes[name] = attempt(check)
        if outcomes[name].error:  # the ranks may now be out of step, and never report it
            print(name, outcomes[name].error, flush=True)
    return outcomes


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Gives a check's results on the two ranks."""
    assert lightning_runs.models.Recorder, "imported once, before the fork"
    assert hugging_face_runs.transformers.Trainer
    ranks = on_ranks(on_each_rank, 2, str(tmp_path_factory.mktemp("ranks")), timeout=800)
    return lambda name: [outcomes[name].unwrap() for outcomes in ranks]


def assert_each_sample_once_in_a_new_order(first, second):
    orders = [indices(a + b) for a, b in zip(first, second, strict=True)]
    assert [sorted(order) for order in orders] == [list(range(24))] * len(orders)
    assert len(set(map(tuple, orders))) == len(orders) > 1


def assert_no_draw_repeats(first, second):
    draws = [noise for epoch in first + second for batch in epoch for _, noise in batch]
    assert len(set(draws)) == len(draws)


def test_lightning_gives_each_sample_to_one_rank(result):
    assert_each_sample_once_in_a_new_order(*(rank["epochs"] for rank in result("rebuilt")))


def test_lightning_ranks_do_not_repeat_each_others_seeded_draws(result):
    assert_no_draw_repeats(*(rank["epochs"] for rank in result("rebuilt")))


def test_our_options_survive_lightnings_rebuild(result):
    for rank in result("rebuilt"):
        assert rank["rebuilt"]
        assert rank["type"] is typedmp.DataLoader
        assert rank["options"] == lightning_runs.OPTIONS
        assert rank["batches"] == 3 * lightning_runs.EPOCHS


def test_lightning_runs_a_loader_that_splits_itself(result):
    assert_each_sample_once_in_a_new_order(*result("split"))


@pytest.mark.parametrize("key", lightning_runs.DDP_RESUMES, ids=" at ".join)
def test_lightning_resumes_every_rank_from_the_first_ranks_state(result, key):
    for whole, resumed in result(key):
        assert whole[0]
        assert resumed == whole


@pytest.mark.parametrize("name", hugging_face_runs.CHECKS)
def test_hugging_face(result, name):
    assert result(name) == [None, None]
