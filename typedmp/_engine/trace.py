"""A timeline of the workers and the training loop, in the JSON trace format that Perfetto opens."""

import json
import os
from pathlib import Path
from typing import Self

from typedmp._engine.contracts import Reply
from typedmp._engine.user_warnings import warn

_EVENTS_IN_MEMORY = 1000
_END = b"\n]"


class TraceFile:
    """Appends to one file, which is whole JSON after every `flush`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._events: list[dict[str, object]] = []
        self._named: set[int] = set()
        self._pid = os.getpid()
        self._is_lost = False

    @classmethod
    def create(cls, path: Path) -> Self:
        first = {"ph": "M", "name": "process_name", "pid": os.getpid(), "args": {"name": "loader"}}
        path.write_bytes(b"[\n" + json.dumps(first).encode() + _END)
        return cls(path)

    def add_reply(self, reply: Reply) -> None:
        start, name = reply.started, f"worker {reply.worker}"
        stages = {
            "fetch": reply.fetch_seconds,
            "collate": reply.collate_seconds,
            "send": reply.send_seconds,
        }
        for stage, seconds in stages.items():
            if seconds:
                self._add(reply.worker + 2, name, stage, start, start + seconds)
                start += seconds

    def add_wait(self, last_delivery: float, asked_at: float, delivered_at: float) -> None:
        if last_delivery:
            self._add(1, "training loop", "step", last_delivery, asked_at)
        self._add(1, "training loop", "wait", asked_at, delivered_at)
        if len(self._events) >= _EVENTS_IN_MEMORY:
            self.flush()

    def flush(self) -> None:
        events, self._events = self._events, []
        if not events or os.getpid() != self._pid or self._is_lost:
            return
        try:
            with self.path.open("r+b") as file:
                file.seek(-len(_END), os.SEEK_END)
                file.write("".join(f",\n{json.dumps(each)}" for each in events).encode() + _END)
        except OSError as error:
            self._is_lost = True
            warn(f"The trace ends here, since it cannot be written: {error}")

    def _add(self, row: int, row_name: str, name: str, start: float, end: float) -> None:
        place = {"pid": self._pid, "tid": row}
        if row not in self._named:
            self._named.add(row)
            self._events.append(
                {"ph": "M", "name": "thread_name", **place, "args": {"name": row_name}}
            )
        # Whole microseconds, so that rounding never makes neighbours overlap.
        begins, ends = round(start * 1e6), round(end * 1e6)
        self._events.append({"ph": "X", "name": name, **place, "ts": begins, "dur": ends - begins})
