"""Check other people's code with and without our types: `make primer`."""
