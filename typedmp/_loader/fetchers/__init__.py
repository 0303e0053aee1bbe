"""What loads a shard's batches in a worker: one fetcher for each kind of dataset, and wrappers."""
