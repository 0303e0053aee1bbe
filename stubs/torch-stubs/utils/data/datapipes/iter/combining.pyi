from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, overload

from torch.utils.data.datapipes.datapipe import IterDataPipe, _Copy
from typing_extensions import TypeVar

__all__ = [
    "ConcaterIterDataPipe",
    "DemultiplexerIterDataPipe",
    "ForkerIterDataPipe",
    "MultiplexerIterDataPipe",
    "ZipperIterDataPipe",
]

_T = TypeVar("_T")
_U = TypeVar("_U")
_V = TypeVar("_V")
_T_co = TypeVar("_T_co", covariant=True, default=Any)

class ConcaterIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.concat`."""

    datapipes: tuple[IterDataPipe[_T_co], ...]
    def __init__(self, *datapipes: IterDataPipe[_T_co]) -> None: ...
    def __len__(self) -> int: ...

class MultiplexerIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.mux`."""

    datapipes: tuple[Iterable[_T_co], ...]
    buffer: list[Any]
    def __init__(self, *datapipes: Iterable[_T_co]) -> None: ...
    def __len__(self) -> int: ...
    def __setstate__(self, state: Any) -> None: ...
    def __del__(self) -> None: ...

class ZipperIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.zip`. Its type argument is the whole tuple."""

    datapipes: tuple[IterDataPipe[Any], ...]
    @overload
    def __init__(
        self: ZipperIterDataPipe[tuple[_T, _U]], a: IterDataPipe[_T], b: IterDataPipe[_U], /
    ) -> None: ...
    @overload
    def __init__(
        self: ZipperIterDataPipe[tuple[_T, _U, _V]],
        a: IterDataPipe[_T],
        b: IterDataPipe[_U],
        c: IterDataPipe[_V],
        /,
    ) -> None: ...
    @overload
    def __init__(self, *datapipes: IterDataPipe[Any]) -> None: ...
    def __len__(self) -> int: ...

# Calling either of these two classes gives a list of pipes, never an instance.

class ForkerIterDataPipe(IterDataPipe[Any]):
    """The class behind `IterDataPipe.fork`."""

    @overload
    def __new__(  # type: ignore[misc]  # Not an instance.
        cls,
        datapipe: IterDataPipe[_T],
        num_instances: Literal[1],
        buffer_size: int = 1000,
        copy: _Copy = None,
    ) -> IterDataPipe[_T]: ...
    @overload
    def __new__(  # type: ignore[misc]  # Not an instance.
        cls,
        datapipe: IterDataPipe[_T],
        num_instances: int,
        buffer_size: int = 1000,
        copy: _Copy = None,
    ) -> list[IterDataPipe[_T]]: ...

class DemultiplexerIterDataPipe(IterDataPipe[Any]):
    """The class behind `IterDataPipe.demux`."""

    def __new__(  # type: ignore[misc]  # Not an instance.
        cls,
        datapipe: IterDataPipe[_T],
        num_instances: int,
        classifier_fn: Callable[[_T], int | None],
        drop_none: bool = False,
        buffer_size: int = 1000,
    ) -> list[IterDataPipe[_T]]: ...

class _ContainerTemplate(ABC):
    @abstractmethod
    def get_next_element_by_instance(self, instance_id: int) -> Iterator[Any]: ...
    @abstractmethod
    def get_length_by_instance(self, instance_id: int) -> int: ...
    @abstractmethod
    def is_every_instance_exhausted(self) -> bool: ...
    @abstractmethod
    def reset(self) -> None: ...

class _ForkerIterDataPipe(IterDataPipe[Any], _ContainerTemplate):
    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        num_instances: int,
        buffer_size: int = 1000,
        copy: _Copy = None,
    ) -> None: ...
    def get_next_element_by_instance(self, instance_id: int) -> Iterator[Any]: ...
    def get_length_by_instance(self, instance_id: int) -> int: ...
    def is_every_instance_exhausted(self) -> bool: ...
    def __len__(self) -> int: ...
    def __setstate__(self, state: Any) -> None: ...
    def __del__(self) -> None: ...

class _DemultiplexerIterDataPipe(IterDataPipe[Any], _ContainerTemplate):
    def __init__(
        self,
        datapipe: IterDataPipe[_T],
        num_instances: int,
        classifier_fn: Callable[[_T], int | None],
        drop_none: bool,
        buffer_size: int,
    ) -> None: ...
    def get_next_element_by_instance(self, instance_id: int) -> Iterator[Any]: ...
    def get_length_by_instance(self, instance_id: int) -> int: ...
    def is_every_instance_exhausted(self) -> bool: ...
    def __setstate__(self, state: Any) -> None: ...
    def __del__(self) -> None: ...

class _ChildDataPipe(IterDataPipe[Any]):
    main_datapipe: IterDataPipe[Any]
    instance_id: int
    def __init__(self, main_datapipe: IterDataPipe[Any], instance_id: int) -> None: ...
    def __len__(self) -> int: ...

def _no_op(x: _T) -> _T: ...
