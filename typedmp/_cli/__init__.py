"""The typedmp command."""
