"""Finds out that the ranks shuffle for different epochs, as after a look at a batch on one."""

import pickle
from dataclasses import replace

from typedmp._engine import Postbox


class EpochsAgree:
    """Compares the epoch of the ranks' first loops since a `set_epoch`, then of their second.

    So one rank may make a loop of its own, if `set_epoch` follows. Nobody waits for an answer.
    """

    def __init__(self, postbox: Postbox) -> None:
        self._postbox = replace(postbox, prefix=f"{postbox.prefix}/epochs")
        self._announced: int | None = None
        self._loops = self._epoch = 0

    def begin(self, epoch: int, *, is_announced: bool) -> None:
        self._epoch = epoch
        if is_announced:
            self._announced, self._loops = epoch, 0

    def refusal(self) -> str | None:
        """Call once for an epoch, when it has turned out to be more than a look."""
        self._loops += 1
        loop = self._announced, self._loops
        messages = self._postbox.swap(pickle.dumps((loop, self._epoch)))
        for their_loop, their_epoch in map(pickle.loads, messages):
            if their_loop == loop and their_epoch != self._epoch:
                return (
                    f"this rank shuffles for epoch {self._epoch}, and another for epoch"
                    f" {their_epoch}, so some samples would repeat and others be lost. Each"
                    " iterator that is read uses up an epoch, even for one batch. Look at a batch"
                    " on all ranks, or call loader.set_epoch(epoch) just before each loop"
                )
        return None
