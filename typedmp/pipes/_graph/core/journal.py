"""What a shard notes down so that it can resume after a mixture's sources or weights have changed.

A step with a buffer refills it by reading its input again from an earlier place. A mixture whose
weights have changed would then draw otherwise, so it notes the source of each item that it gives,
and a resume follows those notes as far as they go. Only a whole shard's state can hold them: when
a place is taken, the draws that follow it are yet to be made.
"""

import base64
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from typedmp.pipes._graph.core.node import State

UNNAMED = "\tsource "
"""With a number, the key of a source that has no name. No name has a tab."""

LATER = "later"
"""The key of a place that a state has besides an earlier one, from which it may have to start."""

_BLOCK = 1024
"""Notes are compressed in blocks of this many, so that a state is cheap to take and to send."""

Facts: TypeAlias = dict[str, Any]


class Page:
    """One cursor's notes: a whole number for each of its latest items, and any other facts."""

    def __init__(self, step: str, lap: int, saved: Facts | None = None) -> None:
        self.step: str = step
        self.lap: int = lap
        self.name: str = f"{step}@{lap}"
        self.saved: Facts = saved or {}
        self.facts: Callable[[], Facts] = lambda: self.saved
        self.lock: threading.RLock = threading.RLock()
        """A `prefetch` thread may add notes while the shard's state is taken."""
        self.repeated: int | None = None
        """While a resume reads an item again, the note that it had."""
        start, blocks, rest = self.saved.get("notes", (0, (), ()))
        self._start: int = start
        self._blocks = deque[str](blocks)
        self._rest: list[int] = list(rest)
        self.end: int = start + len(blocks) * _BLOCK + len(rest)
        """How many items have been noted in all."""

    def add(self, note: int) -> None:
        with self.lock:
            self._rest.append(note)
            self.end += 1
            if len(self._rest) == _BLOCK:
                self._blocks.append(_packed(self._rest))
                self._rest = []

    def since(self, position: int) -> list[int]:
        with self.lock:
            notes = [note for block in self._blocks for note in _unpacked(block)] + self._rest
            assert self._start <= position <= self.end
            return notes[position - self._start :]

    def save(self, needed_from: int | None) -> Facts:
        with self.lock:
            while self._blocks and self._start + _BLOCK <= (needed_from or 0):
                self._blocks.popleft()
                self._start += _BLOCK
            if needed_from and not self._blocks and needed_from > self._start:
                del self._rest[: needed_from - self._start]
                self._start = needed_from
            notes = [self._start, list(self._blocks), self._rest[:]]
            return {**self.facts(), "step": self.step, "lap": self.lap, "notes": notes}


def _packed(notes: list[int]) -> str:
    width = np.min_scalar_type(max(notes)).itemsize
    return base64.b64encode(zlib.compress(np.array(notes, f"<u{width}").tobytes())).decode()


def _unpacked(block: str) -> list[int]:
    data = zlib.decompress(base64.b64decode(block))
    notes: list[int] = np.frombuffer(data, f"<u{len(data) // _BLOCK}").tolist()
    return notes


class Journal:
    """The pages of one shard.

    A cursor that has a page gives its place as a dictionary with the page's name under `"page"`,
    its number of items under `"position"`, and its inputs' places under `"states"`. If only some
    of those may refer to other pages, their indices are under `"nested"`. The id of a step
    inside a mixture's source has a slash.
    """

    def __init__(self, saved: State, outline: str, *, has_gaps: bool) -> None:
        self.has_gaps: bool = has_gaps
        """Whether a source has been removed in this epoch."""
        self.cut_by: set[str] = set()
        """The steps that have cut a removed source's part out of a row or a batch in this run."""
        self.round: int = 0
        """How often the steps after a mixture have run to their end, before a source joined it."""
        self._outline = outline
        self._given: dict[str, int] = saved["given"] if saved else {}
        pages = [Page(each["step"], each["lap"], each) for each in saved["pages"]] if saved else []
        self._pages = {page.name: page for page in pages}
        self._unopened = set(self._pages)
        self.latest: dict[str, Page] = {}
        """Each step's open page."""

    @staticmethod
    def place_in(saved: State) -> State:
        return saved["place"] if saved else None

    def open(self, step: str, lap: int) -> Page:
        page = Page(step, lap if "/" in step else lap + self.round)
        if page.name in self._unopened:
            self._unopened.remove(page.name)
            page = self._pages[page.name]
        self._pages[page.name] = self.latest[step] = page
        return page

    def add_round(self, step: str, facts: Facts) -> None:
        """Begin the page of a mixture's next round, unless an earlier run has."""
        if (page := Page(step, self.round + 1, facts)).name not in self._pages:
            self._pages[page.name] = page
            self._unopened.add(page.name)

    def has_next_round(self) -> bool:
        pages = [self._pages[name] for name in self._unopened if name in self._pages]
        return any("start" in page.saved and page.lap == self.round + 1 for page in pages)

    def save(self, place: State) -> State:
        """A shard's state: its last step's `place`, and the notes that a resume from it needs.

        Older notes are forgotten, so no later call may have an earlier place.
        """
        needed = dict(_positions(place))
        pages: dict[str, Facts] = {}
        # Later steps come first, so that a thread cannot take their notes beyond their inputs'.
        while waiting := [page for page in list(self._pages.values()) if page.name not in pages]:
            pages |= {page.name: page.save(needed.get(page.name)) for page in waiting}
        # A page that lies before its step's place is of a lap of `cycle` that is over.
        unreached = {page["step"] for name, page in pages.items() if name in needed}
        for name, page in list(pages.items()):
            if name in needed:
                unreached.discard(page["step"])
            elif page["step"] in unreached:
                self._given = _with_counts(self._given, page)
                del pages[name], self._pages[name]
        kept = list(pages.values())
        return {"place": place, "pages": kept, "given": self._given, "outline": self._outline}


def _positions(state: State) -> Iterator[tuple[str, int]]:
    if state.__class__ is dict and {"page", "position", "states"} <= state.keys():
        yield state["page"], state["position"]
        for index in state.get("nested", range(len(state["states"]))):
            yield from _positions(state["states"][index])
    elif state.__class__ is list or (state.__class__ is dict and state.keys() != {LATER}):
        for part in state.values() if state.__class__ is dict else state:
            if part.__class__ in (dict, list):
                yield from _positions(part)


def items_given(state: State) -> dict[str, int]:
    """How many items each named source has given in a shard that has a journal."""
    given: dict[str, int] = state["given"]
    for page in state["pages"]:
        given = _with_counts(given, page)
    return {name: count for name, count in given.items() if not name.startswith(UNNAMED)}


def _with_counts(given: dict[str, int], page: Facts) -> dict[str, int]:
    # Where several shards run all of a step, each counts its share.
    index, sharers = page.get("shared_by", (0, 1))
    total = dict(given)
    for name, count in zip(page.get("names", "").split("\n"), page.get("counts", ()), strict=False):
        total[name] = total.get(name, 0) + len(range(index, count, sharers))
    return total
