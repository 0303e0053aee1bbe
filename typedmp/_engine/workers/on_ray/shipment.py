"""The dataset in Ray's object store, from which each node fetches it once."""

import os
import pickle
import sys
import zlib
from typing import NamedTuple

import numpy as np
from torch import Tensor

from typedmp._engine.contracts import Workload
from typedmp._engine.ranks import Ranks
from typedmp._engine.workers.on_ray.cluster import Cluster
from typedmp._ipc import CarriedError, Levels, Parcel, dumps, script_definitions

# Datasets read these to take their rank's share. Other variables may be secrets, or describe this
# machine, and stay here.
_RANK_VARIABLES = (
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "GROUP_RANK",
    "NODE_RANK",
)


class Label(NamedTuple):
    """What a local worker would inherit, besides the dataset."""

    version: str
    definitions: list[str]
    levels: Levels
    folder: str
    rank_variables: dict[str, str]


class Shipment:
    """A workload as it is at one moment. It stays in the store for as long as this lives."""

    def __init__(self, workload: Workload, cluster: Cluster) -> None:
        parcel = Parcel(workload)
        buffers = [(np.frombuffer(each, np.uint8), not each.readonly) for each in parcel.buffers]
        self.objects = [cluster.put(buffers), *map(cluster.put_once, parcel.files)]
        """The parcel's buffers, each with whether it was writable, and then each of its files."""
        label = Label(
            our_version(),
            script_definitions(),
            Levels.of_this_process(),
            os.getcwd(),
            _rank_variables(),
        )
        self.label = pickle.dumps(label)
        self._shared = parcel.shared
        self._checksums = list(map(_checksum, self._shared))

    def changes_to_shared_tensors(self) -> bytes | None:
        """What has changed since the last call, of which a local worker would need no word."""
        before, self._checksums = self._checksums, list(map(_checksum, self._shared))
        changed = [
            (n, each) for n, each in enumerate(self._shared) if before[n] != self._checksums[n]
        ]
        return dumps(changed) if changed else None


def answer_question(question: bytes) -> bytes:
    """A worker asks for a definition of the main script, or only whether it has been heard."""
    if not question:
        return b""
    name, known = pickle.loads(question)
    try:
        parcel = Parcel(getattr(sys.modules["__main__"], name), known=known)
    except Exception as error:
        return pickle.dumps(CarriedError.capture(error, "the training process"))
    files = [bytes(each.map()) for each in parcel.files]
    return pickle.dumps((list(map(bytearray, parcel.buffers)), files))


def our_version() -> str:
    version: str = sys.modules["typedmp"].__version__  # importing it would be a cycle
    return version


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(dumps(tensor))


def _rank_variables() -> dict[str, str]:
    ranks = Ranks.current()
    of_the_group = (
        {"RANK": str(ranks.rank), "WORLD_SIZE": str(ranks.size)} if ranks.size > 1 else {}
    )
    return of_the_group | {name: os.environ[name] for name in _RANK_VARIABLES if name in os.environ}
