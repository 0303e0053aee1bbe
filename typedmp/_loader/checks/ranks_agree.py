"""Finds out that the ranks are about to split different data, or the same in different orders."""

from collections.abc import Sequence

from typedmp._engine import Ranks


def compare_starts(ranks: Ranks, ours: Sequence[tuple[str, int | None]]) -> None:
    """Raise on every rank if they differ. `ours` has each source's name and a digest, or None."""
    first, *others = ranks.gather(ours)
    for rank, theirs in enumerate(others, 1):
        for (name, expected), (_, found) in zip(first, theirs, strict=False):
            if None not in (expected, found) and found != expected:
                raise ValueError(
                    f"{name} starts with other items on rank {rank} than on rank 0, so splitting it"
                    " among the ranks would lose some items and repeat others. If each rank"
                    " shuffles it, use one seed on all ranks, or let the loader shuffle. If each"
                    " rank has already taken its share, pass distributed=False."
                )
