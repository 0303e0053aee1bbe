"""The loader that a program under Accelerate iterates over."""

import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from typedmp._engine.stats import LoaderStats
from typedmp.integrations._mount import Mount

B_co = TypeVar("B_co", covariant=True)


class PreparedLoader(Generic[B_co]):
    """What `prepare_loader` returns: this process's batches, on the accelerator's device.

    Other attributes of Accelerate's own prepared loader, such as `total_batch_size`, are there at
    run time.
    """

    def __init__(self, mount: Mount[B_co], skip: int = 0) -> None:
        self._mount, self._skip = mount, skip

    def __iter__(self) -> Iterator[B_co]:
        """Start the next epoch."""
        return self._mount.run(self._skip)

    def __len__(self) -> int:
        """The number of batches that this process gets in an epoch."""
        return max(len(self._mount.shell) - self._skip, 0)

    @property
    def dataset(self) -> Any:  # Any: Accelerate may have wrapped or split the one given
        """The dataset that this process reads."""
        return self._mount.loader.dataset

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the number of the next pass."""
        self._mount.set_epoch(operator.index(epoch))

    def skip_first_batches(self, num_batches: int) -> "PreparedLoader[B_co]":
        """The same loader, leaving out the start of each pass.

        A map-style dataset's skipped samples are not loaded. `accelerator.skip_first_batches`
        calls this.
        """
        if operator.index(num_batches) < 0:
            raise ValueError(f"num_batches must not be negative, but is {num_batches}")
        return PreparedLoader(self._mount, self._skip + operator.index(num_batches))

    # Any: a state is plain data of mixed types.
    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered. After an epoch's last, the next epoch."""
        return self._mount.state()

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        """Make the next pass continue from a saved position, or raise `StateError`."""
        self._mount.load(state_dict)

    def stats(self) -> LoaderStats:
        """Counts and times so far. Print the result to see the bottleneck."""
        return self._mount.loader.stats()

    def close(self) -> None:
        """End all workers. The loader can be iterated again afterwards."""
        self._mount.loader.close()

    if not TYPE_CHECKING:  # so that a misspelt name is still a type error

        def __getattr__(self, name: str) -> object:
            # Only code that copies a loader's arguments into torch's reads this deprecated name.
            if name == "pin_memory_device":
                raise TypeError(
                    "this would rebuild a typedmp loader as torch's, with other batches. To skip"
                    " batches, call accelerator.skip_first_batches(loader, n), and not the"
                    " function accelerate.skip_first_batches."
                )
            if name.startswith("__") or name == "_mount":
                raise AttributeError(name)
            return getattr(self._mount.shell, name)
