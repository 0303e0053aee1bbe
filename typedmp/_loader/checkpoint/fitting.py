"""Decides whether a loader can go on from a saved state, and from which rank's."""

from collections.abc import Sequence

from typedmp._engine import Ranks
from typedmp._loader.checkpoint.format import Saved
from typedmp._loader.options import Options
from typedmp._loader.sources import kinds
from typedmp._urls import is_same_pipe, without_secrets

WAY_OUT = (
    "To go on from the next epoch, call load_state_dict(state, strict=False). If a framework such"
    " as Lightning makes that call, build the loader with strict_resume=False."
)


def choose(states: Sequence[Saved], place: Ranks) -> Saved:
    """This rank's own state if it is there, or else the first."""
    own = (s for s in states if Ranks(s.position.rank, s.position.ranks) == place)
    return next(own, states[0])


def misfit(chosen: Saved, states: Sequence[Saved], options: Options) -> str | None:
    """Why this loader cannot go on from the chosen state, if it cannot."""
    position = chosen.position
    for name, ours in kinds.signature(options).items():
        theirs = chosen.signature.get(name)
        resized = name == "batch size" and options.kind == "map" and None not in (ours, theirs)
        same_seed = name == "seed" and theirs is None and ours == position.drawn_seed
        same_pipe = name == "pipe" and is_same_pipe(str(theirs), str(ours))
        if theirs != ours and not (resized or same_seed or same_pipe):
            return without_secrets(
                f"this state is from a loader whose {name} is {theirs!r}, but here it is {ours!r}"
            )
    if (changed := kinds.source_class(options).changed_data(options, position)) is not None:
        return changed
    here, saver = options.checkpoint_rank(), Ranks(position.rank, position.ranks)
    if not position.rank_bound or here == saver:
        return None
    known = [position, *(each.position for each in states)]
    if here.size != saver.size and kinds.source_class(options).can_deal(options, known):
        return None
    return (
        f"this state is the position of rank {saver.rank} of {saver.size}, and this is rank"
        f" {here.rank} of {here.size}. With a split pipe, a dataset that keeps state or"
        " in_order=False, each rank must save and load its own. A split pipe also resumes on"
        " another number of ranks, from torch.distributed.checkpoint or a list of all ranks'"
        " states, if it was saved with a shard for each new rank"
    )
