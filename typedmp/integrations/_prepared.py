"""The loader that a program under Accelerate iterates over."""

import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch.utils.data

from typedmp._engine import LoaderStats
from typedmp.integrations._wrapped import WrappedLoader

B_co = TypeVar("B_co", covariant=True)

# Accelerate finds the loaders among the arguments of `prepare` by this class. Checkers are not told
# of it, because they would then accept attributes and uses that only torch's own loader has.
if TYPE_CHECKING:

    class _TorchLoader: ...

else:

    class _TorchLoader(torch.utils.data.DataLoader):
        __init__ = object.__init__


class PreparedLoader(_TorchLoader, Generic[B_co]):
    """This process's batches, on the accelerator's device. `prepare_loader` makes one.

    At run time it is an instance of torch's `DataLoader`, and has the other attributes of a loader
    that Accelerate has prepared, such as `total_batch_size`.

    Example:
        >>> import typedmp
        >>> from accelerate import Accelerator
        >>> from typedmp.integrations import prepare_loader
        >>> loader = prepare_loader(Accelerator(cpu=True), typedmp.DataLoader(range(6), 2))
        >>> [batch.tolist() for batch in loader.skip_first_batches(1)]
        [[2, 3], [4, 5]]
    """

    _is_accelerate_prepared = True  # so that no accelerator prepares it again

    def __init__(self, wrapped: WrappedLoader[B_co], skip: int = 0) -> None:
        self._wrapped, self._skip = wrapped, skip

    def __iter__(self) -> Iterator[B_co]:
        """Start the next epoch."""
        return self._wrapped.run_epoch(self._skip)

    def __len__(self) -> int:
        """The number of batches that this process gets in an epoch."""
        return max(len(self._wrapped.wrapper) - self._skip, 0)

    @property
    def dataset(self) -> Any:  # Any: Accelerate may have wrapped or split the one given
        """The dataset that this process reads."""
        return self._wrapped.loader.dataset

    def set_epoch(self, epoch: int) -> None:
        """Choose the number of the next epoch.

        Args:
            epoch: It is also passed to the `set_epoch` of the sampler and the dataset.
        """
        self._wrapped.set_epoch(operator.index(epoch))

    def skip_first_batches(self, num_batches: int) -> "PreparedLoader[B_co]":
        """The same loader, without the start of each epoch.

        A map-style dataset's skipped samples are not loaded. `accelerator.skip_first_batches`
        calls this.

        Args:
            num_batches: How many of this process's batches to leave out.

        Raises:
            ValueError: If `num_batches` is negative.
        """
        if operator.index(num_batches) < 0:
            raise ValueError(f"num_batches must not be negative, but is {num_batches}")
        return PreparedLoader(self._wrapped, self._skip + operator.index(num_batches))

    # Any: a state is plain data of mixed types.
    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered. After an epoch's last, the next epoch."""
        return self._wrapped.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        """Make the next epoch continue from a saved position.

        Args:
            state_dict: What `state_dict()` returned.

        Raises:
            StateError: If the state does not fit this loader, which is then left as it was.
        """
        self._wrapped.load_state_dict(state_dict)

    def stats(self) -> LoaderStats:
        """Counts and times so far. Print the result to see the bottleneck."""
        return self._wrapped.loader.stats()

    def close(self) -> None:
        """End all workers. The loader can be iterated again afterwards."""
        self._wrapped.loader.close()

    if not TYPE_CHECKING:  # so that a misspelt name is still a type error

        def __getattr__(self, name: str) -> object:
            # Only code that copies a loader's arguments into torch's reads this deprecated name.
            if name == "pin_memory_device":
                raise TypeError(
                    "this would rebuild a typedmp loader as torch's, with other batches. To skip"
                    " batches, call accelerator.skip_first_batches(loader, n), and not the"
                    " function accelerate.skip_first_batches."
                )
            if name.startswith("__") or name == "_wrapped":
                raise AttributeError(name)
            if name == "batch_size":  # the wrapper says None; DeepSpeed needs the number
                return self._wrapped.given_batch_size
            return getattr(self._wrapped.wrapper, name)


def wrapped_in(loader: PreparedLoader[B_co]) -> WrappedLoader[B_co]:
    wrapped: WrappedLoader[B_co] = vars(loader)["_wrapped"]
    return wrapped
