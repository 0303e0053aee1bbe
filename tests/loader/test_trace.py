"""`trace=`, and the parts of `stats()` that show each worker and the last few seconds."""

import itertools
import json
import time

import pytest

import typedmp
from typedmp._engine import Meter, Reply


class Waits(list):
    def __getitem__(self, index):
        time.sleep(0.01 * (index % 2))
        return index


@pytest.mark.parametrize("workers", [0, 2])
def test_the_trace_is_whole_json_after_each_epoch(tmp_path, workers):
    loader = typedmp.DataLoader(Waits(range(6)), num_workers=workers, trace=tmp_path / "t.json")
    for epochs in (1, 2):
        list(loader)
        events = json.loads((tmp_path / "t.json").read_text())
        assert sum(event["name"] == "fetch" for event in events) == 6 * epochs
    rows = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    names = [f"worker {number}" for number in range(workers or 1)]
    assert sorted(rows.values()) == ["training loop", *names]
    for row in rows:
        spans = sorted((e["ts"], e["dur"]) for e in events if e["ph"] == "X" and e["tid"] == row)
        assert len(spans) >= 6
        assert all(sum(first) <= second[0] + 1 for first, second in itertools.pairwise(spans))


def test_a_trace_that_cannot_be_written_stops_the_epoch_before_it_starts(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        iter(typedmp.DataLoader(range(3), trace=tmp_path / "missing" / "t.json"))


def test_a_worker_that_loads_nothing_has_no_share_and_sleep_is_not_computing():
    loader = typedmp.DataLoader([0.5], num_workers=2, batch_size=None, collate_fn=time.sleep)
    list(loader)
    stats = loader.stats()
    assert [share > 0 for share in stats.worker_shares] == [True, False]
    busy = stats.fetch_seconds + stats.collate_seconds + stats.send_seconds
    assert busy - stats.cpu_seconds > 0.25
    assert stats.epochs == 1


def test_each_workers_share_and_the_wait_for_the_first_batch(monkeypatch):
    meter = Meter()
    # Waits of 3, 1 and 1 seconds, with steps of 2.5 between them.
    for worker, last, asked, now in [(0, 0, 1, 4), (1, 4, 6.5, 7.5), (1, 7.5, 10, 11)]:
        monkeypatch.setattr(time, "perf_counter", lambda now=now: now)
        meter.loaded(Reply("batch", worker=worker, fetch_seconds=1, collate_seconds=1))
        meter.delivered(1, first=not last)
        meter.waited(last, asked)
    stats = meter.stats(workers=3, shared_memory_bytes=0)
    assert stats.worker_shares == (0.2, 0.4, 0)
    assert (stats.startup_seconds, stats.wait_seconds, stats.consume_seconds) == (3, 5, 5)


def test_recent_forgets_all_but_the_last_seconds(monkeypatch):
    meter = Meter()
    for second in range(1, 61):
        monkeypatch.setattr(time, "perf_counter", lambda now=second: now)
        meter.loaded(Reply("batch", fetch_seconds=1 if second <= 50 else 0.5))
        meter.delivered(1, first=False)
        meter.waited(second - 1, second - 0.5)
    stats = meter.stats(workers=1, shared_memory_bytes=0)
    assert (stats.batches, stats.fetch_seconds) == (60, 55)
    assert (stats.recent.batches, stats.recent.fetch_seconds, stats.recent.recent) == (5, 2.5, None)
