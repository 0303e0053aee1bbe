"""Pickling tensors, classes, errors and datasets for another process."""
