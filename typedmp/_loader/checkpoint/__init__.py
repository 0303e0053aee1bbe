"""Saving a position and going on from it. docs/formats.md describes the format."""
