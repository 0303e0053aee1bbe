"""Moves a saved position to the start of another epoch."""

from typedmp._loader.checkpoint.format import Position, SavedShard


def at_start_of(epoch: int, position: Position) -> Position:
    moved = position.copy()
    moved["epoch"], moved["set_epochs"] = epoch, []
    if position["running"]:
        moved["follows_an_epoch"] = True
        saved = position["shards"] or []
        # Shards that another number of ranks has dealt out are no guide to later epochs.
        dealt = any(shard and shard["home"] for shard in saved)
        shards: list[SavedShard | None] = [] if dealt else [None for _ in saved]
        moved.update({"running": False, "rank_bound": False, "base_seed": None, "order": None})
        moved.update({"skipped": 0, "shards": shards or None, "next_shard": 0})
        moved.update({"next_epoch": None, "later_set_epochs": []})
    return moved


def after_its_epoch(position: Position, *, persistent: bool, samplers: int) -> Position:
    """What would have been saved, had this position's epoch been dropped for the next.

    `samplers` is how many of `set_epochs` belong to samplers.
    """
    moved = at_start_of(position["epoch"] + 1, position)
    if persistent:
        moved["base_seed"] = position["base_seed"]
    if position["order"] and position["order"]["own"]:
        moved["order"] = position["order"]
    # Lightning tells samplers of the new epoch only after `iter()`, when workers have read ahead.
    moved["set_epochs"] = [n if n is None else n + 1 for n in position["set_epochs"][:samplers]]
    return moved
