"""Our part of a Lightning checkpoint, which docs/formats.md describes."""

import copy
from typing import Any, NamedTuple, Self

import torch.distributed

# Any, throughout: a checkpoint is plain data of mixed types.

_VALIDATION = "typedmp_validation"
_SETTINGS = "typedmp_settings"
_BEFORE_EPOCH_END = "typedmp_before_epoch_end"


class OurPart(NamedTuple):
    """As one rank has it."""

    states: list[Any]
    """Of all training loaders that have one, ours or not."""
    validation: dict[str, Any] | None
    settings: dict[str, Any] | None
    precedes_the_last_hook: bool
    was_cut_short: bool = False
    """Whether Lightning has counted an epoch as done that a stop has ended early."""

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> Self:
        loop = checkpoint.get("loops", {}).get("fit_loop", {}).get("state_dict", {})
        validation, settings = checkpoint.get(_VALIDATION), checkpoint.get(_SETTINGS)
        states = loop.get("combined_loader", [])
        return cls(states, validation, settings, _BEFORE_EPOCH_END in checkpoint)

    @property
    def our_states(self) -> list[dict[str, Any]]:
        return [each for each in self.states if type(each) is dict and "typedmp_format" in each]

    def with_all_ranks(self, trainer: Any) -> Self:
        """Lightning writes only the first rank's checkpoint, so that needs every rank's state."""
        whole = self._replace(states=[copy.copy(each) for each in self.states])
        if torch.distributed.is_initialized() and trainer.world_size > 1:
            for state in (each for each in whole.our_states if "ranks" in each):
                state["ranks"] = _of_all_ranks(state["ranks"])
        return whole

    def write(self, checkpoint: dict[str, Any]) -> None:
        loop = checkpoint["loops"]["fit_loop"]
        if self.our_states:
            loop["state_dict"]["combined_loader"] = self.states
        if self.was_cut_short:
            for count in loop["epoch_progress"].values():
                count["processed"] = count["completed"] = count["processed"] - 1
            checkpoint["epoch"] = loop["epoch_progress"]["current"]["processed"]
        keys = _VALIDATION, _SETTINGS, _BEFORE_EPOCH_END
        values = self.validation, self.settings, self.precedes_the_last_hook
        checkpoint.update((key, each) for key, each in zip(keys, values, strict=True) if each)


def _of_all_ranks(own: dict[str, str | None]) -> dict[str, str | None]:
    everyone = [own] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(everyone, own)  # pyright: ignore[reportUnknownMemberType]  # torch leaves it untyped
    return {rank: text for each in everyone for rank, text in each.items() if text is not None}
