"""Our loader beside torch's, StatefulDataLoader, Grain and SPDL."""
