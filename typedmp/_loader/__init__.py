"""DataLoader: checks its arguments and builds a plan."""
