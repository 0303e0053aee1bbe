"""The class of a worker's actor."""

import importlib
import os
import socket
import sys
import threading


def actor_class() -> type:
    """A local class travels by value, so an actor can say where it is before it imports torch.

    That tells a slow start from a missing place, and names the node that lacks this package.
    So it must not refer to anything in this package.
    """

    class LoaderWorker:
        """Passes calls on to the `PostOffice` of its process."""

        def __init__(self, folders: list[str]) -> None:
            sys.path += [each for each in folders if each not in sys.path]
            self._importing = threading.Lock()

        def node(self) -> tuple[str, str, str, int]:
            ray = sys.modules["ray"]
            node_id, address = (
                ray.get_runtime_context().get_node_id(),
                ray.util.get_node_ip_address(),
            )
            return node_id, socket.gethostname(), address, os.getpid()

        def call(self, method: str, *arguments: object) -> object:
            with self._importing:
                inside = importlib.import_module("typedmp._engine.workers.on_ray.inside")
            return getattr(inside.OFFICE, method)(*arguments)

    return LoaderWorker
