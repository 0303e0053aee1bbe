"""A typed torch.cuda.nccl."""
