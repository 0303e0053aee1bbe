"""The dataset as workers hold it, and how changes to it reach those that stay."""
