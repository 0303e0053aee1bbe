"""`default_collate` and `default_convert`, and the errors for samples that cannot be batched."""
