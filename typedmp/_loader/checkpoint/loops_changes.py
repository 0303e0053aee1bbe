"""Tells what the training loop changes in a stream's objects from what reading changes.

A stream may hold the run's config or its count of steps, which a resume must not overwrite.
Reading happens inside `next()`, and the loop's step between two such calls.
"""

import itertools
import threading
from collections.abc import Collection, Sequence
from concurrent.futures import Executor

from typedmp._ipc import prefixes_inside, variables_of
from typedmp._loader.checkpoint.carried import Carried
from typedmp._loader.checkpoint.flags import UNSURE, flagged
from typedmp._loader.checkpoint.holdings import holders_in, is_watched
from typedmp._loader.checkpoint.probes import Probes

_MOST_OBJECTS = 32
"""The nearest, since each costs time at every batch."""
_RUN_THREADS = threading.Thread, Executor


class LoopsChanges:
    """The engine's `StepWatch`. It begins while the epoch starts, which counts as reading."""

    def __init__(self, streams: Sequence[object], earlier: Carried, on_threads: bool) -> None:
        """`earlier` is what the last epoch has left. `on_threads` is for thread workers."""
        self._streams, self._by_reading = streams, earlier.keys() - flagged(earlier, UNSURE)
        self._in_steps: set[str] = set()
        self._is_in_a_step = self._is_over = False
        self._threads, self._reads_on_threads = threading.active_count(), on_threads
        self._find_attributes()

    def step_begins(self) -> None:
        if not (self._is_in_a_step or self._is_over):
            self._is_in_a_step = True
            self._reads_on_threads |= threading.active_count() > self._threads
            if names := self._probes.changed():
                self._note(names, self._by_reading)

    def step_ends(self) -> None:
        if self._is_in_a_step:
            self._is_in_a_step, self._threads = False, threading.active_count()
            if names := self._probes.changed():
                self._note(names, self._in_steps)

    def finish(self) -> None:
        self.step_begins()
        self._is_in_a_step, self._is_over, self._probes = False, True, Probes()

    def so_far(self) -> tuple[Collection[str], Collection[str]]:
        """The attributes that only the loop has changed, and those that reading has.

        Any other change may be either's: a thread reads on during steps, or no probe reaches it.
        """
        if self._is_in_a_step:
            self._note(self._probes.changed(), self._in_steps)
        return () if self._reads_on_threads else self._in_steps - self._by_reading, self._by_reading

    def _note(self, names: set[str], changed: set[str]) -> None:
        if names <= changed and names.isdisjoint(self._lead_to_others):
            return
        changed |= names
        before = self._probes
        self._find_attributes()
        # An object has gained an attribute, or has been replaced by one with other values.
        if others := self._probes.unlike(before) - changed:
            changed |= others
            self._find_attributes()

    def _find_attributes(self) -> None:
        # Not inside what reading replaces, such as a shard's reader, which must be free to die.
        replaced = prefixes_inside(self._by_reading)
        found = itertools.islice(holders_in(self._streams), _MOST_OBJECTS)
        holders = {path: each for path, each in found if not f"{path}.".startswith(replaced)}
        ids = set(map(id, holders.values()))
        self._probes, self._lead_to_others = Probes(), set[str]()
        for path, holder in holders.items():
            for step, variable in variables_of(holder):
                if (name := path + step) in self._by_reading and not variable.is_table:
                    continue
                if not is_watched(holder, step):
                    continue
                self._reads_on_threads |= issubclass(type(variable.get()), _RUN_THREADS)
                if variable.is_table or id(variable.get()) in ids:
                    self._lead_to_others.add(name)
                # What the loop changes may grow, or be a batch that must not be kept.
                self._probes.add(name, variable, with_contents=name not in self._in_steps)
