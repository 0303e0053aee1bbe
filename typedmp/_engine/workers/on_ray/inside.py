"""The inside of an actor: its process made like a local worker's, and its connection."""

import contextlib
import gc
import os
import pickle
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import torch

from typedmp._engine.contracts import Workload
from typedmp._engine.streams import DispatcherLink
from typedmp._engine.workers import codec
from typedmp._engine.workers.links import LinkChannel
from typedmp._engine.workers.messages import Answered, Command, Event, RunTask
from typedmp._engine.workers.on_ray.letters import FromWorker
from typedmp._engine.workers.on_ray.post_office import PostOffice
from typedmp._engine.workers.on_ray.shipment import Label, our_version
from typedmp._engine.workers.serve import serve
from typedmp._errors import add_note
from typedmp._ipc import (
    FINISH_SECONDS,
    CarriedError,
    LogForwarder,
    StopWorker,
    stand_in_for_script,
    unpack,
)
from typedmp._random import own_globals
from typedmp._transport import ValueWriter, use_arena

_Start: TypeAlias = tuple[int, bytes, list[object]]
"""The worker's number, and its shipment's label and objects."""


def _work(office: PostOffice, start: object) -> None:
    own_globals()
    try:
        serve(_ActorConnection(office, *cast("_Start", start)))
    except StopWorker:
        gc.collect()  # the actor is about to be killed, so the dataset's finalizers must run now
    except BaseException as error:
        office.send("ended", traceback.format_exception_only(error)[0].strip().encode())


OFFICE = PostOffice(_work)
"""Ray gives each actor a process of its own."""


class _Channel:
    """Lets code that was written for a worker's sockets send letters of one kind."""

    def __init__(self, office: PostOffice, kind: FromWorker) -> None:
        self._office = office
        self._kind: FromWorker = kind

    def send(self, message: bytes, /) -> None:
        self._office.send(self._kind, message)

    def receive(self) -> bytes:
        return self._office.take(self._office.dispatched)


class _ActorConnection:
    """A `Connection` through the actor's post office."""

    is_thread = False

    def __init__(
        self, office: PostOffice, number: int, label: bytes, objects: list[object]
    ) -> None:
        self.number, self._office, self._objects = number, office, objects
        self._label: Label = pickle.loads(label)
        self.cpu_seconds = time.process_time
        self._writer = ValueWriter()
        self._links = LinkChannel(_Channel(office, "request"))
        self._shared: list[torch.Tensor] = []
        self._suspects: set[int] = set()
        use_arena(self._writer.reserve)

    def load_workload(self) -> Workload:
        label = self._label
        if label.version != our_version():
            raise RuntimeError(
                f"this node has typedmp {our_version()}, and the training process {label.version}."
                " Their batches could differ: install the same version on every node."
            )
        ray: Any = sys.modules["ray"]  # Any: see cluster.py
        if not ray.get_runtime_context().runtime_env.get("working_dir"):
            with contextlib.suppress(OSError):  # a relative path then fails, and names this node
                os.chdir(label.folder)
        os.environ.update(label.rank_variables)
        stand_in_for_script(label.definitions, self._fetch_definition)
        logs = LogForwarder(_Channel(self._office, "log"))
        stored, *files = ray.get(self._objects)
        # The store's memory is read-only, and what the dataset could write to must stay writable.
        buffers = [(np.array(array) if writable else array).data for array, writable in stored]
        try:
            workload, self._shared = unpack(buffers, [each.data for each in files])
        except ImportError as error:
            add_note(error, "Install it on every node, or send it in Ray's runtime_env.")
            raise
        logs.silence_present_handlers()
        label.levels.apply()
        return cast("Workload", workload)  # as the shipment was given

    def receive(self, *, wait: bool) -> Sequence[Command]:
        commands, orders = list[Command](), self._office.orders
        while (wait and not commands) or not orders.empty():
            kind, data = orders.get()
            self.stop_if_asked()
            if kind == "commands":
                commands += codec.read_commands(data, self._writer)
            elif self._shared:
                changed: list[tuple[int, torch.Tensor]] = pickle.loads(data)
                for place, values in changed:
                    self._shared[place].detach().copy_(values)
        self._suspects.update(
            each.task_id for each in commands if isinstance(each, RunTask) and each.is_suspect
        )
        return commands

    def send(self, event: Event, /) -> None:
        data = codec.write_event(event, self._writer, self.number)
        buffers = self._writer.take_buffers() if isinstance(event, Answered) else ()
        self._office.send("event", data, buffers)
        if self._suspects:  # to name a sample that kills us, each event must have arrived before it
            self._office.ask(b"")
            if isinstance(event, Answered):
                self._suspects.discard(event.task_id)

    def link_for(self, serial: int, shard: int, /) -> DispatcherLink:
        return self._links.link_for(serial, shard)

    def set_busy(self, busy: bool, /) -> None:
        pass  # a hurried stop kills the actor, busy or not

    def stop_if_asked(self, index: object = None, /) -> None:
        if self._office.is_stopped:
            raise StopWorker

    def patience(self) -> float:
        return self._office.patience if self._office.is_stopped else FINISH_SECONDS

    def prepare_to_leave(self) -> None:
        self._shared = []

    def _fetch_definition(self, name: str, known: list[str]) -> object:
        answer = pickle.loads(self._office.ask(pickle.dumps((name, known))))
        if isinstance(answer, CarriedError):
            raise answer.rebuild()
        buffers, files = ([memoryview(each) for each in part] for part in answer)
        return unpack(buffers, files).content
