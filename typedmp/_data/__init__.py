"""Collation, and torch's datasets and samplers with complete types."""
