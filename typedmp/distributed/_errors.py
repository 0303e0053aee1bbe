"""The errors of collectives across processes."""


class CollectiveError(RuntimeError):
    """Another rank died, left or was later than the timeout. The group cannot be used again."""


class MismatchError(ValueError):
    """The ranks disagree about a call. Each of them raises this, and no data has moved."""
