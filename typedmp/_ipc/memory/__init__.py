"""Shared memory that has no name, so that no process has to clean it up."""
