"""What a pipe tells the loader: warnings, each step's time, and how far it can be split."""

import time

import pytest

from tests.pipes.support import Doubled, numbers, read_with_reports
from typedmp._engine import PipeEpoch
from typedmp.pipes import FileLister, IterableWrapper, SampleMultiplexer


def source(name, files):
    return numbers(files).sharding_filter().flatmap(lambda _: [name] * 9).cycle(5)


def test_a_mix_without_markers_keeps_its_weights_with_one_file():
    web, wiki = (numbers(n).flatmap(lambda _, n=n: [n] * 99).cycle() for n in (8, 1))
    mixed = SampleMultiplexer({web: 1, wiki: 1}).sharding_filter().header(300)
    found = read_with_reports(mixed, PipeEpoch(0, 4))
    assert 540 < found.items.count(1) < 660
    assert not found.warnings


@pytest.mark.parametrize(
    ("pipe", "warns"),
    [
        (source("a", 2), False),
        (numbers(2).map(abs), True),
        (Doubled(numbers(2)).sharding_filter(), True),
        (numbers(0), False),
        (numbers(9).filter(lambda x: x == 0), False),
        (numbers(1).flatmap(lambda _: range(9)), False),
    ],
)
def test_a_shard_with_no_data_is_named(pipe, warns):
    found = read_with_reports(pipe, PipeEpoch(0, 3))
    assert ["gets no data" in text for text in found.warnings] == [True] * warns


def test_useful_shards(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    files = FileLister(tmp_path)
    found = {
        files.shuffle().sharding_filter().open_files().readlines().cycle(): None,
        files.open_files().readlines().sharding_filter(): None,
        files.open_files().readlines().max_token_bucketize(8).batch(2): 1,
        IterableWrapper(iter(range(9))).map(abs): None,
        IterableWrapper(iter(range(9))).sharding_round_robin_dispatch().map(abs): None,
        numbers(20).batch(8): 3,
        SampleMultiplexer({source("web", 8): 1, source("wiki", 1): 1}): None,
        Doubled(numbers()): 1,
        Doubled(numbers()).map(abs): None,
    }
    assert {pipe: pipe.__typedmp_stream__().useful_shards() for pipe in found} == found


@pytest.mark.parametrize("marker", ["sharding_filter", "sharding_round_robin_dispatch"])
def test_each_step_is_charged_its_own_time(marker, monkeypatch):
    now = [time.perf_counter()]
    monkeypatch.setattr("typedmp.pipes._graph.core.reporting.perf_counter", lambda: now[0])

    def taking(seconds):
        def work(x):
            now[0] += seconds
            return x

        return work

    pipe = getattr(numbers(5000).map(taking(2e-6)), marker)().map(taking(1e-3)).batch(8)
    seconds = read_with_reports(pipe.map(taking(1e-4)), PipeEpoch(0)).seconds
    assert seconds["map(work)"] == pytest.approx(0.01, rel=0.05)
    assert seconds["map(work) #2"] == pytest.approx(5, rel=0.05)
    assert seconds["map(work) #3"] == pytest.approx(0.0625, rel=0.05)
    assert seconds["batch(8)"] < 0.005
