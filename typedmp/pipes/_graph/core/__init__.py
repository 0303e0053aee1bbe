"""Nodes, the cursors that run them, and the places that cursors resume from."""

from typedmp.pipes._graph.core.context import DispatchClient, Scope, ShardContext
from typedmp.pipes._graph.core.cursor import StepCursor
from typedmp.pipes._graph.core.errors import GAP, Attempts, Skipped, guarded, name_item, picklable
from typedmp.pipes._graph.core.journal import Journal, Page
from typedmp.pipes._graph.core.node import Counting, Has, Items, Lots, Node, State
from typedmp.pipes._graph.core.noting import with_noted_items
from typedmp.pipes._graph.core.places import (
    MARK_EVERY,
    Mark,
    Place,
    TrackedInput,
    data_has_changed,
    skip,
)
from typedmp.pipes._graph.core.reporting import Reporter, ShardReporter
from typedmp.pipes._graph.core.shards import WHOLE, Shard
from typedmp.pipes._graph.core.wrappers import repeated_scope, with_shared_draws, without_skipped

__all__ = [
    "GAP",
    "MARK_EVERY",
    "WHOLE",
    "Attempts",
    "Counting",
    "DispatchClient",
    "Has",
    "Items",
    "Journal",
    "Lots",
    "Mark",
    "Node",
    "Page",
    "Place",
    "Reporter",
    "Scope",
    "Shard",
    "ShardContext",
    "ShardReporter",
    "Skipped",
    "State",
    "StepCursor",
    "TrackedInput",
    "data_has_changed",
    "guarded",
    "name_item",
    "picklable",
    "repeated_scope",
    "skip",
    "with_noted_items",
    "with_shared_draws",
    "without_skipped",
]
