"""How the methods get from a pipe to its node, and from a new node to a pipe."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from torch.utils.data import IterableDataset

from typedmp.pipes._graph import Node

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)


class PipeBase(IterableDataset[T_co]):
    """What the methods need of `IterDataPipe`, which defines both."""

    def __typedmp_node__(self) -> Node:
        raise NotImplementedError

    def __typedmp_add_step__(self, step: Callable[[Node], Node]) -> IterDataPipe[Any]:
        raise NotImplementedError


def node_of(pipe: Any) -> Node:
    kind: type = pipe.__class__
    if not issubclass(kind, PipeBase):
        is_map = hasattr(pipe, "to_iter_datapipe")
        remedy = "call to_iter_datapipe()" if is_map else "wrap it in IterableWrapper"
        raise TypeError(f"expected an IterDataPipe, not a {kind.__name__}: {remedy}")
    node: Node = pipe.__typedmp_node__()
    return node


def pipe_after(pipe: PipeBase[object], node: Node) -> IterDataPipe[Any]:
    """The pipe of a node that reads `pipe`."""
    return pipe.__typedmp_add_step__(lambda _: node)
