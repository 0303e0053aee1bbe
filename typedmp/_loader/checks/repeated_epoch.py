"""Warns when a `DistributedSampler` is about to give the last epoch's order again."""

from torch.utils.data import DistributedSampler

from typedmp._loader.options import Options

REPEATED_EPOCH = (
    "This DistributedSampler shuffles as it did in the last epoch, because nobody has called"
    " set_epoch. Call sampler.set_epoch(n) or loader.set_epoch(n) before each epoch, or pass"
    " distributed=True in place of the sampler. If one order is what you want, pass shuffle=False."
)


def shuffle_key(options: Options) -> tuple[object, object] | None:
    """What the order of the loader's DistributedSampler comes from, if it has one that shuffles."""
    batching: dict[str, object] = getattr(options.batch_sampler, "__dict__", {})
    for sampler in (options.sampler, batching.get("sampler")):
        # A subclass with its own `__iter__` may count epochs itself.
        if getattr(type(sampler), "__iter__", None) is vars(DistributedSampler)["__iter__"]:
            settings = vars(sampler)
            if settings.get("shuffle"):
                return settings.get("seed"), settings.get("epoch")
    return None
