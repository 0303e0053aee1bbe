"""Collects the warnings that arise in a worker process, for the training process to give."""

import warnings
from collections.abc import Sequence
from typing import TextIO

from typedmp._engine import Notice
from typedmp._errors import LoaderWarning
from typedmp._loader.checks.copied_memory import CopiedMemoryCheck
from typedmp._loader.checks.repeated_draws import RepeatedDrawsCheck
from typedmp._loader.workers.relay import OwnChanges


class WorkerChecks:
    """One for each worker process. It also takes over the `LoaderWarning`s of dataset code."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.own_changes: OwnChanges | None = None
        self._draws: RepeatedDrawsCheck | None = None
        self._memory: CopiedMemoryCheck | None = None
        self._batches = 0
        self._show_other = warnings.showwarning
        warnings.showwarning = self._show

    def watch(self, dataset: object, *, forked: bool, draws_repeat: bool) -> None:
        """All workers hold the same dataset, so one of them is enough for this."""
        if draws_repeat:
            self._draws = RepeatedDrawsCheck(dataset)
        if not forked:
            return
        self._memory = CopiedMemoryCheck(dataset)

    def after_worker_init(self) -> None:
        if self._draws is not None:
            self._draws.forget_reseeded()

    def after_batch(self) -> Sequence[Notice]:
        self._batches += 1
        if self._draws is not None and not self._batches & (self._batches - 1):  # ever more rarely
            self.warnings += self._draws.look()
        if self._memory is not None and (text := self._memory.after_batch()):
            self.warnings.append(text)
        changed = self.own_changes is not None and self.own_changes.after_batch()
        if not (self.warnings or changed):
            return ()
        notices, self.warnings = [Notice("warning", text) for text in self.warnings], []
        return [*notices, Notice("changed dataset", "")] if changed else notices

    def close(self) -> None:
        self._draws = self._memory = self.own_changes = None

    def _show(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if issubclass(category, LoaderWarning):
            self.warnings.append(str(message))
        else:
            self._show_other(message, category, filename, lineno, file, line)
