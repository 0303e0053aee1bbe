"""The share of a run that is spent in training steps: `python -m benchmarks.training`.

A sleep stands in for the accelerator's step. The run starts before the loader is built, so starting
and tuning count. With --update-docs, the README's chart is drawn again from the manual's table.
"""

import gc
import importlib
import sys
import warnings
from collections.abc import Iterator

from benchmarks import chart, tables
from benchmarks.options import parser_for
from benchmarks.training import peers
from benchmarks.training.measure import Job, Load, loading_with, share
from benchmarks.training.workloads import WORKLOADS
from benchmarks.workloads import TORCH, TYPEDMP
from typedmp._cli.bench.timing import usable_cores

TITLE = "Training"
_SECONDS = 20
_TRIALS_A_RUN = 8
_USUAL, _TUNED, _AUTO = "torch, 4 workers", "torch, tuned", 'typedmp, "auto"'
_KEPT = 'typedmp, "auto", persistent'
_LOADERS = {
    "torch": _USUAL,
    "tuned": _TUNED,
    "fixed": "typedmp, 4 workers",
    "auto": _AUTO,
    "kept": _KEPT,
    "concurrency": "typedmp, concurrency=32",
}


def cell(loader: str, job: Job, seconds: float) -> str:
    if loader in peers.LIBRARIES:
        label, load = peers.best(loader, job, seconds / _TRIALS_A_RUN)
        return f"{share(load, job, seconds):.0%} ({label})"
    if loader == "concurrency" and not job.workload.waits:
        return ""
    if loader == "kept" and "persistent_workers" not in job.workload.tuned:
        return ""
    loads: dict[str, Load] = {
        "torch": loading_with(TORCH, num_workers=4),
        "tuned": loading_with(TORCH, **job.workload.tuned),
        "fixed": loading_with(TYPEDMP, num_workers=4),
        "auto": loading_with(TYPEDMP, num_workers="auto"),
        "kept": loading_with(TYPEDMP, num_workers="auto", persistent_workers=True),
        "concurrency": loading_with(TYPEDMP, num_workers=1, concurrency=32),
    }
    return f"{share(loads[loader], job, seconds):.0%}"


def draw(rows: list[dict[str, str]]) -> str:
    """The chart of the workloads that have a step, from the cells of the table."""
    shares = {
        row["Workload"]: {name: float(row[name][:-1]) / 100 for name in (_USUAL, _TUNED, _AUTO)}
        for row in rows
        if WORKLOADS[row["Workload"]].step_seconds
    }
    caption = 'Tuned: fixed settings that suit each workload. "auto": no other option.'
    title = "The share of a run that is spent in training steps"
    return chart.draw(shares, title, caption, shares=True)


def main() -> None:
    parser = parser_for(__doc__, WORKLOADS, rounds=0)
    known = [*_LOADERS, *peers.LIBRARIES]
    parser.add_argument("--loaders", nargs="+", choices=known, default=list(_LOADERS))
    parser.add_argument("--peers", action="store_true", help="add Grain and SPDL to the loaders")
    options = parser.parse_args()
    loaders = [n for n in known if n in options.loaders or (options.peers and n in peers.LIBRARIES)]
    try:
        for module in peers.MODULES if set(loaders) - set(_LOADERS) else ():
            importlib.import_module(module)  # now, so that no run includes the import
    except ModuleNotFoundError as error:
        sys.exit(f"{error}: run `pip install -r benchmarks/requirements.txt`")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    seconds = _SECONDS * options.scale

    def rows() -> Iterator[list[str]]:
        for name in options.only:
            job = Job(WORKLOADS[name], WORKLOADS[name].make(seconds))
            gc.freeze()  # a collection of the imported libraries would fall into some run
            yield [name, *(cell(loader, job, seconds) for loader in loaders)]

    tables.print_table(
        TITLE,
        f"The share of a run of {seconds:g} seconds that is spent in steps, on {usable_cores()}"
        " cores. photos has no step: its figure is the share of the rate of bare processes, one a"
        " core. A peer's figure is that of its best number of threads in a short trial.",
        ["Workload", *(_LOADERS.get(loader, f"{loader}, best") for loader in loaders)],
        rows(),
        update_docs=options.update_docs,
    )
    if options.update_docs:
        drawing = draw(tables.read(tables.PAGE, TITLE))
        tables.PAGE.with_name("busy.svg").write_text(drawing, encoding="utf-8")


if __name__ == "__main__":
    main()
