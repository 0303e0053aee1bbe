"""How many of a loader's actors fit on the cluster, and what happens when some do not."""

import math
import time
from collections.abc import Mapping, Sequence

from typedmp._engine.ranks import Ranks
from typedmp._engine.workers.on_ray.cluster import Cluster
from typedmp._engine.workers.on_ray.demand import Demand
from typedmp._engine.workers.on_ray.line import Line

LOOK_SECONDS = 1.0
"""How often the cluster is looked at."""
_PLACEMENT_SECONDS = 60.0
"""Without a `timeout`, how long workers may wait for a node while no other gets one."""
_HOPE_SECONDS = 10.0
"""How long an added worker, or a replacement, waits for a node before the loader does without."""


class Placement:
    """Its methods take the lines of the loader's living workers."""

    def __init__(
        self, cluster: Cluster, demand: Demand, *, max_cores: float | None, has_timeout: bool
    ) -> None:
        """With `has_timeout`, the pool limits the wait for a worker that has no node."""
        self._cluster, self._demand, self.options = cluster, demand, demand.options
        self._max_cores, self._has_timeout, self._is_tuned = max_cores, has_timeout, False
        self._room, self._room_read_at = 0, -math.inf
        self._unplaced: tuple[set[Line], float] = set(), 0.0
        """The workers that wait for a node, and since when they have been just those."""

    def plan_for(self, workers: int, *, at_most: bool, tuned: bool) -> int:
        """How many to start. Raises if the cluster is too small, unless it is given time."""
        self._is_tuned = tuned
        if at_most:
            self._cluster.await_released_resources()
            workers = min(workers, self.room(()))
        fitting = self._demand.room_in(self._cluster.total_resources())
        if fitting < workers and not self._has_timeout:
            raise RuntimeError(
                f"the Ray cluster has room for {fitting} of the loader's {workers} workers."
                f" {self.shortage()}"
            )
        return workers

    def room(self, lines: Sequence[Line]) -> int:
        if (now := time.monotonic()) >= self._room_read_at + LOOK_SECONDS:
            cluster, demand = self._cluster, self._demand
            waited = [now - line.started_at for line in lines if line.node is None]
            # One that is starting has taken its resources, but has not yet said where it is.
            starting = sum(seconds < _HOPE_SECONDS for seconds in waited)
            more = max(demand.room_in(cluster.free_resources()), starting)
            share = demand.room_in(cluster.total_resources()) // Ranks.current().size
            allowed = share if self._max_cores is None else self._max_cores / (demand.cores or 1)
            room = min(len(lines) - len(waited) + more, share, allowed)
            self._room, self._room_read_at = max(int(room), 1), now
        return self._room

    def second_choice(self, line: Line, lines: Sequence[Line]) -> Mapping[str, object] | None:
        """For a replacement that has waited in vain, options to share the other workers' CPUs.

        That slows them, but a cluster that was full could not otherwise outlast a node's loss.
        """
        is_overdue = line.node is None and time.monotonic() > line.started_at + _HOPE_SECONDS
        if self._is_tuned or not is_overdue:
            return None
        nodes = {each.node.id for each in lines if each.node} - self._cluster.lost_nodes()
        return self._demand.without_cores_on(nodes) if nodes else None

    def limit_the_wait(self, lines: Sequence[Line]) -> None:
        """Raise if workers have waited too long for a node."""
        unplaced, now = {line for line in lines if line.node is None}, time.monotonic()
        if self._has_timeout or (self._is_tuned and len(unplaced) < len(lines)):
            unplaced.clear()
        if unplaced != self._unplaced[0]:
            self._unplaced = unplaced, now
        elif unplaced and now > self._unplaced[1] + _PLACEMENT_SECONDS:
            raise RuntimeError(
                f"Ray has found no node for {len(unplaced)} of the loader's {len(lines)} workers"
                f" in {_PLACEMENT_SECONDS:g} seconds. {self.shortage()}"
            )

    def shortage(self) -> str:
        cluster = self._cluster
        return self._demand.shortage(cluster.total_resources(), cluster.free_resources())
