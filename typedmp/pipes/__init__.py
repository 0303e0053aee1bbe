"""Typed DataPipes and DataLoader2."""
