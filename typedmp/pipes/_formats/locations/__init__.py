"""Paths and fsspec URLs: expanding patterns, listing folders, opening files and caching them."""

from .listing import ListFiles
from .opening import OpenFile
from .patterns import expand_ranges, is_path, is_pattern, is_url

__all__ = ["ListFiles", "OpenFile", "expand_ranges", "is_path", "is_pattern", "is_url"]
