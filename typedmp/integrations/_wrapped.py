"""Runs our loader inside the wrapper that Accelerate makes when it prepares a loader.

The wrapper keeps a torch loader as its `base_dataloader`, and ours takes that place. The wrapper
still gives each process its share, moves batches to the device and marks the end of an epoch. To
know which batch is the last, it reads one step ahead of the training loop.
"""

import copy
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from typedmp._errors import LoaderWarning
from typedmp._loader import (
    DataLoader,
    Options,
    check_options,
    is_foreign,
    read_state,
    set_options,
    state_of,
    write_state,
)
from typedmp.integrations._versions import check_attributes, comes_from, warn_unrecognised

B_co = TypeVar("B_co", covariant=True)

_SHARE_ARGUMENTS = ("dataset", "sampler", "batch_sampler", "batch_size", "drop_last")
"""What Accelerate changes to give a process its share."""
_WRAPPER_ATTRIBUTES = ("iteration", "skip_batches", "set_epoch", "_drop_last")
"""What we read or set on the wrapper."""

# Any, throughout: Accelerate has no types, and a state is plain data of mixed types.


class WrappedLoader(Generic[B_co]):
    """Accelerate's wrapper, and the copy of our loader that runs inside it."""

    def __init__(self, wrapper: Any, loader: DataLoader[Any, B_co]) -> None:
        if not is_wrapper(wrapper):
            raise TypeError(
                f"Accelerate prepared a {type(wrapper).__name__}, which typedmp cannot run inside"
            )
        effect = "Skipping batches and resuming may give the wrong batches"
        check_attributes("accelerate", wrapper, _WRAPPER_ATTRIBUTES, effect)
        self.wrapper: Any = wrapper
        self.given_batch_size: int | None = loader.batch_size
        self.loader: DataLoader[Any, B_co] = copy.copy(loader)
        share = {name: getattr(wrapper.base_dataloader, name) for name in _SHARE_ARGUMENTS}
        vars(self.loader).update(share)
        set_options(self.loader, host_rank=_share_of(wrapper))
        options = Options.of(self.loader)
        check_options(options)
        self._is_map_style = options.kind == "map"
        sampler: Any = options.samplers()[-1]
        if loader.seed is not None and not is_foreign(sampler) and hasattr(sampler, "generator"):
            # Accelerate gives the sampler a generator, but the order has to come from the seed.
            sampler.generator = wrapper.rng_types = None
        self._order_repeats = not is_foreign(sampler) or comes_from("accelerate", sampler)
        self._batches_per_step = _batches_per_step(wrapper)
        self._state_at_last_step: dict[str, Any] | None = None
        self._resumes = self._resumes_in_mid_epoch = False
        self._base = _BaseLoader(self.loader, self._batches_per_step)
        wrapper.base_dataloader = self._base
        wrapper.use_stateful_dataloader = False

    def run_epoch(self, skip: int) -> Iterator[B_co]:
        """The next epoch, without its first `skip` batches."""
        wrapper, base, epoch = self.wrapper, self._base, getattr(self.wrapper, "iteration", 0)
        if skip and self._resumes_in_mid_epoch:
            raise ValueError(
                "this loader resumes from a loaded state, so skip_first_batches would skip twice"
            )
        state_of(self.loader).skip_next(skip * self._batches_per_step if self._is_map_style else 0)
        wrapper.skip_batches = 0 if self._is_map_style else skip
        base.replay_is_exact = self._resumes and self._is_map_style and self._order_repeats
        self._resumes = self._resumes_in_mid_epoch = base.was_iterated = False
        for step, batch in enumerate(wrapper):
            if step == 0 and not base.was_iterated:
                found = f"its {type(wrapper).__name__} does not read base_dataloader"
                warn_unrecognised("accelerate", found, "The batches do not come from typedmp")
            is_last = getattr(wrapper, "end_of_dataloader", False)
            self._state_at_last_step = None if is_last else base.state_before_read_ahead
            yield batch
        self._state_at_last_step = None
        wrapper.iteration = epoch + 1  # it does not count an epoch that had no batches left

    def set_epoch(self, epoch: int) -> None:
        self.wrapper.set_epoch(epoch)
        self.loader.set_epoch(epoch)
        self._state_at_last_step = None

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the training loop got."""
        now = self.loader.state_dict()
        if self._state_at_last_step is None:
            return now
        saved = read_state(self._state_at_last_step)[0]
        generators = read_state(now)[0].position.generators
        position = saved.position
        if self._is_map_style and "torch" in position.generators.keys() & generators:
            # The model draws from torch's generator too. Its state from before this step would
            # make the resumed run repeat the step's dropout.
            position.generators["torch"] = generators["torch"]
        return write_state(saved, map(int, now.get("ranks", ())), {position.rank: saved})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)
        # Not the given state's, which `strict_resume=False` may have moved to the next epoch.
        position = read_state(self.loader.state_dict())[0].position
        self.wrapper.iteration = position.epoch
        self._state_at_last_step = None
        self._resumes, self._resumes_in_mid_epoch = True, position.running


class _BaseLoader:
    """Our loader as the wrapper sees it. It notes the state before each step that is read ahead."""

    def __init__(self, loader: DataLoader[Any, object], batches_per_step: int) -> None:
        self.state_before_read_ahead: dict[str, Any] | None = None
        self.replay_is_exact = self.was_iterated = False
        self._loader, self._batches_per_step = loader, batches_per_step

    def __iter__(self) -> Iterator[object]:
        self.was_iterated = True
        if not self.replay_is_exact:
            return self._noting_states(iter(self._loader))
        with warnings.catch_warnings():  # the loader cannot know that Accelerate's samplers repeat
            warnings.filterwarnings("ignore", ".* has no usable state_dict, so", LoaderWarning)
            return self._noting_states(iter(self._loader))

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> object:
        # If it found `state_dict`, the wrapper would take states too, at the wrong moments.
        if name in ("state_dict", "_loader"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def _noting_states(self, batches: Iterator[object]) -> Iterator[object]:
        for count, batch in enumerate(batches, 1):
            yield batch
            if count % self._batches_per_step == 0:
                self.state_before_read_ahead = self._loader.state_dict()


def is_wrapper(loader: object) -> bool:
    return comes_from("accelerate", loader) and "base_dataloader" in vars(loader)


def _share_of(wrapper: Any) -> int:
    """Which share of the indices Accelerate has given this process.

    Of a stream, every process reads the whole and must draw alike, or only the first reads.
    """
    base = wrapper.base_dataloader
    samplers = base.batch_sampler, base.sampler
    shares = (getattr(each, "process_index", None) for each in samplers)
    return next((share for share in shares if isinstance(share, int)), 0)


def _batches_per_step(wrapper: Any) -> int:
    """With `dispatch_batches`, the first process reads a batch for each process and sends it."""
    dispatches = "slice_fn" in vars(wrapper)
    if not dispatches or wrapper.split_batches or getattr(wrapper, "submesh_tp", None):
        return 1
    return int(wrapper.state.num_processes)
