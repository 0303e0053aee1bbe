"""`concurrency=` and `retries=` against an HTTP server that is slow and drops connections."""

import asyncio
import http.client
import json
from collections import Counter
from itertools import islice

import pytest

import typedmp
from tests.http_server import Server, running
from typedmp import DataLoader, Dataset
from typedmp.pipes import FileLister

COUNT = 24
SAMPLES = [f"sample {index}" for index in range(COUNT)]


@pytest.fixture
def server():
    with running(Server({str(n): text.encode() for n, text in enumerate(SAMPLES)})) as server:
        yield server


class Blocking(Dataset):
    """Gives the server's text, and a random draw from before the request."""

    def __init__(self, server):
        self.port = server.server_port

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        draw = typedmp.rng().random()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET", f"/{index}")
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        return checked(index, response.status, body), draw


class Awaiting(Blocking):
    async def __getitem__(self, index):
        draw = typedmp.rng().random()
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(b"GET /%d HTTP/1.0\r\n\r\n" % index)
            head, _, body = (await reader.read()).partition(b"\r\n\r\n")
        finally:
            writer.close()
            await writer.wait_closed()
        return checked(index, int(head.split()[1]) if head else None, body), draw


def checked(index, status, body):
    if status != 200:
        raise ConnectionError(f"sample {index} got the status {status}")
    return body.decode()


def load(dataset, batch_size=4, **options):
    return DataLoader(dataset, batch_size, collate_fn=list, **{"seed": 0} | options)


def texts(batches):
    return [text for batch in batches for text, _ in batch]


both_kinds = pytest.mark.parametrize("kind", [Blocking, Awaiting])
with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


@both_kinds
@with_and_without_workers
def test_requests_overlap_across_batches_up_to_the_limit(server, kind, workers):
    server.wait_for = wanted = 6 * max(workers, 1)
    options = {"num_workers": workers, "concurrency": 6, "seed": None}  # a seed loads one alone
    assert texts(load(kind(server), 2, **options)) == SAMPLES
    assert server.most_active == wanted


@both_kinds
@with_and_without_workers
def test_retries_hide_dropped_connections_and_repeat_the_draws(server, kind, workers):
    expected = list(load(Blocking(server)))
    server.requests.clear()
    server.pause = 0.01
    server.faults = {"0": ["drop"], "5": [503, "drop"], "6": ["drop"], "23": ["drop", "drop"]}
    assert list(load(kind(server), num_workers=workers, concurrency=8, retries=2)) == expected
    assert Counter(server.downloads()) == Counter(map(str, range(COUNT)))


@both_kinds
@with_and_without_workers
def test_a_sample_is_skipped_only_when_its_retries_are_used_up(server, kind, workers, caplog):
    server.faults = {"3": ["drop"], "9": [503] * 5}
    loader = load(kind(server), num_workers=workers, concurrency=8, retries=1, skip_errors=1)
    assert texts(loader) == SAMPLES[:9] + SAMPLES[10:]
    assert "skipped sample 9" in caplog.text
    assert server.faults == {"3": [], "9": [503] * 3}


@both_kinds
@with_and_without_workers
def test_without_skipping_the_error_comes_with_its_batch(server, kind, workers):
    server.faults = {"9": [503] * 5}
    epoch = iter(load(kind(server), num_workers=workers, concurrency=8, retries=1))
    assert texts(islice(epoch, 2)) == SAMPLES[:8]
    with pytest.raises(ConnectionError, match="sample 9"):
        next(epoch)


@both_kinds
@with_and_without_workers
def test_a_resume_fetches_what_was_in_flight(server, kind, workers):
    expected = list(load(Blocking(server), shuffle=True))
    server.pause = 0.01
    options = {"shuffle": True, "num_workers": workers, "concurrency": 8, "retries": 1}
    first, second = load(kind(server), **options), load(kind(server), **options)
    epoch = iter(first)
    seen = list(islice(epoch, 2))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    server.faults = {str(index): ["drop"] for index in range(0, COUNT, 5)}
    assert seen + list(second) == expected


@pytest.mark.parametrize("mode", ["r", "b"])
@with_and_without_workers
def test_a_pipes_files_are_retried_and_then_skipped(server, mode, workers, caplog):
    server.files = {f"{n}.jsonl": b"%d\n%d\n" % (2 * n, 2 * n + 1) for n in range(4)}
    server.faults = {"1.jsonl": [503], "2.jsonl": [503] * 5}
    files = FileLister(server.url + "{0..3}.jsonl").open_files(mode, retries=0)
    loader = DataLoader(files.parse_jsonl(), None, num_workers=workers, retries=1, skip_errors=1)
    assert sorted(loader) == [0, 1, 2, 3, 6, 7]
    assert f"skipped {server.url}2.jsonl" in caplog.text
