"""`typedmp bench`: tries torch's loader and ours on the user's own dataset."""

from typedmp._cli.bench.command import add_parser

__all__ = ["add_parser"]
