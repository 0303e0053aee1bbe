"""Saving a position and going on from it. docs/checkpoints.md describes the format."""
