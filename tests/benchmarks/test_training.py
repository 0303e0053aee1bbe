"""The training and advice benchmarks run at a tiny size. Nothing here judges a time."""

from xml.etree import ElementTree

import pytest
import torch

from benchmarks import advice, options, tables
from benchmarks.race import WrongBatches
from benchmarks.training.__main__ import cell, draw
from benchmarks.training.measure import Job, train
from benchmarks.training.workloads import WORKLOADS, Delayed
from tests.effort import some


def test_the_options_name_every_workload():
    assert list(options.TRAINING) == list(WORKLOADS)


@pytest.mark.parametrize("name", some(WORKLOADS, 2))
def test_each_workload_gives_a_share(name):
    job = Job(WORKLOADS[name], WORKLOADS[name].make(0.05))
    assert cell("auto", job, 0.05).removesuffix("%").isdigit()


def batch(*indices, off_by=0):
    return [torch.tensor(indices)[:, None] + off_by, torch.tensor(indices)]


@pytest.mark.parametrize(
    ("batches", "fault"),
    [
        ([batch(0, 1), batch(2, 3, off_by=1)], "do not match"),
        ([batch(0, 1), batch(1, 3)], "came twice"),
        ([batch(0, 1)], "every sample"),
    ],
)
def test_wrong_batches_get_no_figure(batches, fault):
    with pytest.raises(WrongBatches, match=fault):
        train(lambda _: (each for each in batches), Job(WORKLOADS["cheap"], Delayed(4, 0)), None)


def test_a_result_replaces_only_its_own_cells_in_the_manual(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n\n<!-- table: T -->\n\n\nAfter\n")
    tables.update(page, "T", {"Name": "a", "x": "1", "y": "2"})
    tables.update(page, "T", {"Name": "b", "x": "3"})
    tables.update(page, "T", {"Name": "a", "y": "4", "z": "5"})
    assert page.read_text() == (
        "Before\n\n<!-- table: T -->\n\n| Name | x | y | z |\n| --- | ---: | ---: | ---: |\n"
        "| a | 1 | 4 | 5 |\n| b | 3 |  |  |\n\nAfter\n"
    )


def test_the_chart_shows_the_tables_shares():
    cells = {"torch, 4 workers": "15%", "torch, tuned": "60%", 'typedmp, "auto"': "90%"}
    root = ElementTree.fromstring(draw([{"Workload": name, **cells} for name in WORKLOADS]))
    bars = [float(bar.get("width")) for bar in root.iterfind("{*}rect")]
    assert [round(bar / bars[0]) for bar in bars] == [1, 4, 6] * 4
    assert {"remote", "15%", "90%"} <= {text.text for text in root.iterfind("{*}text")}


@pytest.mark.parametrize("name", some(advice.cases(), 3))
def test_each_case_of_advice_runs_before_and_after_its_change(name):
    case = advice.cases()[name]
    for change in {}, case.change:
        arguments = {"dataset": case.dataset, "batch_size": 2, **case.options, **change}
        rate, words = advice.run(arguments, case.step_seconds, seconds=0)
        assert rate > 0
        assert words.startswith("the bottleneck is")


def test_the_setting_to_follow_is_read_from_the_advice():
    assert advice.first_setting('a: raise prefetch_factor to 8, or set num_workers="auto"') == {
        "prefetch_factor": 8
    }
    assert advice.first_setting('a: set num_workers="auto", which') == {"num_workers": "auto"}
