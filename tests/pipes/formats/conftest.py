import pytest

from tests.http_server import Server, running


@pytest.fixture
def server():
    with running(Server({})) as server:
        yield server
