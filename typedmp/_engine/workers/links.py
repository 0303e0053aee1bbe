"""How fetchers reach a pipe's dispatcher, from its own process or from a worker's."""

import pickle
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Protocol

from typedmp._engine.streams import Dispatcher, DispatcherLink
from typedmp._ipc import CarriedError, Message, dumps


def direct_links(dispatcher: Dispatcher | None) -> Callable[[int], DispatcherLink]:
    """Makes the link of each shard that runs in the dispatcher's own process."""
    lock = threading.Lock()
    return lambda shard: _DirectLink(dispatcher, shard, lock)


class _DirectLink:
    """Calls the dispatcher, for one thread at a time."""

    def __init__(self, dispatcher: Dispatcher | None, shard: int, lock: threading.Lock) -> None:
        self._dispatcher = dispatcher
        self._shard = shard
        self._lock = lock
        self._requests: deque[object] = deque()

    def request(self, message: object, /) -> None:
        self._requests.append(message)

    def answer(self) -> object:
        if self._dispatcher is None:
            raise RuntimeError("this pipe has no dispatcher")
        with self._lock:
            return self._dispatcher.serve(self._shard, self._requests.popleft())


class _Channel(Protocol):
    """A way to the training process and back."""

    def send(self, message: bytes, /) -> None: ...

    def receive(self) -> Message: ...


class LinkChannel:
    """One channel to the dispatcher for all of a worker's shards, and any threads that they run."""

    def __init__(self, channel: _Channel) -> None:
        self._channel = channel
        self._writing, self._reading = threading.Lock(), threading.Lock()
        self._answers: dict[int, deque[bytes | CarriedError]] = defaultdict(deque)
        self._links = 0
        self._newest: dict[int, int] = {}
        """Each shard's link. A shard that is opened again must not get its last link's answers."""

    def link_for(self, serial: int, shard: int) -> DispatcherLink:
        self._answers.pop(self._newest.get(shard, 0), None)
        self._newest[shard] = self._links = self._links + 1
        return _RemoteLink(self, self._links, serial, shard)

    def request(self, link: int, serial: int, shard: int, message: object) -> None:
        with self._writing:
            self._channel.send(pickle.dumps((link, serial, shard, dumps(message))))

    def answer(self, link: int) -> object:
        answers = self._answers[link]
        while not answers:
            with self._reading:
                if not answers:
                    asker, received = pickle.loads(self._channel.receive())
                    if asker == link:
                        answers.append(received)
                    elif asker in self._newest.values():
                        self._answers[asker].append(received)
        answer = answers.popleft()
        if isinstance(answer, CarriedError):
            raise answer.rebuild()
        return pickle.loads(answer)


class _RemoteLink:
    """One shard's use of its worker's `LinkChannel`."""

    def __init__(self, channel: LinkChannel, number: int, serial: int, shard: int) -> None:
        self._channel, self._number, self._serial, self._shard = channel, number, serial, shard

    def request(self, message: object, /) -> None:
        self._channel.request(self._number, self._serial, self._shard, message)

    def answer(self) -> object:
        return self._channel.answer(self._number)


def serve(dispatcher: Dispatcher | None, serial: int, request: Message) -> bytes:
    """The training process's answer to a worker's request, in the epoch of that serial number."""
    link, asked_in, shard, message = pickle.loads(request)
    answer: bytes | CarriedError
    try:
        if dispatcher is None or asked_in != serial:
            raise RuntimeError("the epoch has ended")
        answer = dumps(dispatcher.serve(shard, pickle.loads(message)))
    except Exception as error:
        answer = CarriedError.capture(error, "the dispatcher")
    return pickle.dumps((link, answer))
