"""`adapt_trainer`: our loader inside the ones that the Hugging Face Trainer builds."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar, cast

from typedmp._engine import warn
from typedmp._loader import DataLoader, LoaderCore
from typedmp.integrations._accelerate import skipping_ours_too
from typedmp.integrations._prepared import PreparedLoader
from typedmp.integrations._versions import check_attributes, comes_from
from typedmp.integrations._wrapped import WrappedLoader, is_wrapper

_GETTERS = ("get_train_dataloader", "get_eval_dataloader", "get_test_dataloader")
_RESUMER = "get_resumed_dataloader"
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
    seed: int | None = None,
    skip_errors: int = 0,
    worker_restarts: int = 0,
    worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
    num_workers: Literal["auto"] | None = None,
) -> T:
    """Make a `transformers.Trainer` train, evaluate and predict with typedmp's loader.

    The batch size, the order and all other options still come from `TrainingArguments`.

    Args:
        trainer: It is changed in place, and returned.
        seed: Makes the datasets' random draws a function of this seed and the position.
        skip_errors: How many training samples that raise may be skipped. Evaluation and
            prediction skip none, so that predictions stay aligned with their samples.
        worker_restarts: How many workers that die may be replaced.
        worker_method: Whether workers are processes or threads.
        num_workers: With "auto", the loader chooses the number while it runs, and
            `dataloader_num_workers` is not used.

    Raises:
        TypeError: If an option has the wrong type, or `trainer` is no trainer.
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
    options: dict[str, object] = {
        "seed": seed,
        "worker_restarts": worker_restarts,
        "worker_method": worker_method,
    }
    if num_workers == "auto":
        options["num_workers"] = num_workers
    elif num_workers is not None:
        raise ValueError(
            f'num_workers must be "auto" or None, not {num_workers!r}: give a fixed number as'
            " TrainingArguments(dataloader_num_workers=...)"
        )
    _make_loader([None], skip_errors=skip_errors, **options)  # a bad option is reported here
    if not hasattr(trainer, _GETTERS[0]):
        raise TypeError(f"adapt_trainer takes a Trainer, not a {type(trainer).__name__}")
    if comes_from("transformers", trainer):
        effect = "Some loaders may stay torch's, and resuming in mid-epoch may raise TypeError"
        check_attributes("transformers", trainer, [*_GETTERS, _RESUMER], effect)
    for name in _GETTERS:
        if getter := getattr(trainer, name, None):
            original = getter.original if isinstance(getter, _LoaderGetter) else getter
            allowed = skip_errors if name == "get_train_dataloader" else 0
            setattr(trainer, name, _LoaderGetter(original, {**options, "skip_errors": allowed}))
    if resumer := getattr(trainer, _RESUMER, None):
        setattr(trainer, _RESUMER, skipping_ours_too(resumer))
    return trainer


class _LoaderGetter:
    """Stands in for one of the trainer's `get_*_dataloader`, and puts our loader in its result."""

    def __init__(self, original: Callable[..., Any], options: dict[str, object]) -> None:
        self.original, self._options = original, options

    def __call__(self, *args: object, **kwargs: object) -> object:
        made = self.original(*args, **kwargs)
        if not is_wrapper(made):
            if not isinstance(made, LoaderCore | PreparedLoader):
                warn(
                    f"this trainer makes a {type(made).__name__} of its own, which typedmp cannot"
                    " run inside, so adapt_trainer leaves it as it is"
                )
            return cast(object, made)  # whatever its batches are
        # With persistent workers, the Trainer keeps its evaluation loaders and returns them again.
        if "_typedmp" not in vars(made):
            loader = self._loader_like(made.base_dataloader)
            made._typedmp = PreparedLoader(WrappedLoader(made, loader))
        return made._typedmp

    def _loader_like(self, original: Any) -> DataLoader[Any, Any]:
        arguments = {name: getattr(original, name) for name in _KEPT_ARGUMENTS} | self._options
        # The Trainer seeds each worker process's global generators. A thread has none of its own,
        # and with "auto" the loader seeds them for each sample.
        needs_no_seeding = arguments["worker_method"] == "thread" or "num_workers" in self._options
        if needs_no_seeding and _is_trainers_seeding(arguments["worker_init_fn"]):
            arguments["worker_init_fn"] = None
        return _make_loader(original.dataset, **arguments)


def _make_loader(dataset: Any, **options: Any) -> DataLoader[Any, Any]:
    return DataLoader[Any, Any](dataset, **options)


def _is_trainers_seeding(worker_init_fn: Any) -> bool:
    function = getattr(worker_init_fn, "func", worker_init_fn)
    return getattr(function, "__module__", None) == "transformers.trainer_utils"
