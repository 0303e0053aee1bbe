"""Runs the checks of checks.py on gloo: alone, and under torchrun with 2 and 3 ranks."""

import pytest

from tests.distributed import checks
from tests.distributed.launch import torchrun
from tests.effort import soak_only


@pytest.fixture(scope="module", params=[pytest.param(2, marks=soak_only), 3], ids="{} ranks".format)
def outcomes(request):
    return torchrun(checks.run_all, request.param, "cpu")


@pytest.mark.parametrize(("name", "check"), checks.CASES)
def test_under_torchrun(outcomes, name, check):
    errors = [f"rank {rank}: {o[name, check].error}" for rank, o in enumerate(outcomes)]
    assert not any(outcome[name, check].error for outcome in outcomes), "\n".join(errors)


@pytest.mark.parametrize(("name", "check"), checks.VALUE_CASES)
def test_in_a_world_of_one(name, check):
    checks.run_one(name, check, "cpu")
