"""Runs the portable part of the suite as Windows and macOS would, on a Linux machine."""
