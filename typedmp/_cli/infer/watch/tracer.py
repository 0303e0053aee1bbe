"""The trace function of a watched process. It sees loaders at work, and replaces nothing."""

import atexit
import contextlib
import dis
import inspect
import json
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from typedmp._cli.infer.limits import FIRST_BATCHES
from typedmp._cli.infer.sketching import full_name
from typedmp._cli.infer.watch import events
from typedmp._cli.infer.watch.events import Line
from typedmp._cli.infer.watch.frames import Code, Follower, Program, end_of_call, is_generator
from typedmp._cli.infer.watch.values import Log, is_loader, start_of

_LOADER_METHODS = {"__init__", "__iter__", "__next__"}
# Whatever Lightning passes to these as `batch` is one, even if it has changed or combined it.
_HOOK = re.compile(r"(training|validation|test|predict)_step|on_\w+_batch_\w+")
_READ_AHEAD = 2
_SECONDS_TO_BE_ENDED = 30

_root, _folder, _most_batches = json.loads(os.environ[events.SETTINGS])
_program = Program(_root, Log(_folder))
atexit.register(sys.settrace, None)  # before Python empties this module


class _Thread(threading.local):
    in_loader = False
    """What runs inside a loader handles samples, or the batches of a loader that it wraps."""


@dataclass
class _Loader:
    source: str
    batch_size: int | None
    given: int = 0


_thread = _Thread()
_owners: dict[int, _Loader] = {}
"""By the id of a loader, or of an iterator that it returned."""


def on_call(frame: FrameType, event: str, argument: object) -> Any:  # Any: a trace function
    if _thread.in_loader:
        return None
    try:
        if frame.f_code.co_name in _LOADER_METHODS and (tracer := _enter_loader(frame)):
            return tracer
        code = _program.code_of(frame)
        caller = frame.f_back
        if caller and isinstance(caller.f_trace, Follower) and caller.f_trace.is_looking:
            _record_passing(caller, caller.f_trace.code, frame)
        if code is not None and frame.f_trace is None and _program.may_follow(code):
            return _enter_function(frame, code)
    except Exception as error:
        _program.report(error)
    return None


def _arguments(frame: FrameType) -> Iterator[tuple[str, object]]:
    code, variables = frame.f_code, frame.f_locals
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        if name in variables:
            yield name, variables[name]


def _first_argument(frame: FrameType) -> Any:  # Any: whatever the program passed
    if frame.f_code.co_argcount or not frame.f_code.co_flags & inspect.CO_VARARGS:
        return next(_arguments(frame), ("", None))[1]
    return next(iter(frame.f_locals.get(frame.f_code.co_varnames[0], ())), None)


def _record_passing(caller: FrameType, code: Code, frame: FrameType) -> None:
    if not _program.may_record_call(code, caller.f_lasti):
        return
    callee = Line(os.path.realpath(frame.f_code.co_filename), frame.f_code.co_firstlineno)
    # With no parameter, the event still tells that the call reached Python code.
    for name, argument in [("", None), *_arguments(frame)]:
        value = _program.values.describe("batch", argument)
        if value.outline or value.source or not name:
            end = end_of_call(caller)
            _program.log.add(events.Passed(code.start.file, end, callee, name, value))


def _enter_function(frame: FrameType, code: Code) -> Follower:
    follower, name = Follower(_program, code), frame.f_code.co_name
    for position, (parameter, argument) in enumerate(_arguments(frame)):
        is_batch = parameter == "batch" or (position == 1 and name.endswith("_step"))
        from_batch = is_batch and _HOOK.fullmatch(name) is not None and _is_from_library(frame)
        value = _program.values.describe(parameter, argument, from_batch=from_batch)
        if value.outline is not None:
            follower.holds_a_batch(parameter)
        _program.log.add(events.Called(code.start, parameter, value))
    for base in _first_argument(frame).__class__.__mro__:
        if name in vars(base) and (start := start_of(vars(base)[name])) and start != code.start:
            _program.log.add(events.Overrides(code.start, start))
    return follower


def _is_from_library(frame: FrameType) -> bool:
    module = frame.f_back.f_globals.get("__name__", "") if frame.f_back else ""
    return "lightning" in module and _program.code_of(frame.f_back or frame) is None


def _enter_loader(frame: FrameType) -> Callable[..., object] | None:
    """Return the trace function for a method of a loader or of its iterator, if this is one."""
    owner, name = _first_argument(frame), frame.f_code.co_name
    if name == "__next__":
        return _await_batch(frame, _owners[id(owner)]) if id(owner) in _owners else None
    if not is_loader(owner):
        return None
    if name == "__init__":
        return _await_result(frame, lambda _: _record_building(frame, owner))
    if id(owner) not in _owners:
        size = getattr(owner, "batch_size", None)
        _remember(owner, _Loader(_program.values.source_of(owner), size))
    loader = _owners[id(owner)]
    if is_generator(frame):
        return _await_batch(frame, loader)
    _program.visits.clear()
    _wake_callers(frame)
    return _await_result(frame, lambda iterator: _remember(iterator, loader))


def _remember(owner: object, loader: _Loader) -> None:
    weakref.finalize(owner, _owners.pop, id(owner), None)
    _owners[id(owner)] = loader


def _await_result(frame: FrameType, use: Callable[[object], object]) -> Callable[..., object]:
    def on_event(frame: FrameType, event: str, result: object) -> object:
        if event == "return":
            _thread.in_loader, frame.f_trace = False, None
            try:
                if result is not None or _gives_none(frame):
                    use(result)
            except Exception as error:
                _program.report(error)
        return None

    _thread.in_loader, frame.f_trace_lines = True, False
    return on_event


def _gives_none(frame: FrameType) -> bool:
    """The result is also None after an error, and at a generator's end."""
    step = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return not is_generator(frame) and step.startswith("RETURN")


def _await_batch(frame: FrameType, loader: _Loader) -> Callable[..., object]:
    # A framework that reads ahead must get to pass on a batch first.
    spare = 0 if _program.has_seen_a_batch else _READ_AHEAD
    if _most_batches is not None and loader.given >= _most_batches + spare:
        _ask_for_the_end()
    return _await_result(frame, lambda batch: _record_batch(frame, loader, batch))


def _record_building(frame: FrameType, loader: Any) -> None:  # Any: of any subclass
    _program.visits.clear()
    callers = _wake_callers(frame)
    file = callers[0][1].code.start.file if callers else None
    end = end_of_call(callers[0][0] if callers else frame)
    source, members = _program.values.source_of(loader), frozenset(dir(loader))
    collate = start_of(getattr(loader, "collate_fn", None))
    names = list(map(full_name, loader.__class__.__mro__))
    is_ours = any(name.startswith("typedmp.") for name in names)
    _program.log.add(events.Built(source, names[0], is_ours, members, file, end, collate))


def _record_batch(frame: FrameType, loader: _Loader, batch: object) -> None:
    loader.given += 1
    is_early = loader.given <= FIRST_BATCHES
    outline = _program.values.add_batch(batch, is_early=is_early)
    _program.log.add(events.Gave(loader.source, outline, loader.batch_size))
    if is_early:
        _program.visits.clear()
    # A loader of many epochs may come to a new loop at any time.
    for caller, follower in _wake_callers(frame, only_new=not is_early):
        follower.was_given_a_batch = follower.is_looking
        line = Line(follower.code.start.file, caller.f_lineno)
        _program.log.add(events.Pulled(line, loader.source))
        if not (is_generator(caller) or caller.f_code.co_name == "__next__"):
            break


def _wake_callers(frame: FrameType, *, only_new: bool = False) -> list[tuple[FrameType, Follower]]:
    """Follow the user's functions that led to `frame`, and return them, innermost first."""
    found: list[tuple[FrameType, Follower]] = []
    caller = frame.f_back
    while caller is not None:
        if (code := _program.code_of(caller)) is not None:
            follower = caller.f_trace
            if not isinstance(follower, Follower):
                follower = Follower(_program, code)
                follower.join(caller)
            elif not only_new:
                follower.wake(caller)
            found.append((caller, follower))
        caller = caller.f_back
    return found


def _ask_for_the_end() -> NoReturn:
    """Wait to be killed. An exception could be caught, or make the program save a checkpoint."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    Path(_folder, events.END_MARK).touch()
    time.sleep(_SECONDS_TO_BE_ENDED)
    os._exit(0)
