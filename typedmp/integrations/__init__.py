"""Keeps typedmp's loader under Accelerate and the Hugging Face Trainer.

Both replace any loader that they are given with torch's. Importing this imports neither.
"""

from typedmp.integrations._accelerate import prepare_loader
from typedmp.integrations._prepared import PreparedLoader
from typedmp.integrations._trainer import adapt_trainer

__all__ = ["PreparedLoader", "adapt_trainer", "prepare_loader"]
