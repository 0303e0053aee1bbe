"""A typed, fast replacement for PyTorch's data loader."""
