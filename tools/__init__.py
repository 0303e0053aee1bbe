"""Scripts for developing typedmp. They are not installed with it."""
