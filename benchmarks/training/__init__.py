"""How busy each loader keeps an accelerator, on workloads that are shaped like training."""
