"""The options of the steps that take URLs, and the store that a URL leads to."""

import importlib
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..errors import check_count, import_extra
from .retrying import retrying
from .stores import FsspecLocation, Location

T = TypeVar("T")

# Any, throughout this file: fsspec has no types.


def _copied(option: Any) -> Any:
    """fsspec and botocore write into the dictionaries that they are given."""
    return {k: _copied(v) for k, v in option.items()} if option.__class__ is dict else option


def _http(url: str, options: Mapping[str, object]) -> Location:
    import_extra("aiohttp", "reading over HTTP")
    from .http import HttpLocation

    return HttpLocation(url, options)


@dataclass(frozen=True, kw_only=True)
class Storage:
    """The options that every step which takes URLs has."""

    storage_options: Mapping[str, object] | None = field(default=None, repr=False)
    retries: int = 5

    def __post_init__(self) -> None:
        check_count("retries", self.retries, 0)
        if not hasattr(self.storage_options or {}, "keys"):
            raise TypeError("storage_options must be a dictionary of fsspec's options")

    def locate(self, url: str, *, to_read: bool) -> Location:
        """The way to `url`, for reading the file or else for listing."""
        fsspec: Any = importlib.import_module("fsspec")
        options = _copied(dict(self.storage_options or {}))
        scheme = url.partition("://")[0]
        if scheme in ("http", "https"):
            # fsspec takes options from its configuration, and from under the scheme's name.
            configured = fsspec.config.conf.get("http", {}) | fsspec.config.conf.get("https", {})
            stated = {key: value for key, value in options.items() if key != scheme}
            return _http(url, configured | options.get(scheme, {}) | stated)
        system, path = fsspec.core.url_to_fs(url, **options)
        if scheme == "hf" and to_read:
            # The Hub's file objects check no ETag, and to learn a size they list the whole folder.
            hub = importlib.import_module("huggingface_hub.utils")
            return _http(system.url(path), {"headers": hub.build_hf_headers(token=system.token)})
        return FsspecLocation(url, system, path)

    def ask(self, url: str, question: Callable[[Location], T], *, to_read: bool = False) -> T:
        """Put a question to the store, again and again while the network fails."""

        def attempt() -> T:
            with closing(self.locate(url, to_read=to_read)) as location:
                return question(location)

        return retrying(url, self.retries, attempt)
