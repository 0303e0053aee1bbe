"""One file for each warning about a run that is likely to go wrong."""
