"""The peers' search and chart. The peers themselves run only where they are installed."""

from xml.etree import ElementTree

import pytest

from benchmarks import chart
from benchmarks.peers.__main__ import standing
from benchmarks.peers.configurations import LIBRARIES, Configuration
from benchmarks.peers.search import BASELINE, OUR_BEST, OUR_DEFAULT, Result, contest, shortlist
from benchmarks.race import WrongBatches
from benchmarks.workloads import WORKLOADS

SVG = "{http://www.w3.org/2000/svg}"


def test_a_contest_reports_our_default_beside_the_best_of_each():
    libraries = {name: LIBRARIES[name] for name in ("torch", "typedmp")}
    results = contest(WORKLOADS["tokens"].job(0.005), libraries, rounds=1, least_seconds=0.01)
    assert list(results) == [BASELINE, "torch, best", OUR_DEFAULT, OUR_BEST]
    assert results[BASELINE].speedup == 1
    assert results[OUR_DEFAULT].configuration == "2 processes"
    assert results["torch, best"].speedup >= 1
    assert results[OUR_BEST].speedup >= results[OUR_DEFAULT].speedup


def test_the_search_refuses_a_configuration_that_drops_batches():
    with pytest.raises(WrongBatches, match="lossy"):
        shortlist("some library", [Configuration("lossy", lambda: [None] * 2)], expected=[0.0] * 3)


def test_a_loss_is_reported():
    speedups = {BASELINE: 1, "Grain, best": 8, "SPDL, best": 5, OUR_DEFAULT: 6, OUR_BEST: 10}
    results = {name: Result("2 threads", 0, speedup) for name, speedup in speedups.items()}
    assert standing("tiny", results) == ["tiny", "Grain, 2 threads", "0.75 (behind)", "1.25"]


def test_the_charts_bars_are_in_proportion_and_labelled():
    speedups = {"tiny": {BASELINE: 1.0, OUR_BEST: 4.0}, "jpeg": {BASELINE: 1.0, OUR_BEST: 0.5}}
    root = ElementTree.fromstring(chart.draw(speedups, "Speed", "a < b"))
    lengths = [float(bar.get("width")) for bar in root.iter(f"{SVG}rect")]
    assert (lengths[1] / lengths[0], lengths[3] / lengths[2]) == (4, 0.5)
    texts = {text.text.removesuffix("\N{MULTIPLICATION SIGN}") for text in root.iter(f"{SVG}text")}
    assert {"tiny", "jpeg", BASELINE, OUR_BEST, "4.0", "0.50", "a < b"} <= texts
