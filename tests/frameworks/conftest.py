import os

import pytest

from tests.frameworks.support import FRAMEWORK_WARNINGS


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item):
    item.add_marker(pytest.mark.xdist_group("frameworks"))  # so one process imports them
    for spec in FRAMEWORK_WARNINGS:
        item.add_marker(pytest.mark.filterwarnings(f"ignore:{spec}"), append=False)


@pytest.fixture(autouse=True)
def _restore_environment():
    """Frameworks leave settings there, such as the seed of `seed_everything`."""
    before = os.environ.copy()
    yield
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
