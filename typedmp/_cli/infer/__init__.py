"""`typedmp infer`: writes the batch class for a dataset that has no annotations."""

from typedmp._cli.infer.command import add_parser

__all__ = ["add_parser"]
