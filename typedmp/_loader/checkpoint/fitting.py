"""Decides whether a loader can go on from a saved state, and from which rank's."""

from collections.abc import Sequence

from typedmp._engine import Ranks
from typedmp._loader.checkpoint.format import Saved
from typedmp._loader.options import Options
from typedmp._loader.sources import kinds

WAY_OUT = (
    "To go on from the next epoch, call load_state_dict(state, strict=False). If a framework such"
    " as Lightning makes that call, build the loader with strict_resume=False."
)


def choose(states: Sequence[Saved], place: Ranks) -> Saved:
    """This rank's own state if it is there, or else the first."""
    own = (s for s in states if Ranks(s.position["rank"], s.position["ranks"]) == place)
    return next(own, states[0])


def misfit(chosen: Saved, states: Sequence[Saved], options: Options) -> str | None:
    """Why this loader cannot go on from the chosen state, if it cannot."""
    kind = kinds.source_class(options)
    for name, ours in kinds.signature(options).items():
        theirs = chosen.signature.get(name)
        resized = name == "batch size" and kind.can_resize_batches and None not in (ours, theirs)
        if theirs != ours and not resized:
            return (
                f"this state is from a loader whose {name} is {theirs!r}, but here it is {ours!r}"
            )
    here, position = options.checkpoint_rank(), chosen.position
    saver = Ranks(position["rank"], position["ranks"])
    if not position["rank_bound"] or here == saver:
        return None
    known = [position, *(each.position for each in states)]
    if here.size != saver.size and kind.check_other_ranks(options, known):
        return None
    return (
        f"this state is the position of rank {saver.rank} of {saver.size}, and this is rank"
        f" {here.rank} of {here.size}. With a split pipe, a dataset that keeps state or"
        " in_order=False, each rank must save and load its own. A split pipe also resumes on"
        " another number of ranks, from torch.distributed.checkpoint or a list of all ranks'"
        " states, if it was saved with a shard for each new rank"
    )
