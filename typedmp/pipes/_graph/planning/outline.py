"""What a state remembers of the named sources that made it, and whether a pipe still fits that."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from typedmp.pipes._graph.core import Journal, Node, Shard, State
from typedmp.pipes._graph.core.journal import UNNAMED
from typedmp.pipes._graph.planning.naming import is_changeable, label_without_function, region
from typedmp.pipes._graph.steps.cycling import Cycle
from typedmp.pipes._graph.steps.mixture import WeightedMix


class Outline:
    """A digest of each region of a planned graph, and of its mixtures' weights."""

    def __init__(self, root: Node, digest_of_files: Callable[[Sequence[Node]], int | None]) -> None:
        nodes = root.walk()
        self._mixtures = {
            node.step_id: node for node in nodes if isinstance(node, WeightedMix) and node.step_id
        }
        cycled = (
            [node.walk() for node in nodes if isinstance(node, Cycle)] if self._mixtures else []
        )
        self._cycled = {node.step_id for walk in cycled for node in walk}
        starts, sources, weights = {"": root}, list[str](), list[str]()
        for step, mixture in self._mixtures.items():
            for key, source, weight in zip(
                mixture.keys, mixture.inputs, mixture.weights, strict=True
            ):
                starts[f"{step}\n{key}"] = source
                sources.append(f"{step} {key} {weight != 0}")
                weights.append(f"{step} {key} {'function' if callable(weight) else weight}")
        self._regions = {
            key: [_digest(_steps(region(start))), digest_of_files(region(start))]
            for key, start in starts.items()
        }
        self._sources = _digest(iter(sorted(sources)))
        self._weights = _digest(iter(sorted(weights)))

    def journal(self, state: State) -> Journal:
        """For a shard that opens at `state`. It goes on remembering sources that were removed."""
        saved: dict[str, Any] = json.loads(state["outline"]) if state else {"regions": {}}
        has_gaps = saved.get("has_gaps") or not saved["regions"].keys() <= self._regions.keys()
        outline = {
            "regions": saved["regions"] | self._regions,
            "weights": self._weights,
            "dealt": [step for step, mixture in self._mixtures.items() if mixture.runs_once],
            "sources": self._sources,
            "has_gaps": has_gaps,
            "may_have_changed": bool(state) and self.may_have_changed(state),
        }
        return Journal(state, json.dumps(outline), has_gaps=has_gaps)

    def may_have_changed(self, state: State) -> bool:
        """Whether some of the epoch may have had other weights. Functions cannot be compared."""
        saved = json.loads(state["outline"])
        weights = (weight for mixture in self._mixtures.values() for weight in mixture.weights)
        differs = saved["may_have_changed"] or saved["weights"] != self._weights
        return differs or any(map(callable, weights))

    def misfit(self, state: State, shard: Shard, *, is_counted: bool) -> str | None:
        """Why a shard cannot go on from `state`. `is_counted` is as in `SavedCursor`."""
        saved = json.loads(state["outline"])
        if problem := self._changed_region(saved["regions"]):
            return problem
        if is_counted and saved["sources"] != self._sources:
            return (
                "the loader relies on the number of items that are left, so no source can come, go "
                "or lose its weight. It does in an epoch's last batches, and on ranks that are "
                'given as (rank, size) without uneven="keep"'
            )
        pages = [page for page in state["pages"] if page["step"] in self._mixtures]
        is_shared = any(page.get("shared_by", (0, 1))[1] > 1 for page in pages)
        is_dealt = not {*saved["dealt"]} <= {page["step"] for page in pages}
        if saved["weights"] != self._weights and (is_shared or is_dealt):
            return (
                "the mixture has changed, but a later step needs all of its items, so the shards "
                "are at different places in it. In a new run, put sharding_filter() straight after "
                "the SampleMultiplexer"
            )
        for page in {page["step"]: page for page in pages}.values():  # The last of each mixture.
            goes_on = self._mixtures[page["step"]].has_rounds and not is_counted
            if page.get("has_ended") and not goes_on and page["step"] not in self._cycled:
                keys = page["names"].split("\n")
                keys += sorted({*self._mixtures[page["step"]].keys} - {*keys})
                lottery = self._mixtures[page["step"]].lottery(keys, 0, shard, page["lottery"])
                if (slot := lottery.choose()) is not None:
                    return (
                        f"the mixture had given all its items of this epoch, so "
                        f"{_shown(keys[slot])} cannot join it before the next"
                    )
        return None

    def _changed_region(self, saved: dict[str, list[int | None]]) -> str | None:
        mixtures = {key.partition("\n")[0] for key in saved} & self._mixtures.keys()
        for key in saved.keys() ^ self._regions.keys():
            step, _, name = key.partition("\n")
            if name.startswith(UNNAMED) and step in mixtures:
                return "a source of the mixture that has no name has been added or removed"
        for key, (steps, files) in self._regions.items():
            their_steps, their_files = saved.get(key, (steps, files))
            if not key and their_steps != steps:
                return (
                    "with these sources, the steps after the mixture would be split in another way."
                    " Keep the sources alike in whether they are endless, shuffled or marked"
                )
            if (their_steps, their_files) != (steps, files):
                what = "steps" if their_steps != steps else "files"
                if not (name := key.partition("\n")[2]):
                    return "the pipe's files have changed in number or name since it was saved"
                return (
                    f"the {what} of {_shown(name)} have changed since this state was saved. Under "
                    "a new name, it would start from its beginning"
                )
        return None


def _shown(key: str) -> str:
    return f"unnamed {key.strip()}" if key.startswith(UNNAMED) else f"the source {key!r}"


def _steps(nodes: Sequence[Node]) -> Iterator[str]:
    """All that gives a place in a region its meaning: its steps, and how they are split."""
    mixed: set[Node] = set()
    for node in reversed(nodes):
        if is_changeable(node) or mixed.intersection(node.inputs):
            mixed.add(node)
        label = f"mixture {node.step_id}" if is_changeable(node) else label_without_function(node)
        # The shards of a mixture draw no lots for its items, whatever the plan says.
        lots = None if node in mixed else node.lots.name
        turns = isinstance(node, Cycle) and (node.turns_parts, node.turns_markers)
        aligned = node.aligned and node not in mixed
        yield repr((label, node.height, node.marked, aligned, lots, turns))


def _digest(lines: Iterator[str]) -> int:
    return zlib.crc32("\n".join(lines).encode(errors="replace"))
