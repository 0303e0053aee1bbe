"""A seeded chaos run: `python -m tests.faults.soak --rounds 2000 [--seed N]`.

Each round draws a loader's options and its mishaps, and compares what arrives with an undisturbed
run. The seed and the round decide what is done; the timing is the machine's.
"""

import argparse
import collections
import contextlib
import faulthandler
import gc
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

import typedmp
from tests.faults import support
from typedmp.pipes import IterableWrapper

HANG_SECONDS = 180
EPOCHS = 3


class BadSample(Exception):
    def __init__(self, index):
        super().__init__(f"sample {index} is bad")
        self.index = index


@dataclass(frozen=True)
class Maker:
    """Makes a sample whose every byte can be checked, or has a mishap."""

    width: int
    draws: bool
    bad: frozenset = frozenset()
    killers: frozenset = frozenset()
    sleepers: frozenset = frozenset()
    folder: str = ""

    def __call__(self, index):
        if index in self.killers:
            support.once(f"{self.folder}/kill-{index}", support.die)()
        if index in self.sleepers:
            support.once(f"{self.folder}/sleep-{index}", support.nap)()
        if index in self.bad:
            raise BadSample(index)
        draw = typedmp.rng().random() if self.draws else 0.0
        return index, draw, torch.full((self.width,), index, dtype=torch.int32)


DATASETS = {
    "map": support.Items,
    "bulk": support.BulkItems,
    "stream": support.Stream,
    "stateful": support.StatefulStream,
    "pipe": lambda n, make: IterableWrapper(range(n)).shuffle().sharding_filter().map(make),
    "dispatch": lambda n, make: IterableWrapper(range(n)).sharding_round_robin_dispatch().map(make),
}


def summary(batch):
    indices, draws, values = batch
    assert torch.equal(values, indices[:, None].int().expand_as(values)), f"torn batch {indices}"
    return tuple(zip(indices.tolist(), draws.tolist(), strict=True))


class Interrupter:
    """Raises KeyboardInterrupt at a random moment, but only inside the loader's `next`."""

    # Python cannot make these safe: it drops an exception that is raised in a finalizer or a fork
    # handler, and loses what a system call has just returned. docs/faults.md gives the limit.
    SPARED = {
        "Finalize.__call__",
        "finalize.__call__",
        "WeakSet.__init__.<locals>._remove",
        "ProcessExecutor.start_worker",
        "Channel._read_some",
    }

    def __enter__(self):
        signal.signal(signal.SIGALRM, self._fire)
        return self

    def __exit__(self, *_):
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _fire(self, _, frame):
        stack = {each.f_code.co_qualname for each, _ in traceback.walk_stack(frame)}
        if "LoaderIterator.__next__" in stack and not stack & self.SPARED:
            raise KeyboardInterrupt


class Round:
    def __init__(self, rng, folder, tally):
        self.rng, self.folder, self.tally = rng, Path(folder), tally
        self.kind = rng.choices(list(DATASETS), [5, 1, 1, 1, 1, 1])[0]
        self.indexed = self.kind in ("map", "bulk")
        methods = {"fork": 160, "forkserver": 10, "spawn": 1, "thread": 20, "inline": 6}
        self.method = rng.choices(list(methods), list(methods.values()))[0]
        if self.method == "thread" and self.kind in ("stream", "stateful"):
            self.method = "fork"
        self.mortal = self.method in support.METHODS
        self.count = rng.randint(0, 40)
        self.options = self._draw_options()
        seeded = self.options["seed"] is not None
        self.clean = Maker(rng.choice([1, 1, 600, 600, 40_000]), seeded and self.kind != "bulk")
        self.maker = Maker(
            self.clean.width,
            self.clean.draws,
            bad=self._some(0.3 * self.indexed),
            killers=self._some(0.25 * self.mortal),
            sleepers=self._some(0.01 * (self.method == "fork")),
            folder=folder,
        )
        if self.indexed and rng.random() < 0.5:
            self.options["skip_errors"] = len(self.maker.bad)
        if self.maker.sleepers:
            self.options["timeout"] = 1
        self.backing = rng.choices(["memfd", "file", "none"], [8, 1, 1])[0]
        self.kills = 0
        self.held = []

    def __str__(self):
        return f"{self.count} of {self.kind}, {self.method}, {self.options}, {self.maker}"

    def _some(self, chance):
        many = self.rng.randint(1, 3) if self.rng.random() < chance else 0
        return frozenset(self.rng.sample(range(self.count), min(many, self.count)))

    def _draw_options(self):
        rng = self.rng
        seeded = rng.random() < 0.6 or self.kind == "pipe"
        options = {
            "batch_size": rng.randint(1, 5),
            "seed": rng.randrange(100) if seeded else None,
            "shuffle": True
            if seeded and self.indexed and rng.random() < 0.7 and self.count
            else None,
            "drop_last": rng.random() < 0.2,
        }
        if self.method != "inline":
            options["num_workers"] = rng.randint(1, 3)
            options["prefetch_factor"] = rng.randint(1, 4)
            options["persistent_workers"] = rng.random() < 0.6
            options["in_order"] = rng.random() < 0.75
        if self.mortal:
            options["worker_restarts"] = rng.choice([0, 1, 20, 20])
        if self.mortal and rng.random() < 0.3:
            options["max_cores"], options["num_workers"] = options["num_workers"], "auto"
        if self.indexed and rng.random() < 0.3:
            options["concurrency"] = rng.choice([2, 3, 16])
        return options

    def _references(self):
        """Each epoch's batches when nothing goes wrong."""
        kept = {name: self.options[name] for name in ("batch_size", "seed", "shuffle", "drop_last")}
        dataset = DATASETS[self.kind](self.count, self.clean)
        if self.indexed or self.method == "inline":
            loader = support.load(dataset, "inline", **kept)
        else:
            kept |= {name: self.options.get(name) for name in ("num_workers", "max_cores")}
            loader = support.load(dataset, persistent_workers=True, **kept)
        with loader:
            epochs = [[summary(batch) for batch in loader] for _ in range(EPOCHS)]
        for batches in epochs:
            indices = sorted(index for batch in batches for index, _ in batch)
            whole = indices == list(range(self.count))
            assert whole or (kept["drop_last"] and len(set(indices)) == len(indices))
        return epochs

    def _expected(self, reference):
        """A batch, or the index of the bad sample that fails it, for each step."""
        steps = []
        for batch in reference:
            bad = [index for index, _ in batch if index in self.maker.bad]
            if bad and not self.options.get("skip_errors"):
                steps.append(bad[0])
            elif sound := tuple(sample for sample in batch if sample[0] not in bad):
                steps.append(sound)
        return steps

    def run(self):
        references = self._references()
        os.environ["TYPEDMP_SHARED_MEMORY"] = self.backing
        dataset = DATASETS[self.kind](self.count, self.maker)
        loader = support.load(dataset, self.method, **self.options)
        for epoch in range(self.rng.randint(1, EPOCHS)):
            loader.set_epoch(epoch)
            self._epoch(loader, self._expected(references[epoch]))
        self.tally['rounds of "auto"'] += self.options.get("num_workers") == "auto"
        self.tally["rounds with concurrency"] += "concurrency" in self.options
        self.tally["restarts"] += loader.stats().restarts
        self.tally["skipped samples"] += loader.stats().skipped
        if self.rng.random() < 0.5:
            loader.close()
        del loader
        for batch, seen in self.held:
            assert summary(batch) == seen, "a held batch changed"
        self.tally["held batches"] += len(self.held)
        self.held.clear()

    def _epoch(self, loader, expected):
        rng, got = self.rng, []
        leaves_at = rng.randint(0, len(expected)) if rng.random() < 0.3 else None
        chances = {"kill": 0.03 * self.mortal, "pause": 0.03, "dawdle": 0.03, "hold": 0.2}
        # Drawn ahead, so that what the machine's timing cuts short changes no later draw.
        plans = [
            {name for name, chance in chances.items() if rng.random() < chance}
            for _ in range(len(expected) + 1)
        ]
        interrupts = rng.uniform(0.0001, 0.003) if rng.random() < 0.15 else 0
        closes, victim = rng.random() < 0.5, rng.randrange(6)
        iterator, finished = iter(loader), False
        with Interrupter(), self._ending_early():
            for step, plan in enumerate(plans):
                if step == leaves_at:
                    self.tally["early exits"] += 1
                    break
                if step == 1:
                    signal.setitimer(signal.ITIMER_REAL, interrupts, interrupts)
                self._disturb(iterator, plan, victim)
                try:
                    batch = next(iterator)
                except BadSample as error:
                    self.tally["errors"] += 1
                    got.append(error.index)
                    continue
                except StopIteration:
                    finished = True
                    break
                got.append(summary(batch))
                if "hold" in plan:
                    self.held.append((batch, got[-1]))
        if closes:
            iterator.close()
        self._compare(got, expected, finished)

    def _disturb(self, iterator, plan, victim):
        if "kill" in plan and (workers := multiprocessing.active_children()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(sorted(w.pid for w in workers)[victim % len(workers)], signal.SIGKILL)
            self.kills += 1
            self.tally["kills from outside"] += 1
        if "pause" in plan:
            iterator.pause()
            assert list(iterator) == []
            iterator.resume()
            self.tally["pauses"] += 1
        if "dawdle" in plan:
            time.sleep(0.005)

    @contextlib.contextmanager
    def _ending_early(self):
        try:
            yield
        except KeyboardInterrupt:
            self.tally["interrupts"] += 1
        except typedmp.WorkerTimeout:
            assert self.maker.sleepers
            self.tally["timeouts"] += 1
        except typedmp.WorkerDied as error:
            mishaps = self.kills + len(list(self.folder.iterdir()))
            allowed = 1 if "second time" in str(error) else self.options["worker_restarts"]
            if mishaps <= allowed:
                raise
            self.tally["deaths"] += 1

    def _compare(self, got, expected, finished):
        self.tally["batches"] += len(got)
        if self.options.get("in_order", True):
            right = got == expected[: len(got)]
        else:
            right = collections.Counter(got) <= collections.Counter(expected)
        assert right, f"wrong batches: {got}, expected {expected}"
        assert not finished or len(got) == len(expected), f"lost batches: {got} of {expected}"


def check_for_leaks(census):
    if census.leaks():
        gc.collect()
        support.eventually(lambda: not census.leaks(), 30)
        assert not census.leaks(), f"leaked {census.leaks()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first round")
    args = parser.parse_args()
    warnings.simplefilter("error")
    for text in (
        "a worker or rank gets no data",
        "drop_last has dropped",
        "Going on without a worker",
        "Restarting a worker",
        "This DataLoader will create",
        "This process .* fork",
    ):
        warnings.filterwarnings("ignore", text)
    logging.getLogger("typedmp").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    support.start_fork_server()
    gc.freeze()
    census, tally = support.Census.take(), collections.Counter()
    for number in range(args.first, args.first + args.rounds):
        with tempfile.TemporaryDirectory() as folder:
            chaos = Round(random.Random(f"{args.seed}/{number}"), folder, tally)
            try:
                with failing_after(HANG_SECONDS):
                    chaos.run()
                check_for_leaks(census)
            except BaseException:
                print(f"FAILED with --seed {args.seed} --first {number} --rounds 1: {chaos}")
                raise
        if (number + 1) % 100 == 0:
            print(f"round {number + 1}", flush=True)
    print(f"{args.rounds} rounds held:", ", ".join(f"{n} {name}" for name, n in tally.items()))


@contextlib.contextmanager
def failing_after(seconds):
    """Turns a hang into an exception in the main thread, after showing every thread's stack."""

    def give_up(*_):
        faulthandler.dump_traceback()
        sys.exit("the round hangs")

    signal.signal(signal.SIGUSR1, give_up)
    timer = threading.Timer(seconds, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


if __name__ == "__main__":
    main()
