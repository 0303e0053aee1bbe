"""What a user implements to share a new kind of device or container."""

from typing import Protocol, Self, TypeVar

from torch import Tensor

H = TypeVar("H")
S = TypeVar("S")


class Transport(Protocol[H]):
    """Carries the tensors of one device type between processes, as handles of type `H`.

    The transport is pickled along with its handles, so only the sender has to register it.

    Example:
        >>> from typedmp.sharing import register_transport
        >>> class ThroughHost:
        ...     device_type = "xpu"
        ...
        ...     def share(self, tensor):
        ...         return tensor.cpu()
        ...
        ...     def open(self, handle):
        ...         return handle.to("xpu")
        ...
        ...     def release(self, handle):
        ...         pass
        >>> undo = register_transport(ThroughHost())
        >>> undo()
    """

    @property
    def device_type(self) -> str:
        """The `torch.device.type` that this transport serves."""
        ...

    def share(self, tensor: Tensor, /) -> H:
        """A picklable handle on `tensor`. Queues and the loader pass only plain dense tensors."""
        ...

    def open(self, handle: H, /) -> Tensor:
        """The tensor behind `handle`, in this process."""
        ...

    def release(self, handle: H, /) -> None:
        """Free what `handle` holds. Also called when the message it was made for fails."""


class Shareable(Protocol[S]):
    """A container that crosses processes as a state of type `S`, without copying its tensors.

    The state is any picklable structure. Leave out what cannot cross, such as locks and caches.

    Example:
        >>> from typedmp.sharing import Shareable
        >>> class Replay(Shareable):
        ...     def __init__(self, frames):
        ...         self.frames = frames
        ...
        ...     def shared_state(self):
        ...         return self.frames
        ...
        ...     @classmethod
        ...     def from_shared_state(cls, state):
        ...         return cls(state)
        >>> Replay.from_shared_state(Replay([1, 2]).shared_state()).frames
        [1, 2]
    """

    def shared_state(self) -> S:
        """The tensors and other values from which to rebuild this object."""
        ...

    @classmethod
    def from_shared_state(cls, state: S, /) -> Self:
        """Rebuild the object in the receiving process."""
        ...
