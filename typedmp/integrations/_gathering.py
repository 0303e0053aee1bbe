"""`gather_for_metrics` for a loader that splits the data itself, and so pads it itself."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typedmp._devices import children

# Any, throughout: Accelerate has no types, and it gathers any nesting of tensors or any list.


def gather_real_samples(
    accelerator: Any, method: Callable[..., Any], input_data: Any, use_gather_object: bool = False
) -> Any:
    """Accelerate cuts padding off the end alone, and needs the same number of rows from all."""
    wrapper = accelerator.gradient_state.active_dataloader
    real: slice | None = getattr(wrapper, "_typedmp_real_samples", None)
    if real is None:
        return method(input_data, use_gather_object=use_gather_object)
    if use_gather_object or not _is_all_tensors(input_data):
        return method(list(input_data)[real], use_gather_object=True)

    def gather_rows(tensor: Tensor) -> Tensor:
        # One number for the whole batch, such as its loss, counts unless all of it is padding.
        rows = tensor[real] if tensor.ndim else tensor[None][: 0 if real == slice(0) else 1]
        counts = accelerator.gather(torch.tensor([len(rows)], device=rows.device))
        filled = rows.new_zeros((int(counts.max()) or 1, *rows.shape[1:]))
        filled[: len(rows)] = rows
        parts = accelerator.gather(filled).chunk(len(counts))
        return torch.cat([part[:count] for part, count in zip(parts, counts.tolist(), strict=True)])

    return importlib.import_module("accelerate.utils").recursively_apply(gather_rows, input_data)


def _is_all_tensors(data: object) -> bool:
    is_nest = isinstance(data, list | tuple) or hasattr(data, "keys")
    return all(map(_is_all_tensors, children(data))) if is_nest else isinstance(data, Tensor)
