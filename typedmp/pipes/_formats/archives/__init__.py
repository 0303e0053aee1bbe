"""Tar and zip archives, and the samples that WebDataset stores in them."""

from .samples import group_samples, in_whole_samples
from .tar_files import LoadTar
from .zip_files import LoadZip

__all__ = ["LoadTar", "LoadZip", "group_samples", "in_whole_samples"]
