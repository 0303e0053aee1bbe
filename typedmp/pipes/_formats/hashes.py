"""Checking files against their known hashes."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typedmp._urls import without_secrets

from .errors import MIB, FormatError
from .streams import is_recipe, is_text, open_bytes


class HashError(FormatError, RuntimeError):
    """A file's hash is wrong or not listed. Programs written for torchdata catch RuntimeError."""


@dataclass(frozen=True)
class CheckHash:
    """`check_hash`: give `(path, data or stream)` back once its hash is the one listed."""

    hashes: Mapping[str, str]
    hash_type: str
    rewind: bool

    def __post_init__(self) -> None:
        known = sorted(name for name in hashlib.algorithms_guaranteed if "shake" not in name)
        if self.hash_type not in known:
            raise ValueError(f"hash_type must be one of {known}, not {self.hash_type!r}")
        hashes = {os.fspath(path): value.strip().lower() for path, value in self.hashes.items()}
        object.__setattr__(self, "hashes", hashes)

    def __call__(self, item: tuple[str, Any]) -> tuple[str, Any]:  # Any: data or a stream
        path, content = item
        if (expected := self.hashes.get(path := os.fspath(path))) is None:
            raise HashError(path, "hash_dict has no hash under this path")
        digest = hashlib.new(self.hash_type, usedforsecurity=False)
        if not hasattr(content, "read"):
            digest.update(content.encode() if isinstance(content, str) else content)
        elif is_recipe(content):
            with open_bytes(path, content) as handle:
                while data := handle.read(MIB):
                    digest.update(data)
        else:
            if is_text(path, content):
                raise TypeError(f"{without_secrets(path)} must be opened in binary mode")
            if self.rewind and not getattr(content, "seekable", bool)():
                raise TypeError(f"{without_secrets(path)} cannot seek: call read_from_stream first")
            start = content.tell() if self.rewind else 0
            while data := content.read(MIB):
                digest.update(data)
            if self.rewind:
                content.seek(start)
        if (found := digest.hexdigest()) != expected:
            cause = f"its {self.hash_type} is {found}, not {expected}: it is damaged or has changed"
            raise HashError(path, cause)
        return item
