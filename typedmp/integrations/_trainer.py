"""`adapt_trainer`: our engine inside the loaders that the Hugging Face Trainer builds."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar, cast

from typedmp._engine.warn import warn
from typedmp._loader.core import LoaderCore
from typedmp._loader.loader import DataLoader
from typedmp.integrations._accelerate import skipping
from typedmp.integrations._mount import Mount, is_shell
from typedmp.integrations._prepared import PreparedLoader

_GETTERS = ("get_train_dataloader", "get_eval_dataloader", "get_test_dataloader")
_KEPT = (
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
    def get_train_dataloader(self) -> object: ...


T = TypeVar("T", bound=_Trainer)


def adapt_trainer(
    trainer: T,
    *,
    seed: int | None = None,
    skip_errors: int = 0,
    worker_restarts: int = 0,
    worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
) -> T:
    """Make a `transformers.Trainer` train, evaluate and predict with typedmp's engine.

    It changes and returns `trainer`. The options are those of `DataLoader`; all others still come
    from `TrainingArguments`. `skip_errors` applies to training only, so that predictions stay
    aligned with their samples.
    """
    options = {"seed": seed, "worker_restarts": worker_restarts, "worker_method": worker_method}
    _make_loader([None], skip_errors=skip_errors, **options)  # a bad option is reported here
    for name in _GETTERS:
        getter = getattr(trainer, name)
        stock = getter.stock if isinstance(getter, _Getter) else getter
        allowed = skip_errors if name == "get_train_dataloader" else 0
        setattr(trainer, name, _Getter(stock, {**options, "skip_errors": allowed}))
    if resumer := getattr(trainer, "get_resumed_dataloader", None):
        vars(trainer)["get_resumed_dataloader"] = skipping(resumer)
    return trainer


class _Getter:
    def __init__(self, stock: Callable[..., Any], options: dict[str, object]) -> None:
        self.stock, self._options = stock, options

    def __call__(self, *args: object, **kwargs: object) -> object:
        shell = self.stock(*args, **kwargs)
        if not is_shell(shell):
            if not isinstance(shell, LoaderCore | PreparedLoader):
                warn(
                    f"this trainer makes a {type(shell).__name__} of its own, which typedmp cannot"
                    " run inside, so adapt_trainer leaves it as it is"
                )
            return cast(object, shell)  # whatever its batches are
        # With persistent workers, the Trainer keeps its evaluation loaders and returns them again.
        if "_typedmp" not in vars(shell):
            shell._typedmp = PreparedLoader(Mount(shell, self._loader_like(shell.base_dataloader)))
        return shell._typedmp

    def _loader_like(self, stock: Any) -> DataLoader[Any, Any]:
        kept = {name: getattr(stock, name) for name in _KEPT}
        threads = self._options["worker_method"] == "thread"
        if threads and _is_trainers_seeding(kept["worker_init_fn"]):
            kept["worker_init_fn"] = None
        return _make_loader(stock.dataset, **kept, **self._options)


def _make_loader(dataset: Any, **options: Any) -> DataLoader[Any, Any]:
    return DataLoader[Any, Any](dataset, **options)


def _is_trainers_seeding(init: Any) -> bool:
    """It seeds a worker process's global generators, which a thread does not have."""
    function = getattr(init, "func", init)
    return getattr(function, "__module__", None) == "transformers.trainer_utils"
