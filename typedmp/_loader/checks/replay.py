"""Warns when a resume has to trust that a sampler or stream does the same thing again."""

from typedmp._engine import warn


def warn_of_replay(source: object, *, begun: bool) -> None:
    """`begun` says that the state is from the middle of an epoch."""
    name = type(source).__name__
    if begun:
        warn(
            f"{name} has no usable state_dict, so the loader resumes by replay: it reads it again"
            " from its start up to the saved batch. That is exact only if it repeats."
        )
    else:
        warn(
            f"{name} has no usable state_dict, so the loader cannot restore what earlier epochs"
            " may have left in it, such as a random generator. The resume is exact only if it"
            " keeps nothing. Give it state_dict and load_state_dict, or set_epoch."
        )
