"""Typed collectives across processes."""
