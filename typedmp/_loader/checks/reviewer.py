"""Turns what an epoch's fetchers saw into refusals, and into warnings that a loader gives once."""

from collections.abc import Callable
from typing import assert_never

from typedmp._data import FIRST_ITEMS
from typedmp._engine import Notice, Postbox, Reply, warn
from typedmp._loader.checks.duplicates import DuplicatesCheck
from typedmp._loader.checks.epochs_agree import EpochsAgree
from typedmp._loader.checks.shards_agree import ShardsAgree
from typedmp._loader.sources.base import Source


class Warner:
    """Remembers which warnings one loader has given."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def once(self, text: str, topic: str = "") -> None:
        if (topic or text) not in self._given:
            self._given.add(topic or text)
            warn(text)


class EpochReviewer:
    """The engine's `Reviewer`."""

    def __init__(
        self, source: Source, warner: Warner, postbox: Postbox | None, epochs: EpochsAgree | None
    ) -> None:
        self._warner, self._agreement = warner, source.agreement()
        self._changed = source.changed.names
        self._batch_size = source.plan.batch_size
        self._reported_length = source.options.reported_length
        self._epochs = epochs if epochs and source.has_random_order(source.options) else None
        checks = self._agreement, self._reported_length, self._epochs
        self.reviews = any(each is not None for each in checks)
        self._duplicates, self._shards = DuplicatesCheck(), ShardsAgree(postbox)
        self._refusal: str | None = None
        self._dropped = self._batches = self._steps = 0

    def notice(self, shard: int, notice: Notice, /) -> None:
        match notice.topic:
            case "warning":
                self._warner.once(notice.text)
            case "first samples":
                if text := self._duplicates.add(shard, notice.text):
                    self._refusal, self.reviews = self._refusal or text, True
            case "results":
                self._shards.add(notice.results)
                self._refusal, self.reviews = self._refusal or self._shards.refusal, True
            case "dropped samples":
                self._add_dropped(int(notice.text))
            case "changed variable":
                self._changed.add(notice.text)
            case _:
                assert_never(notice.topic)

    def review(self, reply: Reply, take_next: Callable[[], Reply], /) -> Reply:
        if self._refusal is None:
            if self._agreement is not None:
                reply = self._agreement(reply, take_next)
            self._shards.ask_other_ranks(is_last=reply.outcome == "end")
            self._refusal = self._shards.refusal or self._compare_epochs(reply)
        if self._refusal is not None:
            return Reply("refused", error=ValueError(self._refusal))
        if self._reported_length is not None and reply.outcome == "batch":
            self._count_against(self._reported_length)
        return reply

    def _compare_epochs(self, reply: Reply) -> str | None:
        self._steps += 1
        if self._epochs is None or (self._steps <= FIRST_ITEMS and reply.outcome != "end"):
            return None  # So far it may be a look at a few batches.
        epochs, self._epochs = self._epochs, None
        return epochs.refusal()

    def _add_dropped(self, samples: int) -> None:
        self._dropped += samples
        if self._dropped >= self._batch_size:
            self._warner.once(
                f"drop_last has dropped {self._dropped} samples of this epoch so far, which would"
                f" fill a batch of {self._batch_size}: each worker drops its own short last batch."
                " Use fewer workers, or drop_last=False.",
                "dropped",
            )

    def _count_against(self, reported: int) -> None:
        self._batches += 1
        if self._batches > reported:
            self._reported_length = None
            warn(
                f"Length of IterableDataset in this loader was reported to be {reported}, but it"
                f" has yielded {self._batches} batches. Does each worker take only its own share?"
            )
