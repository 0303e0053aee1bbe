"""Code of the user's that keeps something from one call to the next, such as a count."""
