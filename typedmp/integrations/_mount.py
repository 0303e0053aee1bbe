"""Puts our loader in the place of the stock one inside the shell that Accelerate prepares.

The shell goes on splitting the data, moving batches and marking the end of an epoch.
"""

import copy
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from typedmp._errors import LoaderWarning
from typedmp._loader import checkpoint
from typedmp._loader.loader import DataLoader
from typedmp._loader.options import Options
from typedmp._loader.order import is_foreign
from typedmp._loader.session import Session

B_co = TypeVar("B_co", covariant=True)

_SOURCE = ("dataset", "sampler", "batch_sampler", "batch_size", "drop_last")
"""What Accelerate changes to give a process its share."""

# Any, throughout: Accelerate has no types, and a state is plain data of mixed types.


class Mount(Generic[B_co]):
    """A shell, and the copy of a loader that now runs inside it."""

    def __init__(self, shell: Any, loader: DataLoader[Any, B_co]) -> None:
        if not is_shell(shell):
            raise TypeError(
                f"Accelerate prepared a {type(shell).__name__}, which typedmp cannot run inside"
            )
        self.shell: Any = shell
        self.loader: DataLoader[Any, B_co] = copy.copy(loader)
        vars(self.loader).update({name: getattr(shell.base_dataloader, name) for name in _SOURCE})
        options = Options.of(self.loader)
        options.check()
        self._indexed = options.kind == "map"
        self._group = _batches_per_step(shell)
        innermost = options.samplers()[-1]
        if (
            loader.seed is not None
            and not is_foreign(innermost)
            and hasattr(innermost, "generator")
        ):
            # Accelerate gives the sampler a generator, from which the order would be drawn.
            innermost.generator = shell.rng_types = None
        self._repeats = not is_foreign(innermost) or _is_accelerates(innermost)
        self._delivered: dict[str, Any] | None = None
        self._resuming = False
        self._base = _Base(self.loader, self._group)
        shell.base_dataloader = self._base
        shell.use_stateful_dataloader = False

    def run(self, skip: int) -> Iterator[B_co]:
        """One pass, without its first `skip` batches."""
        shell, epoch = self.shell, self.shell.iteration
        if skip and self._resuming:
            raise ValueError(
                "this loader resumes from a loaded state, so skip_first_batches would skip twice"
            )
        session: Session = vars(self.loader)["_session"]
        session.skip(skip * self._group if self._indexed else 0)
        shell.skip_batches = 0 if self._indexed else skip
        self._base.replays_exactly = self._resuming and self._indexed and self._repeats
        self._resuming = False
        for batch in shell:
            self._delivered = None if shell.end_of_dataloader else self._base.before_read_ahead
            yield batch
        self._delivered = None
        shell.iteration = epoch + 1  # it does not count a pass that had nothing left

    def set_epoch(self, epoch: int) -> None:
        self.shell.set_epoch(epoch)
        self.loader.set_epoch(epoch)
        self._delivered = None

    def state(self) -> dict[str, Any]:
        """The position after the last batch delivered, which the shell has read beyond."""
        now = self.loader.state_dict()
        if self._delivered is None:
            return now
        position = copy.deepcopy(self._delivered["position"])
        if (
            self._indexed
            and "torch" in position["generators"].keys() & now["position"]["generators"]
        ):
            # The model draws from it too, so an older state would repeat a step's dropout.
            position["generators"]["torch"] = now["position"]["generators"]["torch"]
        return checkpoint.write(now["loader"], position)

    def load(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)
        self.shell.iteration = state["position"]["epoch"]
        self._delivered, self._resuming = None, state["position"]["running"]


class _Base:
    """The loader as the shell sees it. It notes the state before each step that is read ahead."""

    def __init__(self, loader: DataLoader[Any, object], group: int) -> None:
        self.before_read_ahead: dict[str, Any] | None = None
        self.replays_exactly = False
        self._loader, self._group = loader, group

    def __iter__(self) -> Iterator[object]:
        if not self.replays_exactly:
            return self._noting_states(iter(self._loader))
        with warnings.catch_warnings():  # the loader cannot know that Accelerate's samplers repeat
            warnings.filterwarnings("ignore", ".* has no usable state_dict", LoaderWarning)
            return self._noting_states(iter(self._loader))

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> object:
        # If it found `state_dict`, the shell would take states too, and not at the right moments.
        if name in ("state_dict", "_loader"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def _noting_states(self, batches: Iterator[object]) -> Iterator[object]:
        for count, batch in enumerate(batches, 1):
            yield batch
            if count % self._group == 0:
                self.before_read_ahead = self._loader.state_dict()


def is_shell(loader: object) -> bool:
    return _is_accelerates(loader) and "base_dataloader" in vars(loader)


def _is_accelerates(value: object) -> bool:
    return any(each.__module__ == "accelerate.data_loader" for each in type(value).__mro__)


def _batches_per_step(shell: Any) -> int:
    """A shell that dispatches reads a batch for each process on the first, and sends them out."""
    if "slice_fn" not in vars(shell) or shell.split_batches or shell.submesh_tp:
        return 1
    return int(shell.state.num_processes)
