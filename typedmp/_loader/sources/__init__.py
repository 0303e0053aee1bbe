"""One source for each kind of dataset, with the runners that load it in a worker."""
