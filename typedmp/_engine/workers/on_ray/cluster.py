"""Joining a Ray cluster, and all that the training process asks of Ray.

Most of Ray's functions start a cluster if the program has none, as after `ray.shutdown()`. So they
are called only here, and only while `is_joined`.
"""

import contextlib
import functools
import importlib
import os
import random
import signal
import socket
import sys
import time
import urllib.parse
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, TypeAlias

import numpy as np

from typedmp._engine.workers.on_ray.actor import actor_class
from typedmp._engine.workers.on_ray.letters import MOST_WAITING_CALLS
from typedmp._ipc import SharedFile

# Any: Ray makes an actor's methods at run time, and leaves the functions used here untyped.
Actor: TypeAlias = Any
Result: TypeAlias = Future[Any]

_CONNECT_SECONDS = 10
_RELEASE_SECONDS = 0.5
"""About how long it takes until a killed actor's resources show as free."""
_HOW_TO_JOIN = (
    'Call ray.init(address="auto") before iterating, or set RAY_ADDRESS to the head node\'s'
    " HOST:PORT. To load on this machine, leave out worker_method."
)


class Cluster:
    """One connection to a cluster, from `ray.init()` to `ray.shutdown()`."""

    def __init__(self, ray: Any) -> None:  # Any: as above
        self._ray, self._pid, self._session = ray, os.getpid(), _session(ray)
        self._class = ray.remote(actor_class())
        self._files: weakref.WeakKeyDictionary[SharedFile, object] = weakref.WeakKeyDictionary()
        self._settled_at = 0.0

    @property
    def is_joined(self) -> bool:
        ray = self._ray
        return self._pid == os.getpid() and ray.is_initialized() and _session(ray) == self._session

    def put(self, value: object) -> object:
        return self._joined().put(value)

    def put_once(self, file: SharedFile) -> object:
        """All epochs and loaders share the one object, which lasts as long as the file."""
        if file not in self._files:
            self._files[file] = self.put(np.frombuffer(file.map(), np.uint8))
        return self._files[file]

    def start_actor(self, options: Mapping[str, object]) -> Actor:
        self._joined()
        # The program's own folders, for nodes that share its file system. Packages are the node's.
        folders = (os.path.abspath(each) for each in sys.path)
        own = [each for each in folders if not each.startswith((sys.prefix, sys.base_prefix))]
        threads = MOST_WAITING_CALLS + 4  # the others wait for logs, stop it, and take letters
        return self._class.options(**options, max_concurrency=threads).remote(own)

    def node_of(self, actor: Actor) -> Result:
        return self._result(actor.node, ())

    def call(self, actor: Actor, method: str, *arguments: object) -> Result:
        """Call a method of the actor's `PostOffice`. Ray fetches the result in the background."""
        return self._result(actor.call, (method, *arguments))

    def kill(self, actor: Actor) -> None:
        if self.is_joined:
            self._ray.kill(actor)
            self._settled_at = time.monotonic() + _RELEASE_SECONDS

    def total_resources(self) -> Mapping[str, float]:
        resources: Mapping[str, float] = self._joined().cluster_resources()
        return resources

    def await_released_resources(self) -> None:
        time.sleep(max(self._settled_at - time.monotonic(), 0))

    def free_resources(self) -> Mapping[str, float]:
        resources: Mapping[str, float] = self._joined().available_resources()
        return resources

    def lost_nodes(self) -> set[str]:
        return {each["NodeID"] for each in self._joined().nodes() if not each["Alive"]}

    def is_verdict(self, error: BaseException) -> bool:
        """Whether an error says what became of an actor, and not just that it is out of reach."""
        errors = self._ray.exceptions
        return not isinstance(error, errors.ActorUnavailableError | errors.ObjectLostError)

    def _result(self, method: Any, arguments: tuple[object, ...]) -> Result:  # Any: as above
        result: Result = method.remote(*arguments).future() if self.is_joined else Future()
        return result

    def _joined(self) -> Any:  # Any: as above
        if not self.is_joined:
            raise RuntimeError("ray.shutdown() was called while the loader was using the cluster")
        return self._ray


def join() -> Cluster:
    """The cluster that the program has joined, or else the one that `RAY_ADDRESS` names."""
    draws = random.getstate()  # Ray draws from it as it connects, and a sampler may be next
    try:
        return _join()
    finally:
        random.setstate(draws)


def _join() -> Cluster:
    try:
        ray: Any = importlib.import_module("ray")  # Any: as above
    except ModuleNotFoundError as error:
        if error.name != "ray":
            raise
        text = 'worker_method="ray" needs Ray, here and on every node: pip install "typedmp[ray]"'
        raise ModuleNotFoundError(text, name="ray") from None
    if not ray.is_initialized():
        _connect(ray, os.environ.get("RAY_ADDRESS", ""))
    if not _cluster(ray).is_joined:
        _cluster.cache_clear()
    return _cluster(ray)


_cluster = functools.cache(Cluster)


def _session(ray: Any) -> tuple[object, object]:  # Any: as above
    context = ray.get_runtime_context()
    return context.get_node_id(), context.get_job_id()


def _connect(ray: Any, address: str) -> None:  # Any: as above
    if address in ("", "local"):  # "local" would start a cluster
        raise ConnectionError(
            f'worker_method="ray" needs a running cluster, and starts none. {_HOW_TO_JOIN}'
        )
    handler = signal.getsignal(signal.SIGTERM)
    try:
        if address != "auto":  # Ray would try for many minutes
            parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
            if parts.port is None:
                raise ValueError("it has no port")
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
        ray.init(address=address)
    except (OSError, ValueError) as error:
        text = f"cannot join a Ray cluster at RAY_ADDRESS={address} ({error}). {_HOW_TO_JOIN}"
        raise ConnectionError(text) from error
    finally:
        # Ray installs one of its own, but the program's may be there to save a checkpoint.
        with contextlib.suppress(TypeError, ValueError):  # it was set from C, or in another thread
            signal.signal(signal.SIGTERM, handler)
