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
from typing import NamedTuple, Protocol

from typedmp._ipc.sockets.channel import Message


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


class _Channel(Protocol):
    """A way to the training process."""

    def send(self, message: bytes, /) -> None: ...


class LogForwarder:
    """In a worker, sends every record that is logged from now on through a channel."""

    def __init__(self, channel: _Channel) -> None:
        self._channel = channel
        self._lock = threading.RLock()
        self._pid = os.getpid()
        global _forwarder
        _forwarder = self
        self.silence_present_handlers()
        make_record = logging.getLogRecordFactory()

        # A handler on the root would miss the loggers that do not propagate, and keep
        # `basicConfig` from working. So each logger gets a last filter when it first logs.
        def make_and_watch(name: str | None, *args: object, **kwargs: object) -> logging.LogRecord:
            if name is not None:
                logger = logging.getLogger(name)
                if logger.filters[-1:] != [self]:
                    logger.removeFilter(self)
                    logger.addFilter(self)
            return make_record(name, *args, **kwargs)

        logging.setLogRecordFactory(make_and_watch)

    def silence_present_handlers(self) -> None:
        """Treat all handlers that exist now as copies of the training process's."""
        self._copies = {(each, handler) for each in _loggers() for handler in each.handlers}

    def filter(self, record: logging.LogRecord) -> bool:
        """True if the record has to be handled as though there were no training process."""
        logger = logging.getLogger(record.name)
        own = [pair[1] for pair in _handlers(logger, record) if pair not in self._copies]
        # Whoever gives a worker a QueueHandler is already sending its records somewhere.
        if os.getpid() != self._pid or any(hasattr(each, "enqueue") for each in own):
            return True
        try:
            is_filtered = any(not isinstance(each, LogForwarder) for each in logger.filters)
            forwarded = _Forwarded(_fields(record), is_filtered, [*map(_destination, own)])
            with self._lock:
                self._channel.send(pickle.dumps(forwarded))
        except Exception:  # a bad format string, which logging reports, or a closed channel
            return True
        for handler in own:
            handler.handle(record)
        return False


_forwarder: LogForwarder | None = None


def handle_forwarded(message: Message) -> None:
    """In the training process, give a worker's record to the handlers."""
    forwarded: _Forwarded = pickle.loads(message)
    record = logging.makeLogRecord({})
    for name, pickled in forwarded.fields.items():
        with contextlib.suppress(Exception):  # an `extra` whose class only the worker has
            setattr(record, name, pickle.loads(pickled))
    logger = logging.getLogger(record.name)
    # In a worker that has workers of its own, its forwarder is one of the filters.
    filters = logging.Filterer()
    filters.filters = [f for f in logger.filters if not isinstance(f, LogForwarder)]
    if logger.disabled or not (forwarded.filtered or filters.filter(record)):
        return
    if _forwarder is not None and not _forwarder.filter(record):
        return
    if not forwarded.written_to:
        logger.callHandlers(record)
        return
    for _, handler in _handlers(logger, record):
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
) -> Iterator[tuple[logging.Logger, logging.Handler]]:
    while logger is not None:
        for handler in logger.handlers:
            if record.levelno >= handler.level and not isinstance(handler, logging.NullHandler):
                yield logger, handler
        logger = logger.parent if logger.propagate else None


def _destination(handler: logging.Handler) -> str | None:
    """Where a handler writes, if that is a place that two processes can both name."""
    if isinstance(handler, logging.FileHandler):
        return handler.baseFilename
    consoles = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    stream = getattr(handler, "stream", None)
    return "the console" if stream is not None and stream in consoles else None
