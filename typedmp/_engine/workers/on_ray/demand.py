"""What each of a loader's actors asks of the cluster."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, cast

# Any: each option has a type of its own.
_DEFAULTS: dict[str, Any] = {
    "num_cpus": 1,
    "scheduling_strategy": "SPREAD",
    "enable_task_events": False,
}
_RESOURCES = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}

# Ray's other options would change how calls reach an actor, or let it outlive its loader.
_ALLOWED = (
    *_RESOURCES,
    "resources",
    "accelerator_type",
    "label_selector",
    "fallback_strategy",
    "scheduling_strategy",
    "runtime_env",
    "enable_task_events",
)
_NODE_ID = "ray.io/node-id"
_NO_LIMIT = 1 << 20


def check_ray_options(options: object) -> None:
    """Check the names and amounts. Ray checks the rest, when the first actor starts."""
    if not isinstance(options, Mapping):
        raise TypeError(f"ray_options must be a dict, such as {{'num_cpus': 2}}, not {options!r}")
    given = cast("Mapping[str, object]", options)  # its names are checked next
    for name in given:
        if name not in _ALLOWED:
            hint = " For restarts, pass worker_restarts= to the loader." * (name == "max_restarts")
            raise ValueError(f"ray_options takes {', '.join(_ALLOWED)}, but not {name!r}.{hint}")
    Demand(given)


class Demand:
    """The options of one actor."""

    def __init__(self, given: Mapping[str, Any]) -> None:  # Any: each has a type of its own
        self.options: Mapping[str, Any] = _DEFAULTS | {
            k: v for k, v in given.items() if v is not None
        }
        named = {name: self.options.get(option, 0) for option, name in _RESOURCES.items()}
        amounts: dict[str, float] = named | dict(self.options.get("resources", {}))
        for name, amount in amounts.items():
            if not isinstance(cast("object", amount), Real) or not 0 <= amount < math.inf:
                raise ValueError(f"ray_options must ask for a number of {name}, not {amount!r}")
        self._needs = {name: amount for name, amount in amounts.items() if amount}
        self.cores: float = amounts["CPU"]
        group = getattr(self.options["scheduling_strategy"], "placement_group", None)
        self._suffix = "" if group is None else f"_group_{group.id.hex()}"
        """Ray lists what a placement group has reserved under names of its own."""

    def without_cores_on(self, nodes: Collection[str]) -> Mapping[str, object]:
        """The options of an actor that reserves no CPU, on one of the nodes of these ids."""
        labels = {**self.options.get("label_selector", {}), _NODE_ID: f"in({','.join(nodes)})"}
        return {**self.options, "num_cpus": 0, "label_selector": labels}

    def room_in(self, resources: Mapping[str, float]) -> int:
        """At most this many fit. Fewer do if the resources are scattered over the nodes."""
        shares = (resources.get(name + self._suffix, 0) / n for name, n in self._needs.items())
        return math.floor(min(shares, default=_NO_LIMIT) + 1e-6)

    def shortage(self, total: Mapping[str, float], free: Mapping[str, float]) -> str:
        """Says what the cluster has, and what to do."""
        needs = ", ".join(
            f"{amount:g} {name} ({free.get(name + self._suffix, 0):g} of"
            f" {total.get(name + self._suffix, 0):g} are free)"
            for name, amount in self._needs.items()
        )
        return (
            f"Each worker asks for {needs or 'no resources'}, on one node that ray_options allows."
            ' Lower num_workers or set it to "auto", ask for less in ray_options, close other'
            " loaders, or add nodes. If nodes or a runtime_env are on their way, pass the seconds"
            " to wait as timeout=."
        )
