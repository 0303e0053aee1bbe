"""A typed torch.multiprocessing."""
