# mypy fixes a variable's type where it is first assigned, so it refuses `pipe = pipe.shuffle()`
# after `pipe = IterableWrapper(data)`. For mypy, a source's constructor gives a plain pipe.
# Each `__new__` repeats the real `__init__`, and tests/typing/test_source_types.py compares them.

# mypy: disable-error-code="misc"
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import BinaryIO, TextIO, TypeVar, Unpack, overload

from typedmp.pipes import _file_sources, _sources
from typedmp.pipes._formats import BinaryMode, ListOptions, OpenOptions, StrPath, TextMode
from typedmp.pipes._map_pipe import MapDataPipe
from typedmp.pipes._pipe import IterDataPipe
from typedmp.pipes._sources import Indexable

_T_co = TypeVar("_T_co", covariant=True)

class IterableWrapper(_sources.IterableWrapper[_T_co]):
    def __new__(cls, iterable: Iterable[_T_co], deepcopy: bool = True) -> IterDataPipe[_T_co]: ...

class SequenceWrapper(_sources.SequenceWrapper[_T_co]):
    def __new__(cls, sequence: Indexable[_T_co], deepcopy: bool = True) -> MapDataPipe[_T_co]: ...

class SampleMultiplexer(_sources.SampleMultiplexer[_T_co]):
    def __new__(
        cls,
        pipes_to_weights_dict: Mapping[IterDataPipe[_T_co], float | Callable[[int], float]],
        seed: int | None = None,
        *,
        size: Callable[[_T_co], float] | None = None,
    ) -> IterDataPipe[_T_co]: ...

class FileLister(_file_sources.FileLister):
    def __new__(
        cls,
        root: StrPath | Iterable[StrPath] = ".",
        masks: str | Sequence[str] = "",
        *,
        length: int = -1,
        **options: Unpack[ListOptions],
    ) -> IterDataPipe[str]: ...

class FileOpener(_file_sources.FileOpener[_T_co]):
    @overload
    def __new__(
        cls,
        datapipe: Iterable[StrPath],
        mode: TextMode = "r",
        encoding: str | None = None,
        length: int = -1,
        **options: Unpack[OpenOptions],
    ) -> IterDataPipe[tuple[str, TextIO]]: ...
    @overload
    def __new__(
        cls,
        datapipe: Iterable[StrPath],
        mode: BinaryMode,
        encoding: None = None,
        length: int = -1,
        **options: Unpack[OpenOptions],
    ) -> IterDataPipe[tuple[str, BinaryIO]]: ...
