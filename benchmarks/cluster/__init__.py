"""Workers on Ray, on a cluster whose nodes are all on this machine."""
