"""The only code that touches torch's private names."""
