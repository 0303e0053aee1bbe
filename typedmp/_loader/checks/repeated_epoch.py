"""Notices when a `DistributedSampler` is about to give an earlier epoch's order again."""

from torch.utils.data import DistributedSampler

from typedmp._errors import StateError
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checks.reviewer import Warner
from typedmp._loader.options import Options

REPEATED_EPOCH = (
    "This DistributedSampler shuffles as it did in the last epoch, because nobody has called"
    " set_epoch. Call sampler.set_epoch(n) or loader.set_epoch(n) before each epoch, or pass"
    " distributed=True in place of the sampler. If one order is what you want, pass shuffle=False."
)
_COUNTED_AGAIN = (
    "this DistributedSampler would repeat the order of an epoch from before the resume, because"
    " set_epoch counts from the start again. Go on from the saved epoch's number, or pass"
    " distributed=True in place of the sampler. Fabric always counts from the start: give its"
    " setup_dataloaders such a loader, and use_distributed_sampler=False. If these numbers are"
    " meant, pass strict_resume=False"
)


class RepeatedEpochs:
    """Refuses an order from before a resume, and warns of one that is never changed."""

    def __init__(self) -> None:
        self._last: tuple[object, object] | None = None
        self._saved, self._last_read = 0, -1

    def note_load(self, saved: Position, samplers: int) -> None:
        """That many of its epoch numbers are samplers'."""
        self._saved = min((each or 0 for each in saved.epochs_when_saved[:samplers]), default=0)
        self._last_read = min((each or 0 for each in saved.last_set_epochs[:samplers]), default=-1)

    def check(
        self, options: Options, warner: Warner, *, follows_a_whole_epoch: bool, follows_a_load: bool
    ) -> None:
        """The last is for a state from between epochs, whose number the load has put back."""
        key = _shuffle_key(options)
        if key is not None and isinstance(number := key[1], int):
            has_counted_up = follows_a_whole_epoch and key != self._last
            if (follows_a_load and number < self._saved) or (
                has_counted_up and 0 < number <= self._saved
            ):
                raise StateError(_COUNTED_AGAIN)
        before, self._last = self._last, key
        is_as_saved = follows_a_load and key is not None and key[1] == self._last_read
        if is_as_saved or (follows_a_whole_epoch and key is not None and key == before):
            warner.once(REPEATED_EPOCH)


def _shuffle_key(options: Options) -> tuple[object, object] | None:
    """What the order of the loader's DistributedSampler comes from, if it has one that shuffles."""
    batching: dict[str, object] = getattr(options.batch_sampler, "__dict__", {})
    for sampler in (options.sampler, batching.get("sampler")):
        # A subclass with its own `__iter__` may count epochs itself.
        if getattr(type(sampler), "__iter__", None) is vars(DistributedSampler)["__iter__"]:
            settings = vars(sampler)
            if settings.get("shuffle"):
                return settings.get("seed"), settings.get("epoch")
    return None
