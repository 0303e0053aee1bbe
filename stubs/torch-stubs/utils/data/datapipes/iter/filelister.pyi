from collections.abc import Iterable

from torch.utils.data.datapipes.datapipe import IterDataPipe

__all__ = ["FileListerIterDataPipe"]

class FileListerIterDataPipe(IterDataPipe[str]):
    """The paths of the files in one or more folders."""

    datapipe: IterDataPipe[str]
    masks: str | list[str]
    recursive: bool
    abspath: bool
    non_deterministic: bool
    length: int
    def __init__(
        self,
        root: str | Iterable[str] = ".",
        masks: str | list[str] = "",
        *,
        recursive: bool = False,
        abspath: bool = False,
        non_deterministic: bool = False,
        length: int = -1,
    ) -> None: ...
    def __len__(self) -> int: ...
