"""Worker processes: the executor, its handle on each worker, the worker's loop, and their wire."""
