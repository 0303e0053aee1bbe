"""Runs our loader inside the wrapper that Accelerate makes when it prepares a loader.

The wrapper keeps a torch loader as its `base_dataloader`, and ours takes that place. The wrapper
still gives each process its share, moves batches to the device and marks the end of an epoch. To
know which batch is the last, it reads one step ahead of the training loop.
"""

import copy
import itertools
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

from typedmp._devices import to_device
from typedmp._engine import MOST_BEHIND, Ranks
from typedmp._errors import StateError
from typedmp._loader import (
    DataLoader,
    Options,
    check_options,
    is_foreign,
    kind_of,
    read_state,
    set_options,
    state_of,
    write_state,
)
from typedmp.integrations._dispatching import Dispatch
from typedmp.integrations._versions import comes_from, lacking, unrecognised

B_co = TypeVar("B_co", covariant=True)

_SHARE_ARGUMENTS = ("dataset", "sampler", "batch_sampler", "batch_size", "drop_last")
"""What Accelerate changes to give a process its share."""
_WRAPPER_ATTRIBUTES = ("iteration", "skip_batches", "set_epoch", "_drop_last")
"""What we read or set on the wrapper."""

# Any, throughout: Accelerate has no types, and a state is plain data of mixed types.


class WrappedLoader(Generic[B_co]):
    """Accelerate's wrapper, and the copy of our loader that runs inside it."""

    def __init__(
        self, wrapper: Any, loader: DataLoader[Any, B_co], *, keeps_order: bool = False
    ) -> None:
        """With `keeps_order`, the processes take turns at one process's batches of a pipe."""
        if not is_wrapper(wrapper):
            raise TypeError(
                f"Accelerate prepared a {type(wrapper).__name__}, which typedmp cannot run inside"
            )
        if found := lacking(wrapper, _WRAPPER_ATTRIBUTES):
            effect = "Skipping batches and resuming would give the wrong batches"
            raise TypeError(unrecognised("accelerate", found, effect))
        self.wrapper: Any = wrapper
        self.given_batch_size: int | None = loader.batch_size
        self.loader: DataLoader[Any, B_co] = _with_its_share(loader, wrapper)
        turns, shard = None, wrapper.base_dataloader.dataset
        self._split = self._unsplit = self.loader
        """They differ for a pipe that we split. Checkpoints of 0.2.0 count the second's batches."""
        if (pipe := hidden_pipe(shard)) is not None:
            self._unsplit = copy.copy(self.loader)
            # Hidden, it would be read whole by every worker, and shuffled apart by each process.
            vars(self.loader)["dataset"], place = pipe, (shard.process_index, shard.num_processes)
            if keeps_order:
                turns = Ranks(*place)
            else:
                set_options(self.loader, distributed=place[1] == Ranks.current().size or place)
        options = Options.of(self.loader)
        check_options(options)
        self._is_map_style = options.kind == "map"
        sampler: Any = options.samplers()[-1]
        if loader.seed is not None and not is_foreign(sampler) and hasattr(sampler, "generator"):
            # Accelerate gives the sampler a generator, but the order has to come from the seed.
            sampler.generator = wrapper.rng_types = None
        # Accelerate makes the processes shuffle alike through a sampler's `generator` alone.
        is_split = hasattr(options.index_sampler, "process_index")
        self._needs_a_shared_seed = bool(turns) or (is_split and comes_from("typedmp", sampler))
        is_seeded = loader.seed is not None
        self._dispatch = Dispatch(wrapper, is_seeded) if "slice_fn" in vars(wrapper) else None
        self._base = _BaseLoader(self.loader, self._dispatch, turns)
        self._batches_ahead = 0
        self._resumes_in_mid_epoch = self._is_in_a_loop = False
        self._finished_epoch: int | None = None
        """The one whose last step saved the loaded state."""
        self._has_nothing_left = False
        self.epochs_ahead: int = 0
        """How far the loader's epochs are ahead of the numbers that `set_epoch` is given."""
        if options.distributed or turns:
            # Or `gather_for_metrics` would cut the last batch as if Accelerate had split the data.
            vars(wrapper)["_drop_last"] = True
        wrapper.base_dataloader = self._base
        wrapper.use_stateful_dataloader = False

    def run_epoch(self, skip: int) -> Iterator[B_co]:
        """The next epoch, without its first `skip` batches."""
        wrapper, base, epoch = self.wrapper, self._base, self.wrapper.iteration
        self._finished_epoch = None
        if self._has_nothing_left:
            self._has_nothing_left = False
            return
        if skip and self._resumes_in_mid_epoch:
            raise ValueError(
                "this loader resumes from a loaded state, so skip_first_batches would skip twice"
            )
        if not skip:
            self._split_from_the_next_epoch()
        if self._needs_a_shared_seed:
            state_of(self.loader).share_a_seed(Options.of(self.loader))
        state_of(self.loader).skip_next(skip * base.per_step if self._is_map_style else 0)
        wrapper.skip_batches = read = 0 if self._is_map_style else skip
        self._resumes_in_mid_epoch = base.was_iterated = False
        for step, batch in enumerate(wrapper, read + 1):
            if step == read + 1 and not base.was_iterated:
                found = f"its {type(wrapper).__name__} does not read base_dataloader"
                effect = "The batches would not come from typedmp"
                raise TypeError(unrecognised("accelerate", found, effect))
            self._batches_ahead = max(base.batches - step * base.per_step, 0)
            if base.real_samples:
                wrapper._typedmp_real_samples = base.real_samples[-2 if self._batches_ahead else -1]
            self._is_in_a_loop = True
            yield self._finished(batch)
        self._batches_ahead, self._is_in_a_loop = 0, False
        wrapper.iteration = epoch + 1  # it does not count an epoch that had no batches left

    def set_epoch(self, epoch: int) -> None:
        self._has_nothing_left = epoch + self.epochs_ahead == self._finished_epoch
        if not self._has_nothing_left:
            self.wrapper.set_epoch(epoch + self.epochs_ahead)
            self.loader.set_epoch(epoch + self.epochs_ahead)
            self._batches_ahead, self._is_in_a_loop = 0, False

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the training loop got."""
        state = self._position()
        if not self._is_in_a_loop or state["position"]["running"]:
            return state
        return _with_position(state, in_last_step=True)  # The wrapper has already met the end.

    def _position(self) -> dict[str, Any]:
        if not self._batches_ahead:
            return self.loader.state_dict()
        if (noted := self._base.state_before_read_ahead) is None:
            return self.loader.state_dict(behind=self._batches_ahead)
        if isinstance(noted, StateError):
            raise noted
        # The model draws from torch's generator too. Its state from before this step would make
        # the resumed run repeat the step's dropout.
        now = read_state(self.loader.state_dict())[0].position
        return _with_position(noted, generators=now.generators)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        is_unsplit = read_state(state)[0].signature.get("kind of dataset") == "iterable"
        loader = self._unsplit if is_unsplit else self._split
        loader.load_state_dict(state)
        self._use(loader)
        # Not the given state's, which `strict_resume=False` may have moved to the next epoch.
        position = state_of(self.loader).next.position
        self.wrapper.iteration = position.epoch
        self._batches_ahead = 0
        self._resumes_in_mid_epoch = position.running
        self._finished_epoch = position.epoch - 1 if position.in_last_step else None
        self._is_in_a_loop = self._has_nothing_left = False

    def count_unsplit_batches(self) -> None:
        """The batches that the next epoch skips were those of Accelerate's own split."""
        self._use(self._unsplit)

    def _use(self, loader: DataLoader[Any, B_co]) -> None:
        self.loader = self._base.loader = loader

    def _split_from_the_next_epoch(self) -> None:
        """Only the rest of a saved epoch is read as the run that saved it did."""
        position = state_of(self.loader).next.position
        if self.loader is not self._split and not position.running:
            self.loader.close()
            self._use(self._split)
            self.loader.set_epoch(position.epoch)

    def _finished(self, batch: Any) -> B_co:
        if self._dispatch is not None:
            batch = self._dispatch.received(batch)
        elif (device := getattr(self.wrapper, "device", None)) is not None:
            # Accelerate leaves a dataclass where it is.
            batch = to_device(batch, device, getattr(self.wrapper, "_non_blocking", False))
        finished: B_co = batch
        return finished


class _BaseLoader:
    """Our loader as the wrapper sees it. It notes how far the wrapper has read."""

    def __init__(
        self, loader: DataLoader[Any, object], dispatch: Dispatch | None, turns: Ranks | None
    ) -> None:
        """With `turns`, each of those processes reads every batch, and keeps one of each step."""
        self.batches = 0
        self.per_step = dispatch.batches_per_step if dispatch else turns.size if turns else 1
        self.real_samples: deque[slice] = deque(maxlen=2)
        """Of the last two batches, unless Accelerate splits the data."""
        self.state_before_read_ahead: dict[str, Any] | StateError | None = None
        """Only where a step has more batches than `state_dict(behind=)` can go back."""
        self.was_iterated = False
        self.loader, self._dispatch, self._turns = loader, dispatch, turns

    def __iter__(self) -> Iterator[object]:
        self.was_iterated, self.batches = True, 0
        batches = self._noted(iter(self.loader))
        return batches if self._turns is None else self._in_turn(batches, self._turns)

    def __len__(self) -> int:
        return len(self.loader) if self._turns is None else -(-len(self.loader) // self.per_step)

    def __getattr__(self, name: str) -> object:
        # If it found `state_dict`, the wrapper would take states too, at the wrong moments.
        if name in ("state_dict", "loader"):
            raise AttributeError(name)
        return getattr(self.loader, name)

    def _noted(self, batches: Iterator[object]) -> Iterator[object]:
        loader = self.loader
        is_split = Options.of(loader).data_ranks().size > 1
        for batch in batches:
            self.batches += 1
            if is_split:
                self.real_samples.append(state_of(loader).real_samples())
            yield batch if self._dispatch is None else self._dispatch.to_send(batch)
            if self.per_step > MOST_BEHIND and self.batches % self.per_step == 0:
                try:
                    self.state_before_read_ahead = loader.state_dict()
                except StateError as error:  # it matters only if the program saves
                    self.state_before_read_ahead = error

    def _in_turn(self, batches: Iterator[object], turns: Ranks) -> Iterator[object]:
        while step := list(itertools.islice(batches, turns.size)):
            self.real_samples.append(slice(None if turns.rank < len(step) else 0))
            yield step[turns.rank % len(step)]


def _with_position(state: dict[str, Any], **fields: Any) -> dict[str, Any]:
    saved = read_state(state)[0]
    saved = saved._replace(position=replace(saved.position, **fields))
    return write_state(saved, map(int, state.get("ranks", ())), {saved.position.rank: saved})


def is_wrapper(loader: object) -> bool:
    return comes_from("accelerate", loader) and "base_dataloader" in vars(loader)


def hidden_pipe(dataset: Any) -> Any:
    """The pipe of which Accelerate would have each process read all, and keep a part. Or None."""
    inner = getattr(dataset, "dataset", None) if comes_from("accelerate", dataset) else None
    return inner if kind_of(inner) == "pipe" else None


def _with_its_share(given: DataLoader[Any, B_co], wrapper: Any) -> DataLoader[Any, B_co]:
    """A copy of the loader that gives what the wrapper's own would have given this process."""
    loader, base = copy.copy(given), wrapper.base_dataloader
    vars(loader).update({name: getattr(base, name) for name in _SHARE_ARGUMENTS})
    # Of a stream, every process reads the whole and must draw alike, or only the first reads.
    shares = (getattr(each, "process_index", None) for each in (base.batch_sampler, base.sampler))
    set_options(loader, host_rank=next((each for each in shares if isinstance(each, int)), 0))
    return loader
