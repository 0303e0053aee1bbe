"""Paths and fsspec URLs: expanding patterns, listing folders, opening files and caching them."""

from .listing import AuxiliaryPath, ListFiles
from .opening import OpenFile
from .patterns import expand_ranges, is_path, is_pattern, is_url
from .ranges import remote_file_of, with_ranges_at_hand

__all__ = [
    "AuxiliaryPath",
    "ListFiles",
    "OpenFile",
    "expand_ranges",
    "is_path",
    "is_pattern",
    "is_url",
    "remote_file_of",
    "with_ranges_at_hand",
]
