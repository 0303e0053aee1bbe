"""`adapt_trainer`: our loader inside the ones that the Hugging Face Trainer builds."""

import functools
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar, Unpack, cast

from typedmp._engine import warn
from typedmp._loader import (
    AddedKeywords,
    DataLoader,
    LoaderCore,
    Options,
    kind_of,
    seeds_a_process,
)
from typedmp.integrations._accelerate import cut_our_padding, run_inside
from typedmp.integrations._prepared import PreparedLoader, wrapped_in
from typedmp.integrations._trainer_checkpoints import LOADER, RESUMER, SAVER, TrainerCheckpoints
from typedmp.integrations._versions import comes_from, lacking, unrecognised
from typedmp.integrations._wrapped import WrappedLoader, hidden_pipe, is_wrapper

_GETTERS = ("get_train_dataloader", "get_eval_dataloader", "get_test_dataloader")
_FOR_TRAINING = ("skip_errors", "trace", "uneven")
"""Evaluation leaves no sample out, and does not write over the training loader's trace."""
_NOT_FOR = {"map": ("shards",), "iterable": ("retries", "concurrency"), "pipe": ("concurrency",)}
"""What an evaluation dataset goes without, since it may be of another kind than the training's."""
_KEPT_ARGUMENTS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
    "in_order",
)

# Any, throughout: the Trainer's loaders are Accelerate's, which has no types.


class _Trainer(Protocol):
    """The part of `transformers.Trainer` by which a checker tells it from other arguments."""

    def get_train_dataloader(self) -> object: ...


T = TypeVar("T", bound=_Trainer)


def adapt_trainer(
    trainer: T,
    *,
    num_workers: Literal["auto"] | None = None,
    **options: Unpack[AddedKeywords],
) -> T:
    """Make a `transformers.Trainer` train, evaluate and predict with typedmp's loader.

    The options that torch's loader has too, such as the batch size, still come from
    `TrainingArguments`. The trainer's checkpoints then hold the training loader's state.

    Args:
        trainer: It is changed in place, and returned.
        num_workers: With "auto", the loader chooses the number while it runs, and
            `dataloader_num_workers` is not used.
        **options: Any that `DataLoader` adds to torch's, such as `seed`, `retries`, `concurrency`,
            `shards` and `trace`, but not `distributed`. `skip_errors`, `trace` and `uneven` are for
            training alone, so that predictions stay aligned with their samples.

    Raises:
        TypeError: If an option is unknown or has the wrong type, or `trainer` is no trainer.
            Later, if the trainer makes a loader of its own that would go without an option.
        ValueError: If an option has a value that `DataLoader` refuses.

    Example:
        >>> import torch
        >>> from transformers import Trainer, TrainingArguments
        >>> from typedmp.integrations import adapt_trainer
        >>> arguments = TrainingArguments("run", use_cpu=True, per_device_train_batch_size=2)
        >>> rows = [{"input": torch.ones(3)}] * 6
        >>> trainer = Trainer(torch.nn.Linear(3, 1), arguments, train_dataset=rows)
        >>> len(adapt_trainer(trainer, seed=0).get_train_dataloader())
        3
    """
    given = _checked(dict(options), num_workers)
    if not hasattr(trainer, _GETTERS[0]):
        raise TypeError(f"adapt_trainer takes a Trainer, not a {type(trainer).__name__}")
    host: Any = trainer
    if comes_from("transformers", trainer):
        if found := lacking(trainer, _GETTERS):
            raise TypeError(unrecognised("transformers", found, "Some loaders would stay torch's"))
        if found := lacking(trainer, [RESUMER, SAVER, LOADER]):
            effect = "Resuming in mid-epoch may read the batches before it, or raise TypeError"
            warn(unrecognised("transformers", found, effect))
        cut_our_padding(host.accelerator)
        keywords = getattr(host.gather_function, "keywords", {})
        host.gather_function = functools.partial(host.accelerator.gather_for_metrics, **keywords)
    if "_typedmp_checkpoints" not in vars(host):
        host._typedmp_checkpoints = TrainerCheckpoints(host)
    for name in _GETTERS:
        if getter := getattr(trainer, name, None):
            original = getter.original if isinstance(getter, _LoaderGetter) else getter
            checkpoints = host._typedmp_checkpoints if name == _GETTERS[0] else None
            setattr(trainer, name, _LoaderGetter(host, original, given, checkpoints))
    return trainer


def _checked(options: dict[str, object], num_workers: object) -> dict[str, object]:
    if "distributed" in options:
        raise TypeError(
            "adapt_trainer takes no distributed=, since the Trainer says which processes share the"
            " data. To have each read its own part of a pipe, pass"
            ' TrainingArguments(accelerator_config={"dispatch_batches": False}).'
        )
    for name in options.keys() - AddedKeywords.__optional_keys__:
        raise TypeError(
            f"adapt_trainer got an unexpected keyword argument {name!r}. The options of torch's"
            " loader come from TrainingArguments."
        )
    if num_workers == "auto":
        options["num_workers"] = num_workers
    elif num_workers is not None:
        raise ValueError(
            f'num_workers must be "auto" or None, not {num_workers!r}: give a fixed number as'
            " TrainingArguments(dataloader_num_workers=...)"
        )
    # A bad option is reported now, unless it takes the dataset to tell.
    _make_loader([None], **{"num_workers": 1, **_without(options, _NOT_FOR["map"])})
    return options


class _LoaderGetter:
    """Stands in for one of the trainer's `get_*_dataloader`, and puts our loader in its result."""

    def __init__(
        self,
        trainer: Any,
        original: Callable[..., Any],
        options: dict[str, object],
        checkpoints: TrainerCheckpoints | None,
    ) -> None:
        """Only the getter of the training loader has `checkpoints`."""
        self.original, self._options, self._checkpoints = original, options, checkpoints
        self._trainer = trainer

    def __call__(self, *args: object, **kwargs: object) -> object:
        made = self.original(*args, **kwargs)
        if is_wrapper(made):
            # With persistent workers, the Trainer keeps its evaluation loaders and returns them.
            if "_typedmp" not in vars(made):
                made._typedmp = self._inside(made)
            made = made._typedmp
        else:
            made = self._the_trainers_own(made)
        loader = cast("PreparedLoader[object]", made)  # if it is one, whatever its batches are
        if self._checkpoints is not None:
            self._checkpoints.loader = loader if PreparedLoader in type(loader).__mro__ else None
        return loader

    def _the_trainers_own(self, made: Any) -> object:
        """A loader that Accelerate has not prepared keeps its batches, so it gets no option."""
        kind: type = made.__class__
        is_training = self._checkpoints is not None
        loader = wrapped_in(made).loader if PreparedLoader in kind.__mro__ else made
        is_ours = LoaderCore in loader.__class__.__mro__
        options = self._options
        if not is_training:
            unfit = _NOT_FOR[kind_of(loader.dataset)] if is_ours else ()
            options = _without(options, (*_FOR_TRAINING, *unfit))
        if lost := [name for name in options if not (is_ours and _has(loader, name, options))]:
            raise TypeError(
                f"this trainer makes a {kind.__name__} of its own, which would go without"
                f" adapt_trainer's {', '.join(lost)}. Have its method return"
                " self.accelerator.prepare(loader) for a loader of torch's, or a typedmp.DataLoader"
                " that has those options."
            )
        if not is_ours:
            warn(
                f"this trainer makes a {kind.__name__} of its own, which typedmp cannot run inside,"
                " so adapt_trainer leaves it as it is"
            )
        elif is_training and loader is made and hasattr(self._trainer, "accelerator"):
            # Or the Trainer would rebuild it as torch's to resume, without its options.
            return run_inside(self._trainer.accelerator, made, split=False)
        return made

    def _inside(self, wrapper: Any) -> PreparedLoader[object]:
        original, options = wrapper.base_dataloader, self._options
        is_training = self._checkpoints is not None
        pipe = hidden_pipe(original.dataset)
        dataset = original.dataset if pipe is None else pipe
        if not is_training:
            options = _without(options, (*_FOR_TRAINING, *_NOT_FOR[kind_of(dataset)]))
        arguments = {name: getattr(original, name) for name in _KEPT_ARGUMENTS} | options
        if "num_workers" in options and seeds_a_process(arguments["worker_init_fn"]):
            arguments["worker_init_fn"] = None  # with "auto", the loader seeds each sample
        loader = _make_loader(dataset, **arguments)
        return PreparedLoader(WrappedLoader(wrapper, loader, keeps_order=not is_training))


def _make_loader(dataset: Any, **options: Any) -> DataLoader[Any, Any]:
    return DataLoader[Any, Any](dataset, **options)


def _has(loader: DataLoader[Any, Any], name: str, options: dict[str, object]) -> bool:
    if name == "num_workers":
        return Options.of(loader).automatic
    return bool(getattr(loader, name) == options[name])


def _without(options: dict[str, object], names: tuple[str, ...]) -> dict[str, object]:
    return {name: value for name, value in options.items() if name not in names}
