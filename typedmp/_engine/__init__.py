"""Runs a loader's plan inline, on threads or in processes."""
