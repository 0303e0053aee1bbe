"""What the pool asks of a place where workers run. A new kind of worker implements only this."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from typedmp._engine.streams import Dispatcher
from typedmp._engine.workers.messages import Command, Event, RunTask


class Executor(Protocol):
    """Starts and stops workers, and carries messages. It makes no decision about tasks.

    Workers are known by number. Only the thread that iterates calls it, apart from `close`.
    """

    @property
    def is_open(self) -> bool:
        """False once closed, and in a forked copy."""
        ...

    @property
    def shared_bytes(self) -> int: ...

    @property
    def drops_unwanted_tasks(self) -> bool:
        """False if a worker must load even what nobody waits for, to draw as torch's would."""
        ...

    def begin(self, serial: int, dispatcher: Dispatcher | None, may_start_workers: bool, /) -> None:
        """A new epoch starts. Workers that start during it must get the dataset as it is now."""

    def start_worker(self, worker: int, /, *, late: bool) -> None:
        """Start a worker, without waiting for it. `late` says that this is after `iter()`."""

    def stop_worker(self, worker: int, /, *, wait: bool) -> None:
        """End a worker. No more of its events come, and its number can be used again at once."""

    def send(self, worker: int, command: Command, /) -> None:
        """Never blocks."""

    def send_tasks(self, worker: int, tasks: Sequence[RunTask], /) -> None:
        """As `send`, in one message. A task that cannot be sent is answered with that error."""

    def return_memory(self) -> None:
        """Tell workers of large blocks that they may use again."""

    def sleep(self, timeout: float | None, /) -> None:
        """Return once `receive` may have something, or after `timeout`. Safe to interrupt."""

    def receive(self) -> Sequence[tuple[int, Event]]:
        """Each event that the last `sleep` has found, with its worker. Never blocks."""
        ...

    def name(self, worker: int, /) -> str: ...

    def stack(self, worker: int, /) -> str:
        """What the worker is doing now."""
        ...

    def cause_of_death(self, worker: int, /) -> str: ...

    def private_bytes(self, worker: int, /) -> int:
        """The memory that this worker shares with no other process, or 0 if unknown."""
        ...

    def hurry(self, hurried: bool, /) -> None:
        """Whether ending the workers, now or at exit, is to interrupt the samples in hand."""

    def close(self) -> None:
        """End all workers, and wake a thread that is in `sleep`."""


@runtime_checkable
class OnCluster(Protocol):
    """What an `Executor` of workers on other machines has besides.

    Its workers' last answers may be lost with them.
    """

    def room(self) -> int:
        """How many workers may run now, counting those that do. It is at least 1."""
        ...

    def lost_node(self, worker: int, /) -> str | None:
        """After `cause_of_death`: the id of the worker's machine, if that is gone too."""
