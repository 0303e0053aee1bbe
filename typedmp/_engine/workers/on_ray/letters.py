"""What travels between the training process and an actor. Commands and events are among it."""

from typing import Literal, NamedTuple, TypeAlias

from typedmp._transport import Bytes

ToWorker: TypeAlias = Literal["start", "commands", "shared", "dispatched", "answer", "nothing"]
"""The dataset; commands; new values of its shared tensors; the dispatcher's answer to a request;
the answer to a question; or nothing, in a call that is made only to bring letters back."""

FromWorker: TypeAlias = Literal["event", "log", "request", "question", "ended"]
"""An event; a log record; a request to the dispatcher; a question that the worker waits on; or
why its loop has ended."""

# Plain tuples, since Ray unpickles a call before the actor has imported this package.
Letter: TypeAlias = tuple[FromWorker, bytes, list[Bytes]]
Bundle: TypeAlias = tuple[float, list[Letter]]
"""The letters that one call brings back, and the worker's `time.perf_counter` as they left."""

MOST_WAITING_CALLS = 8
"""How many calls may wait in one actor, each on a thread, for letters to bring back."""


class Node(NamedTuple):
    """Where an actor runs."""

    id: str
    host: str
    address: str
    pid: int

    def __str__(self) -> str:
        return f"node {self.host} ({self.address}, Ray's id {self.id[:12]})"
