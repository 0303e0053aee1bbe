"""Workers on a real Ray cluster of several nodes, all on this machine."""
