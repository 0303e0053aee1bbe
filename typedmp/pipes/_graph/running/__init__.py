"""The two ways to run a graph: in shards for a loader, and by plain iteration."""

from typedmp.pipes._graph.running.iterating import all_items, iterate
from typedmp.pipes._graph.running.loadable import LoadableGraph

__all__ = ["LoadableGraph", "all_items", "iterate"]
