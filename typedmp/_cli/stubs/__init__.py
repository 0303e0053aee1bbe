"""`typedmp stubs`: turns our stubs for torch's own modules on and off."""

from typedmp._cli.stubs.command import add_parser

__all__ = ["add_parser"]
