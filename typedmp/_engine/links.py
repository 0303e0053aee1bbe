"""How lanes reach the dispatcher, from its own process or from a worker's."""

import contextlib
import pickle
import socket
import threading
from collections import defaultdict, deque
from collections.abc import Callable

from typedmp._engine.streams import Dispatcher, DispatcherLink
from typedmp._ipc import CarriedError, Channel, dumps


def direct_links(dispatcher: Dispatcher | None) -> Callable[[int], DispatcherLink]:
    """Links for lanes that run in the dispatcher's own process."""
    lock = threading.Lock()
    return lambda lane: _DirectLink(dispatcher, lane, lock)


class _DirectLink:
    def __init__(self, dispatcher: Dispatcher | None, lane: int, lock: threading.Lock) -> None:
        self._dispatcher = dispatcher
        self._lane = lane
        self._lock = lock
        self._requests: deque[object] = deque()

    def request(self, message: object, /) -> None:
        self._requests.append(message)

    def answer(self) -> object:
        if self._dispatcher is None:
            raise RuntimeError("this stream has no dispatcher")
        with self._lock:
            return self._dispatcher.serve(self._lane, self._requests.popleft())


class LinkChannel:
    """One channel to the dispatcher for all of a worker's lanes, and any threads that they run."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._writing, self._reading = threading.Lock(), threading.Lock()
        self._answers: dict[tuple[int, int], deque[bytes | CarriedError]] = defaultdict(deque)

    def request(self, serial: int, lane: int, message: object) -> None:
        with self._writing:
            self._channel.send(pickle.dumps((serial, lane, dumps(message))))

    def answer(self, serial: int, lane: int) -> object:
        while not self._answers[serial, lane]:
            with self._reading:
                if not self._answers[serial, lane]:
                    key, received = pickle.loads(self._channel.receive())
                    self._answers[key].append(received)
        answer = self._answers[serial, lane].popleft()
        if isinstance(answer, CarriedError):
            raise answer.rebuild()
        return pickle.loads(answer)

    def forget_before(self, serial: int) -> None:
        for key in [key for key in list(self._answers) if key[0] < serial]:
            del self._answers[key]

    def close(self) -> None:
        """Wake any thread that waits for an answer."""
        with contextlib.suppress(OSError):
            self._channel.socket.shutdown(socket.SHUT_RDWR)


class RemoteLink:
    def __init__(self, links: LinkChannel, serial: int, lane: int) -> None:
        self._links, self._serial, self._lane = links, serial, lane
        links.forget_before(serial)

    def request(self, message: object, /) -> None:
        self._links.request(self._serial, self._lane, message)

    def answer(self) -> object:
        return self._links.answer(self._serial, self._lane)


def serve(dispatcher: Dispatcher | None, serial: int, request: bytes | bytearray) -> bytes:
    """The consumer's answer to a worker's request during the epoch of that serial number."""
    asked_in, lane, message = pickle.loads(request)
    answer: bytes | CarriedError
    try:
        if dispatcher is None or asked_in != serial:
            raise RuntimeError("the epoch has ended")
        answer = dumps(dispatcher.serve(lane, pickle.loads(message)))
    except Exception as error:
        answer = CarriedError.capture(error, "the dispatcher")
    return pickle.dumps(((asked_in, lane), answer))
