"""Follows the user's running functions line by line, to see what their variables are given."""

import collections
import dis
import inspect
import itertools
import os
import sysconfig
from pathlib import Path
from types import CodeType, FrameType
from typing import Self

from typedmp._cli.infer.watch.events import Line, Loaded, Ran, Returned, Stored, Trouble
from typedmp._cli.infer.watch.values import Log, Values

_VISITS_PER_BATCH = 4
_VISITS_OF_A_HOT_LINE = 200
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_DEREF")
_INSTALLED = {"site-packages", "dist-packages"}
_NOT_THE_USERS = (Path(__file__).resolve().parents[3], Path(sysconfig.get_path("stdlib")).resolve())


class Code:
    """A function or a module of the user's, and the names that each of its lines uses."""

    def __init__(self, code: CodeType, file: str) -> None:
        self.code = code
        self.start = Line(file, 0 if code.co_name == "<module>" else code.co_firstlineno)
        self.stores: dict[int, list[str]] = collections.defaultdict(list)
        self.loads: dict[int, list[str]] = collections.defaultdict(list)
        self.unpacks: set[int] = set()
        for step in dis.get_instructions(code):
            line = (step.positions and step.positions.lineno) or 0
            # Since Python 3.13, an instruction such as STORE_FAST_LOAD_FAST has two names.
            names = step.argrepr.removesuffix(" + NULL").split(", ")
            if step.opname.startswith(_STORES):
                self.stores[line] += names[: step.opname.count("STORE")]
            if "LOAD_FAST" in step.opname or step.opname in ("LOAD_NAME", "LOAD_DEREF"):
                self.loads[line] += names
            if step.opname.startswith("UNPACK"):
                self.unpacks.add(line)


class Program:
    """What the followers of one process share."""

    def __init__(self, root: str, log: Log) -> None:
        self.log = log
        self.values = Values(log)
        self.visits: collections.Counter[tuple[int, int]] = collections.Counter()
        """Of each line since the last of a loader's first batches, so that the rest run freely."""
        self.has_seen_a_batch = False
        self._root = Path(root)
        self._files: dict[str, str | None] = {}
        self._codes: dict[int, Code] = {}

    def code_of(self, frame: FrameType) -> Code | None:
        """Return the frame's code if it is the user's."""
        code = frame.f_code
        if code.co_filename not in self._files:
            self._files[code.co_filename] = self._users_file(frame)
        file = self._files[code.co_filename]
        if file is not None and id(code) not in self._codes:
            self._codes[id(code)] = Code(code, file)
        return self._codes.get(id(code))

    def visit(self, code: Code, line: int) -> int:
        self.visits[id(code), line] += 1
        return self.visits[id(code), line]

    def may_follow(self, code: Code) -> bool:
        return self.visit(code, -1) <= _VISITS_PER_BATCH

    def may_record_call(self, code: Code, offset: int) -> bool:
        return self.visit(code, -2 - offset) <= _VISITS_PER_BATCH

    def report(self, error: Exception) -> None:
        """An error in looking at a value must not reach the program."""
        self.log.add(Trouble(f"{type(error).__name__}: {error}"))

    def _users_file(self, frame: FrameType) -> str | None:
        path = Path(os.path.realpath(frame.f_code.co_filename))
        if not (path.is_relative_to(self._root) and os.path.isfile(path)):
            return None
        if _INSTALLED & set(path.relative_to(self._root).parts):
            return None
        if any(map(path.is_relative_to, _NOT_THE_USERS)):
            return None
        self.log.add(Loaded(str(path), getattr(frame.f_globals.get("__spec__"), "name", path.stem)))
        return str(path)


class Follower:
    """The trace function of one frame."""

    def __init__(self, program: Program, code: Code) -> None:
        self._program = program
        self.code = code
        self.is_looking = False
        self.was_given_a_batch = False
        self._holders: set[str] = set()
        self._line = 0
        self._before: dict[str, int] = {}

    def join(self, frame: FrameType) -> None:
        """Start on a frame that is under way."""
        for name, value in list(frame.f_locals.items()):
            self._record(0, name, value, from_batch=False)
        self.wake(frame)

    def wake(self, frame: FrameType) -> None:
        """Look at the line that the frame is in, and at those after it."""
        frame.f_trace, frame.f_trace_lines = self, True
        if not self.is_looking:
            self._look(frame)

    def holds_a_batch(self, name: str) -> None:
        self._holders.add(name)
        self._program.has_seen_a_batch = True

    def __call__(self, frame: FrameType, event: str, result: object) -> Self:
        try:
            if event == "exception":
                self.is_looking = self.was_given_a_batch = False
            elif self.is_looking:
                self._leave_line(frame, event, result)
            if event == "line":
                visits = self._program.visit(self.code, frame.f_lineno)
                if visits <= _VISITS_PER_BATCH:
                    self._look(frame)
                elif visits > _VISITS_OF_A_HOT_LINE and not self._holders:
                    frame.f_trace_lines = False  # until it next uses a loader
        except Exception as error:
            self._program.report(error)
        return self

    def _look(self, frame: FrameType) -> None:
        self._line, self.is_looking = frame.f_lineno, True
        self._before = {name: id(value) for name, value in self._stored(frame).items()}

    def _stored(self, frame: FrameType) -> dict[str, object]:
        names = self.code.stores.get(self._line)
        if not names:
            return {}
        variables = frame.f_locals
        return {name: variables[name] for name in names if name in variables}

    def _leave_line(self, frame: FrameType, event: str, result: object) -> None:
        self.is_looking = False
        program, line = self._program, Line(self.code.start.file, self._line)
        program.log.add(Ran(line))
        uses_a_batch = not self._holders.isdisjoint(self.code.loads.get(self._line, ()))
        from_batch = self.was_given_a_batch or (uses_a_batch and self._line in self.code.unpacks)
        if self._line in self.code.stores:
            self.was_given_a_batch = False
        for name, value in self._stored(frame).items():
            # A line with no new value may be a loop that has run out.
            if id(value) != self._before.get(name):
                derived = from_batch or (uses_a_batch and name in self._holders)
                self._record(self._line, name, value, from_batch=derived)
        if event == "return" and not is_generator(frame):
            program.log.add(Returned(line, program.values.describe("", result)))

    def _record(self, line: int, name: str, value: object, *, from_batch: bool) -> None:
        described = self._program.values.describe(name, value, from_batch=from_batch)
        if described.outline is not None:
            self.holds_a_batch(name)
        self._program.log.add(Stored(self.code.start, line, name, described))


def is_generator(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR))


def end_of_call(frame: FrameType) -> tuple[int | None, int | None]:
    """The line and the column at which the call that a frame is making ends."""
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    _, line, _, column = next(positions)
    return line, column
