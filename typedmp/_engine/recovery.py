"""What happens when a worker dies or stalls: a replacement, or an error that says why."""

from collections.abc import Callable

from typedmp._engine.assignment import WorkerRecord
from typedmp._engine.contracts import Rules, Work
from typedmp._engine.workers.executor import Executor, OnCluster
from typedmp._errors import WorkerDied, WorkerTimeout

_REPLACEMENT_SECONDS = 120.0
"""The least time that a replacement gets to start, however short the loader's timeout."""


class Recovery:
    """One epoch's allowance of restarts."""

    def __init__(self, executor: Executor, rules: Rules, describe: Callable[[Work], str]) -> None:
        self._executor, self._rules, self._describe = executor, rules, describe
        self._restarts = 0
        self._cluster = executor if isinstance(executor, OnCluster) else None
        self._lost_nodes: set[str] = set()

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
        node = self._cluster.lost_node(worker.number) if self._cluster else None
        if node in self._lost_nodes:  # one restart pays for all the workers of a node
            return True
        in_hand = worker.in_hand if node is None else None  # no sample is blamed for a node
        if in_hand is not None and in_hand.is_suspect:
            return False
        if self._restarts >= self._rules.restarts:
            if self._rules.restarts:
                error.add_note(f"All of worker_restarts={self._restarts} are used up this epoch.")
            return False
        self._restarts += 1
        if node is not None:
            self._lost_nodes.add(node)
        if node is None and self._may_be_ahead(worker):
            for task in worker.tasks.values():
                task.is_suspect = True
        elif in_hand is not None:
            in_hand.is_suspect = True
        return True

    def _may_be_ahead(self, worker: WorkerRecord) -> bool:
        """Whether it may have been on a later task than the first that is unanswered."""
        answers_may_be_lost = self._cluster is not None and worker.dead
        return answers_may_be_lost or (self._rules.concurrent and worker.in_hand is not None)

    def _activity(self, worker: WorkerRecord) -> str:
        if not worker.ready:
            return "while starting" + ", or on its first batches" * self._may_be_ahead(worker)
        if (task := worker.in_hand) is None:
            if worker.unwanted:
                return "while loading for an earlier epoch"
            return "while pausing" if worker.pauses else "while idle"
        samples = f"sample {worker.sample}" if worker.sample else self._describe(task.work)
        if self._may_be_ahead(worker) and not task.is_suspect and (later := len(worker.tasks) - 1):
            return f"while loading {samples}, or one of its next {later} batches"
        return f"while loading {samples}" + (", for the second time" if task.is_suspect else "")
