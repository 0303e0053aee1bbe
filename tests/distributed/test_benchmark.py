"""The benchmark of the collectives."""

from tests.distributed.launch import run_script


def test_the_benchmark_times_every_collective():
    arguments = ["-m", "--", "benchmarks.collectives", "--rounds=3", "--bytes=64"]
    status, log = run_script(arguments, 2)
    assert status == 0, log
    for name in ("all_reduce", "broadcast", "all_gather", "reduce_scatter", "send and recv"):
        assert any(line.startswith(name) and "%" in line for line in log.splitlines())
