"""The own state of a sampler or dataset in the training process, outside any iteration of it."""

from typedmp._errors import StateError
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.position import CurrentState


class Frozen:
    """Its state at this moment. A failure to give it is raised only if it comes to be saved."""

    def __init__(self, owner: object) -> None:
        self._snapshot: bytes | None = None
        self._failure: StateError | None = None
        try:
            self._snapshot = own_state.snapshot(owner)
        except StateError as error:
            self._failure = error

    def save(self, *, iterated: bool) -> CurrentState | None:
        """`iterated` says that it may have been read to its end."""
        # Many make their attributes in `__iter__`, and so have no state before that.
        if self._failure and (iterated or not isinstance(self._failure.__cause__, AttributeError)):
            raise self._failure
        state = own_state.snapshot_to_plain(self._snapshot)
        return None if state is None else CurrentState(state, iterated)
