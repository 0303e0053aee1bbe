"""How a sampler's output is cut into steps, and each step is dealt out to the ranks."""

import itertools
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Self, cast

from torch.utils.data import BatchSampler

from typedmp._engine import Ranks
from typedmp._loader.checkpoint.position import SavedOrder
from typedmp._loader.options import Options, Uneven
from typedmp._loader.sources.base import length_or_none
from typedmp._loader.sources.sampling import Grouping
from typedmp._torch.loader import is_stock


@dataclass(frozen=True)
class Steps:
    """A *step* is one batch for each rank."""

    sampler: Iterable[object]
    grouper: BatchSampler | None
    """torch's `BatchSampler` around `sampler`, if there is one."""
    grouping: Grouping
    ranks: Ranks
    uneven: Uneven

    @classmethod
    def of(cls, options: Options, outer: Iterable[object] | None = None) -> Self:
        """The steps of `outer`, which is by default the epoch's source of indices."""
        outer, ranks = options.index_sampler if outer is None else outer, options.data_ranks()
        is_plain = options.batched and is_stock(outer, BatchSampler, "__iter__")
        if not (is_plain and isinstance(outer, BatchSampler)):
            return cls(outer, None, "none", ranks, options.uneven)
        grouping: Grouping = "drop last" if outer.drop_last else "keep last"
        return cls(outer.sampler, outer, grouping, ranks, options.uneven)

    @property
    def size(self) -> int:
        """Units in one rank's step. The training loop may change a BatchSampler's."""
        return 1 if self.grouper is None else int(self.grouper.batch_size)

    def share(self, units: int, size: int) -> int:
        """How many of a last step's units this rank loads."""
        each, over = divmod(units, self.ranks.size)
        extra = {"pad": over > 0, "drop": False, "keep": self.ranks.rank < over}[self.uneven]
        return 0 if self.grouping == "drop last" and each + extra < size else each + extra

    def deal(self, units: Sequence[object], share: int, padding: Sequence[object]) -> list[object]:
        """This rank's `share` of a step's units."""
        padded, ranks = itertools.chain(units, itertools.cycle(padding)), self.ranks
        return list(itertools.islice(padded, ranks.rank, share * ranks.size, ranks.size))

    def is_at_its_end(self, order: SavedOrder) -> bool:
        """Whether no batch is left after that place."""
        total = order.taken if order.exhausted else length_or_none(self.sampler)
        return total is not None and not self.share(total - order.origin, self.size)

    def count(self) -> int:
        whole, rest = divmod(len(cast("Sized", self.sampler)), self.size * self.ranks.size)
        return whole + bool(self.share(rest, self.size))
