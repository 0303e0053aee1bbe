"""An exception on its way to another process, with its type, fields and traceback."""

import contextlib
import io
import pickle
import reprlib
import traceback
import types
import urllib.response
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from typedmp._ipc.pickling.classes import RelativePickler, dumps
from typedmp._ipc.pickling.tensors import Reduced
from typedmp._ipc.processes.open_files import name_unreadable_files


class RemoteTraceback(Exception):
    """The cause of an exception from another process: the traceback that it had there."""


@dataclass(frozen=True)
class CarriedError:
    """A picklable record of any exception."""

    pickled: bytes
    summary: str
    trace: str

    @classmethod
    def capture(cls, error: BaseException, where: str) -> Self:
        """Record `error`. `where` ends the phrase "raised in"."""
        name_unreadable_files(error)
        summary = "".join(traceback.format_exception_only(error)).strip()
        trace = "".join(traceback.format_exception(error)).rstrip()
        return cls(_pickle_apart(error, ()).pickled, summary, f"raised in {where}\n{trace}")

    def rebuild(self) -> BaseException:
        """The exception as it was or, if that cannot be had, a RuntimeError that describes it."""
        error: object = None
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled)
        if not isinstance(error, BaseException):
            error = RuntimeError(
                f"{self.summary}\n(This exception could not be pickled, so it lost its type.)"
            )
        object.__setattr__(error, "__cause__", RemoteTraceback(self.trace))  # it may be frozen
        return error


class _PickledApart(NamedTuple):
    """A value pickled apart, so that one that cannot be pickled or loaded spoils no other."""

    pickled: bytes
    text: str

    def open(self) -> tuple[object, bool]:
        """The value and True, or else its repr and False."""
        try:
            return pickle.loads(self.pickled), True
        except Exception:
            return self.text, False


def _pickle_apart(value: object, within: tuple[object, ...]) -> _PickledApart:
    file = io.BytesIO()
    try:
        _ErrorPickler(file, within).dump(value)
        pickled = file.getvalue()
    except Exception:
        pickled = b""
    shown = reprlib.Repr()
    shown.maxother = 200
    return _PickledApart(pickled, shown.repr(value))


class _ErrorPickler(RelativePickler):
    """Rebuilds exceptions without calling their constructors, which rarely take their `args`."""

    def __init__(self, file: io.BytesIO, within: tuple[object, ...]) -> None:
        super().__init__(file)
        self._within = within

    def reducer_override(self, obj: object, /) -> Reduced:
        if not isinstance(obj, BaseException):
            return super().reducer_override(obj)
        if any(obj is outer for outer in self._within):
            raise pickle.PicklingError("this exception is among its own fields")
        within = (*self._within, obj)
        builtin_arguments = [_pickle_apart(value, within) for value in _builtin_arguments(obj)]
        arguments = [_pickle_apart(value, within) for value in obj.args]
        fields = {name: _pickle_apart(value, within) for name, value in _fields(obj).items()}
        return _construct, (type(obj), _own_pickle(obj), builtin_arguments, arguments, fields)


# Any: its methods are called on instances of a subclass, with arguments that depend on it.
def _builtin_base(kind: type) -> Any:
    while kind.__module__ != "builtins" and kind.__base__ is not None:
        kind = kind.__base__
    return kind


def _builtin_arguments(error: Any) -> tuple[object, ...]:  # Any: as above
    """What the built-in exception underneath was made with, if it keeps more than `args`."""
    base = _builtin_base(error.__class__)
    if issubclass(base, BaseExceptionGroup):
        return error.message, error.exceptions
    if not issubclass(base, OSError):
        return ()
    reduced: Any = OSError.__reduce__(error)
    arguments: tuple[object, ...] = reduced[1]
    return arguments


def _own_pickle(error: BaseException) -> _PickledApart:
    """For a class that pickles itself, which one written in C has to."""
    kind: Any = type(error)
    if kind.__reduce__ is not _builtin_base(kind).__reduce__:
        with contextlib.suppress(Exception):
            return _PickledApart(dumps(error), "")
    return _PickledApart(b"", "")


def _fields(error: BaseException) -> dict[str, object]:
    fields: dict[str, object] = {}
    for kind in type(error).__mro__:
        builtin = kind.__module__ == "builtins"
        for name, member in vars(kind).items():
            # AttributeError.obj may be the whole dataset, and a group is made with its members.
            left_out = builtin and name in ("obj", "exceptions")
            if isinstance(member, types.MemberDescriptorType) and not left_out:
                with contextlib.suppress(AttributeError):  # an empty slot
                    value = member.__get__(error)
                    if value is not None or not builtin:
                        fields[name] = value
    return fields | vars(error)


def _construct(
    kind: type[BaseException],
    own: _PickledApart,
    builtin_arguments: list[_PickledApart],
    arguments: list[_PickledApart],
    fields: dict[str, _PickledApart],
) -> BaseException:
    args = tuple(each.open()[0] for each in arguments)
    error = own.open()[0]
    if not isinstance(error, BaseException) or type(error) is not kind:
        error = _without_constructor(
            kind, tuple(each.open()[0] for each in builtin_arguments) or args
        )
    object.__setattr__(error, "args", args)
    for name, field in fields.items():
        value, whole = field.open()
        if whole or not _has_value(error, name):
            with contextlib.suppress(AttributeError, TypeError):  # read-only, and set already
                object.__setattr__(error, name, value)
    if isinstance(error, urllib.response.addbase) and isinstance(vars(error).get("fp"), str):
        # An HTTPError is also a file on its connection, which stays behind.
        urllib.response.addbase.__init__(error, io.BytesIO())
    return error


def _has_value(error: BaseException, name: str) -> bool:
    # Not getattr: a class's `__getattr__` may need the fields that are still to be set.
    try:
        return object.__getattribute__(error, name) is not None
    except Exception:
        return False


def _without_constructor(kind: type[BaseException], args: tuple[object, ...]) -> BaseException:
    base = _builtin_base(kind)
    error: BaseException = base.__new__(kind, *args)
    with contextlib.suppress(TypeError):  # the subclass never called it, or not with these
        base.__init__(error, *args)
    return error
