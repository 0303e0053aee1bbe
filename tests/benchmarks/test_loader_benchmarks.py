"""The benchmarks run at a tiny size, and refuse a wrong result. Nothing here judges a time."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks import options, resume, speed
from benchmarks.race import WrongBatches, race
from benchmarks.workloads import WORKLOADS
from tests import warm
from tests.effort import soak_only, some
from typedmp._cli.bench.timing import Run


def benchmarks(*arguments):
    command = [warm.python(), "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_the_options_name_every_workload():
    assert list(options.WORKLOADS) == list(WORKLOADS)


@pytest.mark.parametrize("name", some(WORKLOADS, 3))
def test_each_workload_runs_with_checked_batches(name):
    row = speed.row(name, rounds=1, scale=0.001)
    assert row[0] == name
    assert float(row[5]) > 0


def test_the_command_prints_a_chosen_table():
    done = benchmarks("--only=table", "--rounds=1", "--scale=0.002")
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stdout.splitlines() if line.startswith("## ")] == ["## Speed"]


@soak_only
def test_the_command_prints_only_the_chosen_tables():
    done = benchmarks("--only=table,resume", "--rounds=1", "--scale=0.002")
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    titles = [line for line in lines if line.startswith("## ")]
    assert titles == ["## Speed", "## Checkpoints and seeds", "## Resuming"]
    firsts = [line.split(" | ")[0][2:] for line in lines if line.startswith("| ")]
    assert [name for name in firsts if name in WORKLOADS] == ["table"]
    assert "tokens: `state_dict()` on every batch" in firsts


@soak_only
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports PSS")
def test_the_memory_table_counts_at_least_a_batch():
    done = benchmarks("--only=memory", "--rounds=1", "--scale=0.002")
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| t")]
    assert len(rows) == 3
    assert all(int(row[2].replace(",", "")) > 36 for row in rows)


@pytest.mark.parametrize("argument", ["--only=tinny", "--rounds=0", "--scale=-1"])
def test_bad_arguments_are_refused(argument):
    done = benchmarks(argument)
    assert done.returncode == 2
    assert argument.partition("=")[2] in done.stderr


def counting(count=20):
    return [torch.full((4,), number) for number in range(count)]


def one_wrong_value():
    batches = counting()
    batches[1][3] = -1
    return batches


def late_swap():
    *early, second_last, last = counting()
    return [*early, last, second_last]


@pytest.mark.parametrize("wrong", [one_wrong_value, late_swap, lambda: counting(19), list])
def test_a_race_refuses_wrong_batches(wrong):
    with pytest.raises(WrongBatches, match="challenger"):
        race({"reference": counting, "challenger": wrong}, rounds=1)


def test_quick_contenders_take_turns_until_each_has_had_its_time(monkeypatch):
    turns = []

    def timed_run(build, read, enough=None):
        turns.extend([] if enough else [build])
        return Run([1.0], [], {"quick": 0.25, "slow": 2.0, "middling": 0.5}[build], False)

    monkeypatch.setattr("benchmarks.race.timed_run", timed_run)
    seconds = race({name: name for name in ("quick", "slow", "middling")}, 1, least_seconds=1)
    assert turns == ["quick", "slow", "middling", "quick", "middling", "quick", "quick"]
    assert seconds == {"quick": [0.25], "slow": [2.0], "middling": [0.5]}


def test_the_interval_is_the_sign_tests():
    # Tables of the sign test give the 10th and the 21st of 30.
    assert resume.interval_of_median([float(n) for n in range(30, 0, -1)]) == (10, 21)
    assert resume.interval_of_median([1.0]) == (1, 1)
