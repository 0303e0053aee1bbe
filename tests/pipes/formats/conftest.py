import os

import pytest

from tests.http_server import Server, running

from .stores import S3, Hub

# The clients must reach nothing but the tests' own servers, and use nobody's credentials.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_HUB_DISABLE_XET": "1",
}


@pytest.fixture
def offline(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def server(offline):
    with running(Server({})) as server:
        yield server


@pytest.fixture(params=["s3", "hub"])
def store(request, offline, monkeypatch):
    """A server with `root`, the URL of its top folder, and the `options` that reach it."""
    with running(Server({}, S3 if request.param == "s3" else Hub)) as server:
        endpoint, server.kind = server.url[:-1], request.param
        server.root = "s3://bucket/" if request.param == "s3" else "hf://datasets/me/set/"
        server.options = {"endpoint": endpoint, "token": False}
        if request.param == "hub":  # Other tests' settings would also keep it from this server.
            monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        else:
            server.options = {"endpoint_url": endpoint, "key": "none", "secret": "none"}
            server.options["client_kwargs"] = {"region_name": "us-east-1"}
            # botocore's own retries would hide whether ours work.
            server.options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
        yield server
