"""Brings a worker's log records to the training process's handlers, once each.

Handlers that a worker has inherited or imported are copies of the training process's, so they stay
silent. Handlers that it adds later run in the worker, and their destinations are not written twice.
"""

import contextlib
import logging
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple

from typedmp._ipc.sockets.channel import Channel, Message


class Levels(NamedTuple):
    """Which records the training process wants. A child that is not forked cannot know."""

    by_logger: dict[str, int]
    disabled: int

    @classmethod
    def of_this_process(cls) -> "Levels":
        levels = {each.name: each.level for each in _loggers() if each.level or each.parent is None}
        return cls(levels, logging.root.manager.disable)

    def apply(self) -> None:
        for name, level in self.by_logger.items():
            logging.getLogger(name).level = level
        logging.disable(self.disabled)  # this also clears what each logger has cached


class _Forwarded(NamedTuple):
    """A record's fields, and what the worker has done with it already."""

    fields: dict[str, bytes]
    filtered: bool
    written_to: list[str | None]


class LogForwarder:
    """In a worker, sends every record that is logged from now on through a channel."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._own: set[logging.Handler] = set()
        handle_here, add_handler = logging.Logger.callHandlers, logging.Logger.addHandler
        create_lock = logging.Handler.createLock

        def call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
            if not self._forward(logger, record):
                handle_here(logger, record)

        def on_added(logger: logging.Logger, hdlr: logging.Handler) -> None:
            self._own.add(hdlr)
            add_handler(logger, hdlr)

        def on_created(handler: logging.Handler) -> None:
            self._own.add(handler)
            create_lock(handler)

        # A handler on the root would miss the loggers that do not propagate. And new handlers are
        # noted as they come, because listing the old ones would copy their pages after a fork.
        for kind, name, replacement in (
            (logging.Logger, "callHandlers", call_handlers),
            (logging.Logger, "addHandler", on_added),
            (logging.Handler, "createLock", on_created),
        ):
            setattr(kind, name, replacement)

    def silence_present_handlers(self) -> None:
        """Treat all handlers that exist now as copies of the training process's."""
        self._own.clear()

    def _forward(self, logger: logging.Logger, record: logging.LogRecord) -> bool:
        """False if the record has to be handled as though there were no training process."""
        own = [each for each in _handlers(logger, record) if each in self._own]
        # Whoever gives a worker a QueueHandler is already sending its records somewhere.
        if os.getpid() != self._pid or any(hasattr(each, "enqueue") for each in own):
            return False
        try:
            forwarded = _Forwarded(_fields(record), bool(logger.filters), [*map(_destination, own)])
            with self._lock:
                self._channel.send(pickle.dumps(forwarded))
        except Exception:  # a bad format string, which logging reports, or a closed channel
            return False
        for handler in own:
            handler.handle(record)
        return True


def handle_forwarded(message: Message) -> None:
    """In the training process, give a worker's record to the handlers."""
    forwarded: _Forwarded = pickle.loads(message)
    record = logging.makeLogRecord({})
    for name, pickled in forwarded.fields.items():
        with contextlib.suppress(Exception):  # an `extra` whose class only the worker has
            setattr(record, name, pickle.loads(pickled))
    logger = logging.getLogger(record.name)
    if logger.disabled or not (forwarded.filtered or logger.filter(record)):
        return
    if not forwarded.written_to:
        logger.callHandlers(record)
        return
    for handler in _handlers(logger, record):
        if (
            destination := _destination(handler)
        ) is None or destination not in forwarded.written_to:
            handler.handle(record)


def _fields(record: logging.LogRecord) -> dict[str, bytes]:
    fields = vars(record) | {"msg": record.getMessage(), "args": None, "exc_info": None}
    if record.exc_info and not record.exc_text:
        fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
    return {name: _pickled(value) for name, value in fields.items()}


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception:
        return pickle.dumps(repr(value))


def _loggers() -> list[logging.Logger]:
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(each for each in named if isinstance(each, logging.Logger))]


def _handlers(
    logger: logging.Logger | None, record: logging.LogRecord
) -> Iterator[logging.Handler]:
    while logger is not None:
        for handler in logger.handlers:
            if record.levelno >= handler.level and not isinstance(handler, logging.NullHandler):
                yield handler
        logger = logger.parent if logger.propagate else None


def _destination(handler: logging.Handler) -> str | None:
    """Where a handler writes, if that is a place that two processes can both name."""
    if isinstance(handler, logging.FileHandler):
        return handler.baseFilename
    consoles = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    stream = getattr(handler, "stream", None)
    return "the console" if stream is not None and stream in consoles else None
