"""Made the files in recorded/, with the release's own package first on the path:

    git archive 42072b1 typedmp | tar -x -C RELEASE
    PYTHONPATH=RELEASE:. python -P -m tests.release.record 0.1.0

It never replaces a file. "format-3" is from the commit that added that file.
"""

import contextlib
import json
import lzma
import sys
import tempfile

import tests.conftest  # noqa: F401  # keeps gloo on the loopback interface
import typedmp
from tests.forked_ranks import on_ranks
from tests.release import runs
from tests.release.loaders import LOADERS, ON_TWO_RANKS
from tests.release.steps import PIPE_LOADERS, write_files


def record(name, build):
    runs.seed_everything(0)
    with runs.advice_ignored():
        loader = build()
        states = [loader.state_dict()]
        events = runs.events_of(
            name, loader, range(runs.EPOCHS), lambda: states.append(loader.state_dict())
        )
    end = events.index(None)
    # Before the first batch, inside each epoch, after the last batch, and between the epochs.
    points = {0, 1, 3, end, end + 1, end + 3}
    if "persistent" in name or ", workers" in name or "ranks" in name:  # these cost more to run
        points = {3} if " step" in name else {3, end + 1}
    kept = {}
    for done in sorted(points):
        state = json.loads(json.dumps(states[done]))
        if runs.resumed_run(name, build, state, events[:done]) == events[done:]:
            kept[done] = state
        else:
            print(f"not promised, since the release itself goes on otherwise: {name} at {done}")
    return {"events": events, "states": kept}


def record_this_rank():
    return {name: record(name, build) for name, build in ON_TWO_RANKS.items()}


def main(title):
    print("recording", typedmp.__file__)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_files()
        found = {name: record(name, build) for name, build in (LOADERS | PIPE_LOADERS).items()}
    for rank, of_rank in enumerate(on_ranks(record_this_rank, 2)):
        found |= {f"{name} on {rank}": run for name, run in of_rank.items()}
    with open(runs.RECORDED / f"{title}-runs.json.xz", "xb") as file:
        file.write(lzma.compress(json.dumps(found).encode()))


if __name__ == "__main__":
    main(sys.argv[1])
