import pytest

from tests.frameworks.support import FRAMEWORK_WARNINGS


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item):
    for spec in FRAMEWORK_WARNINGS:
        item.add_marker(pytest.mark.filterwarnings(f"ignore:{spec}"), append=False)
