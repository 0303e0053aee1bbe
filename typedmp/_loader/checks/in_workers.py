"""Collects the warnings that arise in a worker process, for the training process to give."""

import warnings
from typing import Any, TextIO

from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Notice, Reply
from typedmp._errors import LoaderWarning
from typedmp._loader.checks.copied_memory import CopiedMemoryCheck


class WorkerChecks:
    """One for each worker process. It also takes over the `LoaderWarning`s of dataset code."""

    def __init__(self) -> None:
        self._warnings: list[str] = []
        self._memory: CopiedMemoryCheck | None = None
        self._show_other = warnings.showwarning
        warnings.showwarning = self._show

    def watch_forked(self, dataset: object) -> None:
        """All workers hold the same dataset, so one of them is enough for this."""
        self._memory = CopiedMemoryCheck(dataset)

    def around(self, fetcher: Fetcher, warnings: list[str]) -> Fetcher:
        """The fetcher, with these warnings and all later ones added to its replies."""
        self._warnings += warnings
        warnings.clear()
        return _Checked(fetcher, self)

    def after_batch(self, reply: Reply) -> None:
        if self._memory is not None and (text := self._memory.after_batch()):
            self._warnings.append(text)
        if self._warnings:
            texts, self._warnings = self._warnings, []
            reply.add_notices([Notice("warning", text) for text in texts])

    def close(self) -> None:
        self._memory = None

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
            self._warnings.append(str(message))
        else:
            self._show_other(message, category, filename, lineno, file, line)


class _Checked(FetcherWrapper):
    """Has the worker's checks look after each batch."""

    def __init__(self, inner: Fetcher, checks: WorkerChecks) -> None:
        super().__init__(inner)
        self._checks = checks

    def fetch(self, work: Any, before_sample: BeforeSample | None, /) -> Reply:  # Any: the inner's
        self._checks.after_batch(reply := self.inner.fetch(work, before_sample))
        return reply
