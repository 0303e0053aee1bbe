"""An exception on its way to another process, with its type, fields and traceback."""

import contextlib
import io
import pickle
import traceback
import types
from dataclasses import dataclass
from typing import Any, Self

from typedmp.sharing._classes import RelativePickler, dumps


class RemoteTraceback(Exception):
    """The cause of an exception from another process: the traceback that it had there."""


@dataclass(frozen=True)
class Failure:
    """A picklable record of any exception."""

    pickled: bytes
    summary: str
    trace: str

    @classmethod
    def capture(cls, error: BaseException, where: str) -> Self:
        """Record `error`. `where` ends the phrase "raised in"."""
        file = io.BytesIO()
        try:
            _ErrorPickler(file).dump(error)
            pickled = file.getvalue()
        except Exception:
            pickled = b""
        summary = "".join(traceback.format_exception_only(error)).strip()
        trace = "".join(traceback.format_exception(error)).rstrip()
        return cls(pickled, summary, f"raised in {where}\n{trace}")

    def rebuild(self) -> BaseException:
        """The exception as it was or, if that cannot be had, a RuntimeError that describes it."""
        error: object = None
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled)
        if not isinstance(error, BaseException):
            error = RuntimeError(
                f"{self.summary}\n(This exception could not be pickled, so it lost its type.)"
            )
        error.__cause__ = RemoteTraceback(self.trace)
        return error


class _ErrorPickler(RelativePickler):
    """Rebuilds exceptions without calling their constructors, which rarely take their `args`."""

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: object, /) -> Any:
        if not isinstance(obj, BaseException):
            return super().reducer_override(obj)
        kind = type(obj)
        base = next(base for base in kind.__mro__ if _is_builtin_error(base))
        notes = {"__notes__": getattr(obj, "__notes__", [])}
        if kind.__reduce__ is not base.__reduce__:
            with contextlib.suppress(Exception):
                pickle.loads(own := dumps(obj))
                return _with_fields, (own, notes)
        arguments = tuple(map(_sendable, base.__reduce__(obj)[1]))
        fields = {name: _sendable(value) for name, value in _fields(obj).items()}
        return _construct, (kind, base, arguments, fields)


def _is_builtin_error(kind: type) -> bool:
    return kind.__module__ == "builtins" and issubclass(kind, BaseException)


def _fields(error: BaseException) -> dict[str, object]:
    fields: dict[str, object] = {}
    for kind in type(error).__mro__:
        for name, member in vars(kind).items():
            # AttributeError.obj may be the whole dataset, and a group's members are in its args.
            if isinstance(member, types.MemberDescriptorType) and name not in ("obj", "exceptions"):
                value = getattr(error, name, None)
                if value is not None or not _is_builtin_error(kind):
                    fields[name] = value
    return fields | vars(error)


def _sendable(value: object) -> object:
    """The value, or its repr if it would not survive the journey."""
    try:
        file = io.BytesIO()
        _ErrorPickler(file).dump(value)
        pickle.loads(file.getvalue())
    except Exception:
        return repr(value)
    return value


def _construct(
    kind: type[BaseException],
    base: type[BaseException],
    arguments: tuple[object, ...],
    fields: dict[str, object],
) -> BaseException:
    error = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    return _set(error, fields)


def _with_fields(pickled: bytes, fields: dict[str, object]) -> BaseException:
    return _set(pickle.loads(pickled), fields)


def _set(error: BaseException, fields: dict[str, object]) -> BaseException:
    for name, value in fields.items():
        with contextlib.suppress(AttributeError):  # read-only, and then set by the arguments
            object.__setattr__(error, name, value)
    return error
