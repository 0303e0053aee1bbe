"""How many examples the costly property tests try. `make soak` raises it."""

import os

from hypothesis import settings


def examples(count, **others):
    """Hypothesis's settings for `count` examples, times the variable TEST_EFFORT."""
    return settings(max_examples=count * int(os.environ.get("TEST_EFFORT", "1")), **others)
