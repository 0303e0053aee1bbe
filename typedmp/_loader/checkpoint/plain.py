"""Other people's state as plain data and back, so that any checkpoint reader opens it."""

import base64
import datetime
import decimal
import fractions
import pathlib
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from typedmp._engine import Plain

_TAG = "__type__"
_FACTORIES: dict[str, type] = {kind.__name__: kind for kind in (int, float, str, list, dict, set)}

_FROM_TEXT: dict[type, Callable[[str], object]] = {
    complex: complex,
    decimal.Decimal: decimal.Decimal,
    fractions.Fraction: fractions.Fraction,
    uuid.UUID: uuid.UUID,
    datetime.datetime: datetime.datetime.fromisoformat,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    pathlib.PurePosixPath: pathlib.PurePosixPath,
    pathlib.PureWindowsPath: pathlib.PureWindowsPath,
    torch.device: torch.device,
    torch.dtype: lambda text: getattr(torch, text.removeprefix("torch.")),
}
"""The types that `str` describes in full."""


def to_plain(value: Any) -> Plain:  # Any: its structure is discovered as it is walked
    """Raises TypeError for what has no plain form."""
    kind: type = value.__class__
    if value is None or kind in (bool, int, float, str):
        plain: Plain = value
        return plain
    if kind is list:
        return [to_plain(item) for item in value]
    if kind is dict and _TAG not in value and all(type(key) is str for key in value):
        return {key: to_plain(item) for key, item in value.items()}
    name, content = _take_apart(kind, value)
    return {_TAG: name, "value": to_plain(content)}


def _take_apart(kind: type, value: Any) -> tuple[str, object]:
    if kind in (tuple, set, frozenset, torch.Size):
        return kind.__name__, list(value)
    if kind in _FROM_TEXT:
        return kind.__name__, str(value)
    if kind is type(pathlib.Path()):
        return "Path", value.as_posix()
    if kind is datetime.timedelta:
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if kind is deque:
        return "deque", [list(value), value.maxlen]
    if issubclass(kind, Mapping):
        items = [[key, item] for key, item in value.items()]
        if kind is defaultdict and value.default_factory in _FACTORIES.values():
            return "defaultdict", [value.default_factory.__name__, items]
        return kind.__name__ if kind in (OrderedDict, Counter) else "dict", items
    if kind in (bytes, bytearray):
        return kind.__name__, base64.b64encode(value).decode()
    if kind in (range, slice):
        return kind.__name__, [value.start, value.stop, value.step]
    if kind is torch.Tensor and value.dtype is torch.bfloat16:  # which NumPy lacks
        return "bfloat16", value.float()
    if kind is torch.Tensor:
        return "tensor", value.detach().cpu().numpy()
    if (kind is np.ndarray or issubclass(kind, np.generic)) and value.dtype.kind not in "OV":
        name = "array" if kind is np.ndarray else "scalar"
        return name, [value.dtype.str, list(value.shape), value.tobytes()]
    raise TypeError(f"a {kind.__name__} is not plain data")


def _array(parts: list[Any]) -> NDArray[np.generic]:
    dtype, shape, data = parts
    sizes: tuple[int, ...] = tuple(shape)  # with Any, pyright cannot choose a `reshape`
    return np.frombuffer(data, dtype).reshape(sizes).copy()


_BUILDERS: dict[str, Callable[[Any], object]] = {
    **{kind.__name__: build for kind, build in _FROM_TEXT.items()},
    "Path": pathlib.Path,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "Size": torch.Size,
    "bytearray": lambda text: bytearray(base64.b64decode(text)),
    "slice": lambda parts: slice(*parts),
    "bfloat16": lambda tensor: tensor.bfloat16(),
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": lambda parts: deque[object](*parts),
    "dict": dict,
    "OrderedDict": OrderedDict,
    "Counter": lambda items: Counter(dict(items)),
    "defaultdict": lambda parts: defaultdict[object, object](_FACTORIES[parts[0]], parts[1]),
    "bytes": base64.b64decode,
    "range": lambda parts: range(*parts),
    "tensor": torch.as_tensor,
    "array": _array,
    "scalar": lambda parts: _array(parts)[()],
}


def from_plain(value: Plain) -> Any:  # Any: whatever `to_plain` was given
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG in value:
        return _BUILDERS[str(value[_TAG])](from_plain(value["value"]))
    return {key: from_plain(item) for key, item in value.items()}
