"""A batch by its address, an epoch and a step: `samples_at` and `batch_at`."""
