"""`cycle`: reading one input several times."""

from dataclasses import replace
from functools import partial

from typedmp._random import mix
from typedmp.pipes._graph.core import Counting, Has, Items, Node, Shard, State, StepCursor
from typedmp.pipes._graph.steps.forking import forks_of
from typedmp.pipes._graph.steps.markers import Dispatch


class Cycle(Node):
    """Reads its input again and again.

    In each lap a shard takes the part that its neighbour had in the one before. Otherwise the
    items of a small part would come round more often than others.
    """

    carries_skipped = True
    turns_parts = True
    turns_markers = False
    """Whether the parts that markers keep go round too."""
    is_read_whole = False
    """Whether it is split after its laps, since parts of unequal size could not go round."""

    def __init__(self, source: Node, count: int | None) -> None:
        self._count = count
        super().__init__(f"cycle({'' if count is None else count})", source)
        # Tells nested cycles apart. Those on branches of one fork must agree, to stay in step.
        nested = sum(isinstance(node, Cycle) for node in source.walk())
        self._level = -nested if forks_of(source) else self.height

    def never_ends(self) -> bool:
        return self._count is None or (self._count > 0 and self.source.endless)

    def count(self, counting: Counting) -> int | None:
        if self._count is None:
            return 0 if self.source.length() == 0 else None
        shard, total = counting.shard, 0
        for turn in range(shard.count):
            if (length := counting.of(self.source, shard.loosely(turn * self.turns_parts))) is None:
                return None
            total += length * Shard(turn, shard.count).among(self._count)
        return total

    def divides(self, shard: Shard) -> bool:
        return not (shard.exact or self.is_read_whole) and Has.WORK in self.has

    def run(self, at: StepCursor, saved: State) -> Items:
        lap, start = saved or (0, None)
        parts = at.part.count if self.turns_markers else at.shard.count
        empty_laps = -1 if saved else 0
        while lap != self._count:
            if self._count is None and empty_laps >= parts:
                if not self._has_any_item(at, lap, parts):
                    return
                empty_laps = 0
            source = self._open(at, lap, lap, start)
            at.snapshot = partial(_in_lap, lap, source)
            for item in source.items:
                empty_laps = -1
                yield item
            at.release(source)
            lap, empty_laps, start = lap + 1, empty_laps + 1, None

    def _open(self, at: StepCursor, lap: int, turn: int, start: State) -> StepCursor:
        scope = replace(at.scope, lap=mix(at.scope.lap, self._level, lap)) if lap else at.scope
        if self.turns_markers:
            scope = scope.turned(turn)
        return at.open(self.source, start, at.shard.loosely(turn * self.turns_parts), scope)

    def _has_any_item(self, at: StepCursor, lap: int, parts: int) -> bool:
        """Whether any part of a lap has an item. Shuffles may have given this shard empty files."""
        if parts == 1 or any(node.runs_once or isinstance(node, Dispatch) for node in self.walk()):
            return False  # A source that is read only once cannot be tried.
        for turn in range(parts):
            source = self._open(at, lap, turn, None)
            try:
                with at.reread():
                    if any(True for _ in source.items):
                        return True
            finally:
                at.release(source)
        return False


def _in_lap(lap: int, source: StepCursor) -> State:
    return [lap, source.state()]
