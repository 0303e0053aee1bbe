"""What happens when a worker dies or stalls: a replacement, or an error that says why."""

from collections.abc import Callable

from typedmp._engine.assignment import WorkerRecord
from typedmp._engine.contracts import Rules, Work
from typedmp._engine.workers.executor import Executor
from typedmp._errors import WorkerDied, WorkerTimeout

_REPLACEMENT_SECONDS = 120.0
"""The least time that a replacement gets to start, however short the loader's timeout."""


class Recovery:
    """One epoch's allowance of restarts."""

    def __init__(self, executor: Executor, rules: Rules, describe: Callable[[Work], str]) -> None:
        self._executor, self._rules, self._describe = executor, rules, describe
        self._restarts = 0

    def timeout_for(self, worker: WorkerRecord) -> float:
        replacement = self._restarts > 0 and not worker.ready
        return max(self._rules.timeout, _REPLACEMENT_SECONDS if replacement else 0)

    def error_for(self, worker: WorkerRecord) -> RuntimeError:
        """Says what became of a worker that is dead or late, and what it had in hand."""
        name, activity = self._executor.name(worker.number), self._activity(worker)
        if not worker.dead:
            return WorkerTimeout(
                f"DataLoader timed out after {self._rules.timeout} seconds, waiting for {name}"
                f" {activity}. Its stack:\n{self._executor.stack(worker.number)}"
            )
        cause = self._executor.cause_of_death(worker.number)
        text = f"DataLoader {name} {cause} {activity}."
        if "SIGKILL" in cause:
            text += (
                " The likely cause is that the machine or container ran out of memory:"
                " try fewer workers, a smaller batch_size or a smaller prefetch_factor."
            )
        return WorkerDied(text)

    def allows_restart(self, worker: WorkerRecord, error: RuntimeError) -> bool:
        """Uses up a restart, unless none is left or this task has been fatal before."""
        in_hand = worker.in_hand
        if in_hand is not None and in_hand.is_suspect:
            return False
        if self._restarts >= self._rules.restarts:
            if self._rules.restarts:
                error.add_note(f"All of worker_restarts={self._restarts} are used up this epoch.")
            return False
        self._restarts += 1
        if in_hand is not None:
            for task in worker.tasks.values() if self._rules.concurrent else [in_hand]:
                task.is_suspect = True
        return True

    def _activity(self, worker: WorkerRecord) -> str:
        if not worker.ready:
            return "while starting"
        if (task := worker.in_hand) is None:
            if worker.unwanted:
                return "while loading for an earlier epoch"
            return "while pausing" if worker.pauses else "while idle"
        samples = f"sample {worker.sample}" if worker.sample else self._describe(task.work)
        if self._rules.concurrent and not task.is_suspect and (later := len(worker.tasks) - 1):
            return f"while loading {samples}, or one of its next {later} batches"
        return f"while loading {samples}" + (", for the second time" if task.is_suspect else "")
