"""One source for each kind of dataset: its tasks, and its part of a checkpoint."""
