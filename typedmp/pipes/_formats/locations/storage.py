"""Reaching an fsspec file system, and trying again when the network fails."""

import errno
import importlib
import itertools
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..errors import check_count

T = TypeVar("T")

# Any, throughout this folder: fsspec has no types.

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10.0
_PASSING_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504})
_NETWORK_ERRNOS = frozenset({errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EIO})
# Classes of aiohttp, botocore and http.client, by name so that none has to be imported.
_NETWORK_CLASSES = frozenset(
    {"ClientConnectionError", "ClientPayloadError", "HTTPClientError", "IncompleteRead"}
    | {"ConnectionError", "TimeoutError", "gaierror"}
)

inherited: set[object] = set()
"""Clients that must never be collected.

A forked worker that closed its copy of a connection would also take it out of the event loop of
the training process, whose next request would then wait for ever.
"""


def _is_passing(error: BaseException | None) -> bool:
    """Whether another try could succeed. fsspec may wrap such an error in a FileNotFoundError."""
    if error is None:
        return False
    if isinstance(status := getattr(error, "status", None), int):
        return status in _PASSING_STATUSES
    names = {kind.__name__ for kind in type(error).__mro__}
    if "SSLCertVerificationError" in names:
        return False
    is_network = names & _NETWORK_CLASSES or getattr(error, "errno", None) in _NETWORK_ERRNOS
    return bool(is_network) or _is_passing(error.__cause__)


@dataclass(frozen=True, kw_only=True)
class Storage:
    """The options that every step which takes URLs has."""

    storage_options: Mapping[str, object] | None = field(default=None, repr=False)
    retries: int = 5

    def __post_init__(self) -> None:
        check_count("retries", self.retries, 0)
        if not hasattr(self.storage_options or {}, "keys"):
            raise TypeError("storage_options must be a dictionary of fsspec's options")

    def file_system(self, url: str) -> tuple[Any, str]:
        """The file system of `url`, and its own name for the file."""
        core, asyn = map(importlib.import_module, ("fsspec.core", "fsspec.asyn"))
        # Older versions would wait for ever on an event loop whose thread a fork has left behind.
        if (thread := asyn.iothread[0]) is not None and not thread.is_alive():
            asyn.reset_lock()
        system, path = core.url_to_fs(url, **(self.storage_options or {}))
        if system.async_impl:
            inherited.add((os.getpid(), system))
        return system, path

    def retrying(self, url: str, attempt: Callable[[], T]) -> T:
        """Call `attempt` until the network lets it succeed, with growing pauses."""
        for failures in itertools.count():
            try:
                return attempt()
            except Exception as error:
                if not _is_passing(error):
                    _refuse_status(url, error)
                    raise
                if failures == self.retries:
                    reason = error.__cause__ if isinstance(error, FileNotFoundError) else error
                    raise ConnectionError(
                        f"{url}: {_describe(reason)}; it gave up after retries={self.retries}"
                    ) from error
            # A connection that merely dropped is worth another try at once.
            time.sleep(min(_FIRST_PAUSE * (2**failures - 1), _LONGEST_PAUSE))
        raise AssertionError("unreachable")


def _describe(error: BaseException | None) -> str:
    if isinstance(status := getattr(error, "status", None), int):
        return f"the server answered {status} {getattr(error, 'message', '')}".rstrip()
    return f"the connection failed ({str(error) or type(error).__name__})"


def _refuse_status(url: str, error: Exception) -> None:
    """Raise a built-in error for an HTTP status. aiohttp's own cannot leave a worker."""
    for each in (error, error.__cause__):
        status = getattr(each, "status", None)
        if status in (401, 403):
            advice = "pass credentials in storage_options="
            raise PermissionError(f"{url}: {_describe(each)}; {advice}") from error
        if isinstance(status, int):
            kind = FileNotFoundError if status in (404, 410) else ConnectionError
            raise kind(f"{url}: {_describe(each)}") from error
