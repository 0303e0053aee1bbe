"""`collate_as`: batches of a type that the user declares."""
