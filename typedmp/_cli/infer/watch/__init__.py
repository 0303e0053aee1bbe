"""Runs the user's program, and records where its loaders and batches go."""
