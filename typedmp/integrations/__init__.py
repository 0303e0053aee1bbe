"""Keeps typedmp's engine under Accelerate and the Hugging Face Trainer."""
