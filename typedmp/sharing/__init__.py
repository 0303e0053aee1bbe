"""Tensors across processes."""
