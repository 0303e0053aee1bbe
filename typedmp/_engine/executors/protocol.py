"""What the pool asks of a place where workers run. A new kind of worker implements only this."""

from collections.abc import Sequence
from typing import Protocol

from typedmp._engine.contracts import B, E, S, W
from typedmp._engine.executors.messages import Command, Event
from typedmp._engine.streams import Dispatcher


class Executor(Protocol[E, W, S, B]):
    """Starts and stops workers, and carries messages. It makes no decision about tasks.

    Workers are known by number. Only the thread that iterates calls it, apart from `close`.
    """

    @property
    def flushes(self) -> bool:
        """Set after a whole epoch: workers that are stopped now get time to flush their files."""
        ...

    @flushes.setter
    def flushes(self, value: bool) -> None: ...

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

    def begin(self, serial: int, dispatcher: Dispatcher | None, /) -> None:
        """A new epoch starts. `dispatcher` answers its runners' requests."""

    def start_worker(self, worker: int, /) -> None:
        """Start a worker, without waiting for it."""

    def stop_worker(self, worker: int, /, *, wait: bool) -> None:
        """End a worker. No more of its events come, and its number can be used again at once."""

    def send(self, worker: int, command: Command[E, S, W], /) -> None:
        """Never blocks."""

    def bundle(self, tasks: int, /) -> None:
        """Allow up to this many tasks, and their answers, to wait for each other and go as one."""

    def flush(self) -> None:
        """Send the tasks that wait, and tell workers of large blocks that they may use again."""

    def sleep(self, timeout: float | None, /) -> None:
        """Return once `receive` may have something, or after `timeout`. Safe to interrupt."""

    def receive(self) -> Sequence[tuple[int, Event[S, B]]]:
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

    def close(self) -> None:
        """End all workers, and wake a thread that is in `sleep`."""
