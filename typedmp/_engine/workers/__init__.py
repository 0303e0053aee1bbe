"""The places where batches are loaded: the training process, threads and processes."""
