import multiprocessing.queues
from multiprocessing.context import BaseContext
from typing import Any

from typing_extensions import TypeVar

_T = TypeVar("_T", default=Any)

class ConnectionWrapper:
    """A connection that sends tensors through shared memory. Other attributes are `conn`'s."""

    conn: Any  # Its class depends on the platform.
    def __init__(self, conn: Any) -> None: ...
    def send(self, obj: object) -> None: ...
    def recv(self) -> Any: ...
    def __getattr__(self, name: str) -> Any: ...

class Queue(multiprocessing.queues.Queue[_T]):
    """The class needs `ctx`; `torch.multiprocessing.Queue()` makes a standard queue without."""

    _reader: ConnectionWrapper
    _writer: ConnectionWrapper
    def __init__(self, maxsize: int = 0, *, ctx: BaseContext) -> None: ...

class SimpleQueue(multiprocessing.queues.SimpleQueue[_T]):
    def __init__(self, *, ctx: BaseContext) -> None: ...
    def _make_methods(self) -> None: ...
