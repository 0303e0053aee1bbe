"""Keeps our loaders in step with Lightning's loops. `_typedmp_lightning` calls this."""
