import pytest

from tests.stubs.environment import make_environment


@pytest.fixture(scope="session")
def stubbed(tmp_path_factory):
    """A scratch environment with the stubs installed."""
    return make_environment(tmp_path_factory.mktemp("stubbed"), stubs=True)
