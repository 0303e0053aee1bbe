"""Our loader beside torch's, StatefulDataLoader, Grain and SPDL, each at its best.

It needs benchmarks/requirements.txt. With --update-docs, a run of every workload redraws its chart.
"""

import gc
import importlib
import importlib.metadata
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from benchmarks import chart
from benchmarks.options import parser_for
from benchmarks.peers.configurations import LIBRARIES, MODULES
from benchmarks.peers.search import OUR_BEST, OUR_DEFAULT, Result, contest
from benchmarks.tables import print_table
from benchmarks.workloads import WORKLOADS
from typedmp._cli.bench.timing import usable_cores

_WORKLOADS = ["tiny", "tokens", "images", "detections", "jpeg"]
_PACKAGES = "torch", "torchdata", "grain", "spdl"
_LEAST_SECONDS = 0.5
_CHART = Path(__file__).parents[2] / "docs" / "peers.svg"


def standing(workload: str, results: dict[str, Result]) -> list[str]:
    """How our two entries stand against the fastest other loader."""
    ours = OUR_DEFAULT, OUR_BEST
    rival = max((name for name in results if name not in ours), key=lambda n: results[n].speedup)
    leads = (results[name].speedup / results[rival].speedup for name in ours)
    verdicts = (f"{lead:.2f}" + (" (behind)" if lead < 1 else "") for lead in leads)
    return [workload, f"{rival.partition(',')[0]}, {results[rival].configuration}", *verdicts]


def main() -> None:
    parser = parser_for(__doc__, _WORKLOADS, rounds=3)
    parser.add_argument("--chart", type=Path, help="draw the chart here, whatever the run's size")
    options = parser.parse_args()
    try:
        for module in MODULES:  # now, so that no loader's time includes its import
            importlib.import_module(module)
    except ModuleNotFoundError as error:
        sys.exit(f"{error}: run `pip install -r benchmarks/requirements.txt`")
    warnings.filterwarnings("ignore", module="torchdata")  # it calls what torch has deprecated

    gc.freeze()  # or the collection before each pass would take longer than many a pass
    results: dict[str, dict[str, Result]] = {}
    least_seconds = _LEAST_SECONDS * options.scale

    def rows() -> Iterator[list[str]]:
        for name in options.only:
            job = WORKLOADS[name].job(options.scale)
            results[name] = contest(job, LIBRARIES, options.rounds, least_seconds)
            for loader, each in results[name].items():
                rate = f"{each.samples_per_second:,.0f}"
                yield [f"{name}: {loader}", each.configuration, rate, f"{each.speedup:.2f}"]

    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES)
    print_table(
        "Peers",
        f"{versions}, on {usable_cores()} cores. A short search picks each library's"
        f" configuration. The figures are medians of {options.rounds} later rounds taken in turns,"
        f" with checked batches. A round repeats a short epoch for {least_seconds:g} s and takes"
        " the mean. A time covers one epoch with its start-up and shutdown, which counts against"
        " Grain's processes: they are spawned, and the others' are forked.",
        ["Loader", "Configuration", "Samples/s", "Speed-up"],
        rows(),
    )
    print_table(
        "Against the fastest other loader",
        "Our speed as a multiple of its speed.",
        ["Workload", "Fastest other", OUR_DEFAULT, OUR_BEST],
        (standing(name, results[name]) for name in results),
        update_docs=options.update_docs,
    )

    in_full = options.only == _WORKLOADS and options.update_docs
    if path := options.chart or (_CHART if in_full else None):
        speedups = {w: {name: r.speedup for name, r in results[w].items()} for w in results}
        title = "Loading speed, as a multiple of torch's loader with two workers"
        caption = (
            "Longer is faster; each panel has its own scale. Best: the fastest of threads,"
            f" processes and no workers, on {usable_cores()} cores."
        )
        path.write_text(chart.draw(speedups, title, caption), encoding="utf-8")
        print(f"\nThe chart is in {path}", file=sys.stderr)


if __name__ == "__main__":
    main()
