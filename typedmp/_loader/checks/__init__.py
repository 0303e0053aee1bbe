"""One file for each check on a run that is likely to go wrong."""
