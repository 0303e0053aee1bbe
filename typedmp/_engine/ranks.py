"""The ranks that load one dataset together, and how they agree."""

import itertools
import pickle
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import torch

from typedmp._engine.contracts import Reply
from typedmp._ipc import dumps, other_ranks
from typedmp._torch import groups
from typedmp._torch.stores import unused_prefix

T = TypeVar("T")

_ENDED, _HAS_BATCH, _HAS_NONE = range(3)
_STORE_VALUE_BYTES = 4 << 20
"""torch's TCP store refuses a value above 8 MiB."""


@dataclass
class _Meeting:
    """What one set of ranks keeps between its exchanges, for as long as the process group lasts."""

    prefix: str
    rounds: Iterator[int] = field(default_factory=itertools.count)
    """Numbers the exchanges, which all of the ranks make in the same order."""
    postboxes: Iterator[int] = field(default_factory=itertools.count)
    gloo: groups.Gloo | None = None


_meetings: weakref.WeakKeyDictionary[object, dict[tuple[int, ...], _Meeting]]
_meetings = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Ranks:
    """This process's place among the ranks that split the data."""

    rank: int = 0
    size: int = 1
    members: tuple[int, ...] | None = field(default=None, compare=False)
    """Their ranks in the default process group, or None if they cannot talk to each other."""

    @classmethod
    def current(cls) -> Self:
        """The default process group, or a world of one without it."""
        rank, size = groups.place_in_world()
        return cls(rank, size, tuple(range(size)))

    @classmethod
    def of(cls, distributed: object) -> Self:
        """The ranks that a loader's `distributed=` names."""
        match distributed:
            case False | 0:
                return cls()
            case True | 1:
                if groups.world() is None and (others := other_ranks()):
                    raise RuntimeError(
                        f"A launcher has set {others}, but there is no process group, so every rank"
                        " would load all the data. Call typedmp.distributed.init() or"
                        " init_process_group() first, or pass distributed=(rank, size)."
                    )
                return cls.current()
            case (int(rank), int(size)):
                if not 0 <= rank < size:
                    raise ValueError(f"distributed=(rank, size) needs 0 <= {rank} < {size}")
                return cls(rank, size)
            case _:
                rank, members = groups.place_in(distributed)
                return cls(rank, len(members), members)

    @property
    def can_talk(self) -> bool:
        return self.size > 1 and self.members is not None

    def gather(self, value: T) -> list[T]:
        """Each rank's value. It goes through the rendezvous store, so it needs no backend."""
        if self.size == 1 or self.members is None:
            return [value]
        meeting = self._meet()
        store, number = groups.store(meeting.prefix), next(meeting.rounds)
        store.set(f"{number}/{self.rank}", dumps(value))
        values = store.multi_get([f"{number}/{rank}" for rank in range(self.size)])
        store.delete_key(f"{number - 1}/{self.rank}")  # all have read it, or they were not here
        return [pickle.loads(each) for each in values]

    def everyone(self, flag: bool) -> bool:
        """Whether `flag` holds on every rank."""
        return all(Lockstep(self, over_gloo=True).gather_number(flag))

    def gloo(self) -> groups.Gloo:
        """A gloo group apart from the model's, so that the two never wait in each other's queue."""
        meeting = self._meet()
        if meeting.gloo is None:
            name = f"{meeting.prefix}/gloo {next(meeting.rounds)}"
            try:
                meeting.gloo = groups.connect_gloo(name, self.rank, self.size)
            except RuntimeError as error:
                raise RuntimeError(
                    "The ranks of a split pipe keep in step over gloo, which could not connect"
                    " them. Set GLOO_SOCKET_IFNAME to a network interface that reaches the other"
                    ' machines, or pass uneven="keep", which needs no gloo.'
                ) from error
        return meeting.gloo

    def postbox(self) -> "Postbox":
        """A new one. All ranks must ask for theirs in the same order."""
        meeting = self._meet()
        return Postbox(self, f"{meeting.prefix}/postbox {next(meeting.postboxes)}")

    def _meet(self) -> _Meeting:
        known, members = _meetings.setdefault(groups.world(), {}), self.members or ()
        if members not in known:
            store = groups.store(f"typedmp/{self.size}-{zlib.crc32(repr(members).encode())}")
            known[members] = _Meeting(unused_prefix(store, self.rank, self.size))
        return known[members]


@dataclass(frozen=True)
class Postbox:
    """Where a rank leaves its latest message of an epoch for its two neighbours. Nobody waits."""

    ranks: Ranks
    prefix: str
    epoch: int = 0

    def for_next_epoch(self) -> Self:
        return replace(self, epoch=self.epoch + 1)

    def swap(self, message: bytes) -> list[bytes]:
        """The neighbours' messages, if any. Of two ranks, the later is sure to get the other's."""
        rank, size, tag = self.ranks.rank, self.ranks.size, self.epoch.to_bytes(8)
        neighbours = {str((rank + step) % size) for step in (-1, 1)}
        try:
            # Two epochs have a place each, since one rank may begin the next while another reads.
            store = groups.store(f"{self.prefix}/{self.epoch % 2}")
            store.set(str(rank), tag + message)
            found = [store.multi_get([key])[0] for key in neighbours if store.check([key])]
        except (RuntimeError, ValueError):  # The group, or the rank that kept its store, has ended.
            return []
        return [bytes(each[len(tag) :]) for each in found if each.startswith(tag)]


class Lockstep:
    """Has the ranks agree before each batch, so that all deliver the same number of them."""

    def __init__(self, ranks: Ranks, *, over_gloo: bool, shares: bool = False) -> None:
        """Gloo scales better than the store, but many clusters cannot connect it.

        If it `shares`, over gloo, a rank that has run out takes batches from the others.
        """
        self._ranks, self._over_gloo, self._shares = ranks, over_gloo, shares

    def stop_together(self, reply: Reply, take_next: Callable[[], Reply]) -> Reply:
        """End as soon as any rank has, and skip a step for which any rank has no batch."""
        reply, statuses = self._shared(reply, take_next)
        if _ENDED in statuses:
            return Reply("end")
        return Reply("nothing") if _HAS_NONE in statuses and reply.error is None else reply

    def pad(self, reply: Reply, take_next: Callable[[], Reply]) -> Reply:
        """Go on until all ranks have ended. One with no batch repeats another rank's."""
        reply, statuses = self._shared(reply, take_next)
        if _HAS_BATCH not in statuses:
            return Reply("nothing") if reply.outcome == "end" and any(statuses) else reply
        if statuses.count(_HAS_BATCH) == self._ranks.size:
            return reply
        donor = statuses.index(_HAS_BATCH)
        gift = self._broadcast(_wrapped(reply) if self._ranks.rank == donor else b"", donor)
        if reply.outcome not in ("batch", "failed"):
            reply = _unwrapped(gift)
            reply.is_padding = True
        return reply

    def _shared(self, reply: Reply, take_next: Callable[[], Reply]) -> tuple[Reply, list[int]]:
        """This rank's reply and all ranks' statuses, once those that have ended have been served.

        A donor gives its batch away and keeps the one after it, so an error stays its own.
        """
        statuses, rank = self.gather_number(_status(reply)), self._ranks.rank
        spent: set[int] = set()
        while self._shares and _ENDED in statuses:
            takers = [each for each, status in enumerate(statuses) if status == _ENDED]
            able = (each for each, status in enumerate(statuses) if status == _HAS_BATCH)
            if not (donors := [each for each in able if each not in spent][: len(takers)]):
                break
            gift = b""
            if rank in donors:
                gift, reply = _offer(reply, take_next)
            news = [divmod(each, 3) for each in self.gather_number(len(gift) * 3 + _status(reply))]
            statuses = [status for _, status in news]
            spent.update(each for each in donors if not news[each][0])
            givers = (each for each in donors if each not in spent)
            for donor, taker in zip(givers, takers, strict=False):
                statuses[taker] = _HAS_BATCH
                if rank == donor:
                    self._ranks.gloo().send([_as_tensor(bytearray(gift))], taker, 0).wait()
                elif rank == taker:
                    buffer = bytearray(news[donor][0])
                    self._ranks.gloo().recv([_as_tensor(buffer)], donor, 0).wait()
                    reply = _unwrapped(buffer)
        return reply, statuses

    def gather_number(self, number: int) -> list[int]:
        ranks = self._ranks
        if not (self._over_gloo and ranks.can_talk):
            return ranks.gather(number)
        numbers = torch.zeros(ranks.size, dtype=torch.int64, device="cpu")
        numbers[ranks.rank] = number
        ranks.gloo().allreduce([numbers]).wait()
        return [int(each) for each in numbers.numpy()]

    def _broadcast(self, data: bytes, root: int) -> bytes:
        size = self.gather_number(len(data))[root]
        if not self._over_gloo:
            starts = range(0, size, _STORE_VALUE_BYTES)
            parts = (data[start : start + _STORE_VALUE_BYTES] for start in starts)
            return b"".join(self._ranks.gather(part)[root] for part in parts)
        buffer = bytearray(data or size)
        self._ranks.gloo().broadcast(_as_tensor(buffer), root).wait()
        return bytes(buffer)


def _offer(reply: Reply, take_next: Callable[[], Reply]) -> tuple[bytes, Reply]:
    """A batch to give away, if this rank has one to spare, and the reply that it keeps."""
    try:
        gift = _wrapped(reply)
    except Exception:  # A batch that was made in this process need not pickle.
        return b"", reply
    following = take_next()
    return (b"", reply) if following.outcome == "end" else (gift, following)


def _wrapped(reply: Reply) -> bytes:
    batch = reply.batch and reply.batch()
    reply.batch = lambda: batch  # It can be opened only once.
    return dumps((batch, reply.samples))


def _unwrapped(gift: bytes | bytearray) -> Reply:
    given: tuple[object, int] = pickle.loads(gift)
    return Reply("batch", lambda: given[0], given[1])


def _as_tensor(buffer: bytearray) -> torch.Tensor:
    return torch.frombuffer(buffer, dtype=torch.uint8)


def _status(reply: Reply) -> int:
    return {"end": _ENDED, "batch": _HAS_BATCH}.get(reply.outcome, _HAS_NONE)
