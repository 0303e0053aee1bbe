"""The lists and arrays of a dataset or a sampler, whose order says what a position stands for."""
