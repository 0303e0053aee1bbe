"""An actor's end of its line. Ray calls it on many threads, in no fixed order."""

import queue
import threading
import time
from collections.abc import Callable, Sequence

from typedmp._engine.workers.on_ray.letters import Bundle, FromWorker, Letter, ToWorker
from typedmp._ipc import StopWorker, thread_stack
from typedmp._transport import Bytes

_LOG_SECONDS = 0.25
"""How long log records wait for a batch to travel with."""


class PostOffice:
    """Sorts the letters that come, and keeps those that go until a call takes them."""

    def __init__(self, work: Callable[["PostOffice", object], None]) -> None:
        """`work` runs on a thread of its own, with what the "start" letter holds."""
        self.is_stopped = False
        self.patience = 0.0
        self.orders: queue.SimpleQueue[tuple[ToWorker, bytes]] = queue.SimpleQueue()
        self.dispatched: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._work = work
        self._thread: threading.Thread | None = None
        self._asking, self._lock = threading.RLock(), threading.RLock()
        self._has_letters = threading.Condition(self._lock)
        self._has_logs = threading.Condition(self._lock)
        self._early: dict[int, tuple[ToWorker, object]] = {}
        self._sorted = self._turn = 0
        self._outgoing: list[Letter] = []
        self._logs: list[Letter] = []

    # Called by the training process.

    def exchange(
        self, number: int, kind: ToWorker, content: object, turn: int | None
    ) -> Bundle | None:
        """Take a numbered letter. With a `turn`, wait for it and for letters to bring back."""
        with self._lock:
            self._early[number] = kind, content
            while (letter := self._early.pop(self._sorted, None)) is not None:
                self._sorted += 1
                self._sort(*letter)
            if turn is None:
                return None
            self._has_letters.wait_for(
                lambda: self.is_stopped or (self._turn == turn and self._outgoing)
            )
            if self.is_stopped:
                return None
            letters, self._outgoing = self._take_logs() + self._outgoing, []
            self._turn += 1
        return time.perf_counter(), letters

    def logs(self) -> list[Letter]:
        """Wait for log records that no batch has taken along."""
        while not self.is_stopped:
            with self._lock:
                self._has_logs.wait_for(lambda: self._logs or self.is_stopped)
            time.sleep(_LOG_SECONDS)
            if not self.is_stopped and (records := self._take_logs()):
                return records
        return []

    def stack(self) -> str:
        return "(it has not begun)" if self._thread is None else thread_stack(self._thread)

    def stop(self, patience: float) -> list[Letter]:
        """End the loop after its present sample. Returns its last log records."""
        with self._lock:
            self.is_stopped, self.patience = True, patience
            self._has_letters.notify_all()
            self._has_logs.notify_all()
        self.orders.put(("nothing", b""))
        self.dispatched.put(b"")
        self._answers.put(b"")
        if self._thread is not None:
            self._thread.join(patience)
        return self._take_logs()

    # Called by the worker.

    def send(self, kind: FromWorker, data: bytes, buffers: Sequence[Bytes] = ()) -> None:
        with self._lock:
            if kind == "log":
                self._logs.append((kind, data, []))
                self._has_logs.notify()
            else:
                self._outgoing.append((kind, data, list(buffers)))
                self._has_letters.notify_all()

    def ask(self, question: bytes) -> bytes:
        """Wait for the training process's answer. By then it has had all earlier letters."""
        with self._asking:
            self.send("question", question)
            return self.take(self._answers)

    def take(self, letters: queue.SimpleQueue[bytes]) -> bytes:
        data = letters.get()
        if self.is_stopped:
            letters.put(data)  # for the next thread that waits
            raise StopWorker
        return data

    def _take_logs(self) -> list[Letter]:
        with self._lock:
            records, self._logs = self._logs, []
        return records

    def _sort(self, kind: ToWorker, content: object) -> None:
        if kind == "start":
            self._thread = threading.Thread(target=self._work, args=(self, content), daemon=True)
            self._thread.start()
            return
        assert isinstance(content, bytes)
        if kind == "dispatched":
            self.dispatched.put(content)
        elif kind == "answer":
            self._answers.put(content)
        elif kind != "nothing":
            self.orders.put((kind, content))
