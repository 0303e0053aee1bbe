"""What a pipe is made of: immutable nodes, and the cursors that run them.

`core` defines nodes and cursors, `steps` has a node for each step, `planning` decides where a graph
is split, and `running` runs it for a loader or a plain loop.

A node's `run` is a generator. It opens its inputs through its cursor, and sets
`cursor.snapshot` to a function that tells where it stands. Three rules hold for every node:

- A snapshot is small plain data and never holds an item. A node with a buffer remembers a place
  before its oldest item, and refills the buffer by reading from there.
- A snapshot is right whenever the generator is suspended or has finished.
- All shards of a node together give each of its items once. A node says in `divides` whether it
  can make a shard from shards of its inputs. If not, every shard runs it whole and picks its items.

Nodes do not know their items' types, which `IterDataPipe` tracks: here an item is `Any`.
"""

from typedmp.pipes._graph.core import Has, Items, Node, Shard, State, StepCursor, TrackedInput
from typedmp.pipes._graph.steps.elementwise import Map
from typedmp.pipes._graph.steps.flattening import Contents, FlatMap, Listing, Members
from typedmp.pipes._graph.steps.grouping import Runs

__all__ = [
    "Contents",
    "FlatMap",
    "Has",
    "Items",
    "Listing",
    "Map",
    "Members",
    "Node",
    "Runs",
    "Shard",
    "State",
    "StepCursor",
    "TrackedInput",
]
