"""A map-style dataset's batches, loaded with no worker, seed, skipping or retries."""

import time

from torch.utils.data import BatchSampler

from typedmp._data import default_collate
from typedmp._engine import Loaded
from typedmp._loader.options import Options
from typedmp._loader.sources.base import LoaderReply
from typedmp._loader.sources.fetching import collation_failed, fetch_in_turn, loading_failed
from typedmp._loader.sources.gather import Rows, TensorGather
from typedmp._loader.sources.sampling import Progress
from typedmp._random import locate
from typedmp._torch.loader import is_stock_collate, under_subsets


class DirectBatches:
    """The engine's `Direct`.

    A batch's indices lie in the backlog until it is done. So a checkpoint holds them, and after an
    error or an interrupt they become an ordinary task.
    """

    def __init__(
        self, options: Options, progress: Progress, grouper: BatchSampler, size: int, key: int
    ) -> None:
        self._dataset, self._innermost = options.dataset, under_subsets(options.dataset)[0]
        is_default = is_stock_collate(options.collate_fn) or options.collate_fn is default_collate
        self._collate_fn = default_collate if is_default else options.collate_fn
        self._gather = TensorGather.of(options.dataset) if is_default else None
        self._progress, self._grouper, self._size, self._key = progress, grouper, size, key
        self._claimed = progress.place, progress.backlog

    def claim(self) -> bool:
        progress = self._progress
        if progress.backlog or progress.delivered or self._grouper.batch_size != self._size:
            return False
        if getattr(self._innermost, "__getitems__", None):
            return False
        progress.backlog = progress.read(self._size)
        self._claimed = progress.place, progress.backlog
        return not progress.order.met_end  # the last batch may be short, or be dropped

    def load(self) -> Loaded[object] | LoaderReply:
        indices, started = self._progress.backlog, time.perf_counter()
        try:
            if self._gather is not None and (columns := self._gather(indices)):
                return columns, self._size, time.perf_counter() - started, 0.0
            indices = indices[:] if indices.__class__ is Rows else indices
            locate(self._key, self._progress.place)
            samples = fetch_in_turn(self._dataset, indices)
        except Exception as error:
            return loading_failed(error, started)
        fetched = time.perf_counter()
        try:
            batch = self._collate_fn(samples)
        except Exception as error:
            return collation_failed(error, samples, indices, started)
        return batch, self._size, fetched - started, time.perf_counter() - fetched

    def advance(self) -> None:
        progress = self._progress
        progress.place, progress.backlog = progress.place + self._size, ()

    def go_back(self) -> None:
        self._progress.place, self._progress.backlog = self._claimed
