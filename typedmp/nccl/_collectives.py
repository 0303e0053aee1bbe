"""The five collectives, with the argument order of `torch.cuda.nccl`."""

import warnings
from collections.abc import Sequence
from typing import Literal, TypeAlias, overload

import torch
from torch import Tensor
from typing_extensions import deprecated

from typedmp._torch import nccl as binding
from typedmp.nccl import _checks
from typedmp.nccl._backends import Comms, Streams, backend_for
from typedmp.nccl._ops import SUM, NamedOp, ReduceOp, by_name, for_dtype

Op: TypeAlias = "NamedOp | Literal[0, 1, 2, 3, 4]"


def is_available(tensors: Sequence[Tensor]) -> bool:
    """Whether the collectives of this module accept `tensors` as their inputs.

    Unlike torch's function, this is true of CPU and MPS tensors, which need no NCCL.

    Args:
        tensors: The tensors to ask about.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> tensors = [torch.tensor([1, 2]), torch.tensor([10, 20])]
        >>> nccl.is_available(tensors)
        True
    """
    items = _checks.as_list("tensors", tensors)
    try:
        sources = _checks.inputs(items)
    except (TypeError, ValueError):
        return False
    return binding.is_built() or not sources[0].is_cuda


def all_reduce(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor] | None = None,
    op: Op = SUM,
    streams: Streams = None,
    comms: Comms = None,
) -> None:
    """Combine `inputs` element by element into each of `outputs`, by default in place.

    Args:
        inputs: One tensor for each rank, alike in shape and dtype.
        outputs: One tensor for each input, on that input's device.
        op: How elements are combined.
        streams: The CUDA stream for each input. The default is each device's current one.
        comms: Communicators from `init_rank`. By default torch makes and keeps its own.

    Raises:
        TypeError: A tensor is not dense, or has a dtype that the call cannot take.
        ValueError: The tensors' shapes, strides or devices do not fit.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> tensors = [torch.tensor([1, 2]), torch.tensor([10, 20])]
        >>> nccl.all_reduce(tensors)
        >>> tensors
        [tensor([11, 22]), tensor([11, 22])]
    """
    sources = _checks.inputs(inputs)
    targets = sources if outputs is None else _checks.outputs(outputs, sources)
    _checks.same_shape("outputs[0]", targets[0], "inputs[0]", sources[0])
    backend_for(sources, streams, comms).all_reduce(sources, targets, _op(op, sources[0].dtype))


@overload
def reduce(
    inputs: Sequence[Tensor],
    output: Tensor | None = None,
    root: int = 0,
    op: Op = SUM,
    streams: Streams = None,
    comms: Comms = None,
) -> None: ...
@overload
@deprecated("Pass the root's one tensor as `output`, not a list.")
def reduce(
    inputs: Sequence[Tensor],
    output: Sequence[Tensor],
    root: int = 0,
    op: Op = SUM,
    streams: Streams = None,
    comms: Comms = None,
) -> None: ...
@overload
@deprecated("Pass the root's one tensor as `output`, not `outputs`.")
def reduce(
    inputs: Sequence[Tensor],
    *,
    root: int = 0,
    op: Op = SUM,
    streams: Streams = None,
    comms: Comms = None,
    outputs: Sequence[Tensor],
) -> None: ...
def reduce(
    inputs: Sequence[Tensor],
    output: Tensor | Sequence[Tensor] | None = None,
    root: int = 0,
    op: Op = SUM,
    streams: Streams = None,
    comms: Comms = None,
    *,
    outputs: Sequence[Tensor] | None = None,
) -> None:
    """Combine `inputs` element by element into `output`, by default `inputs[root]`.

    `output` lies on the device of `inputs[root]`. The other inputs are left as they are.

    Args:
        inputs: One tensor for each rank, alike in shape and dtype.
        output: Where to write the result.
        root: The place in `inputs` of the rank that gets the result.
        op: How elements are combined.
        streams: The CUDA stream for each input. The default is each device's current one.
        comms: Communicators from `init_rank`. By default torch makes and keeps its own.
        outputs: Deprecated: a list of which only item `root` is used.

    Raises:
        TypeError: A tensor is not dense, or has a dtype that the call cannot take.
        ValueError: The tensors' shapes, strides or devices do not fit.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> tensors = [torch.tensor([1, 2]), torch.tensor([10, 20])]
        >>> nccl.reduce(tensors, root=1)
        >>> tensors
        [tensor([1, 2]), tensor([11, 22])]
    """
    sources = _checks.inputs(inputs)
    _checks.index("root", root, len(sources))
    name, chosen = _chosen_output(output, outputs, sources, root)
    target = _checks.output(name, chosen, sources, root)
    _checks.same_shape(name, target, f"inputs[{root}]", sources[root])
    backend_for(sources, streams, comms).reduce(sources, target, root, _op(op, target.dtype))


def broadcast(
    inputs: Sequence[Tensor], root: int = 0, streams: Streams = None, comms: Comms = None
) -> None:
    """Copy `inputs[root]` into all the other `inputs`.

    Args:
        inputs: One tensor for each rank, alike in shape and dtype.
        root: The place in `inputs` of the tensor to copy.
        streams: The CUDA stream for each input. The default is each device's current one.
        comms: Communicators from `init_rank`. By default torch makes and keeps its own.

    Raises:
        TypeError: A tensor is not dense, or has a dtype that the call cannot take.
        ValueError: The tensors' shapes, strides or devices do not fit.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> tensors = [torch.tensor([1, 2]), torch.tensor([10, 20])]
        >>> nccl.broadcast(tensors, root=1)
        >>> tensors
        [tensor([10, 20]), tensor([10, 20])]
    """
    sources = _checks.inputs(inputs)
    _checks.index("root", root, len(sources))
    backend_for(sources, streams, comms).broadcast(sources, root)


def all_gather(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    streams: Streams = None,
    comms: Comms = None,
) -> None:
    """Write all `inputs`, in order, into each of `outputs`.

    An output has the shape of the inputs stacked, concatenated along dimension 0, or flattened.

    Args:
        inputs: One tensor for each rank, alike in shape and dtype.
        outputs: One tensor for each input, on that input's device.
        streams: The CUDA stream for each input. The default is each device's current one.
        comms: Communicators from `init_rank`. By default torch makes and keeps its own.

    Raises:
        TypeError: A tensor is not dense, or has a dtype that the call cannot take.
        ValueError: The tensors' shapes, strides or devices do not fit.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> tensors = [torch.tensor([1, 2]), torch.tensor([10, 20])]
        >>> outputs = [tensor.new_empty(4) for tensor in tensors]
        >>> nccl.all_gather(tensors, outputs)
        >>> outputs[0]
        tensor([ 1,  2, 10, 20])
    """
    sources = _checks.inputs(inputs)
    targets = _checks.outputs(outputs, sources)
    _checks.parts("outputs[0]", targets[0], "inputs[0]", sources[0], len(sources))
    backend_for(sources, streams, comms).all_gather(sources, targets)


def reduce_scatter(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    op: Op = SUM,
    streams: Streams = None,
    comms: Comms = None,
) -> None:
    """Combine `inputs` element by element, and write part `i` of the result into `outputs[i]`.

    An input has the shape of the outputs stacked, concatenated along dimension 0, or flattened.

    Args:
        inputs: One tensor for each rank, alike in shape and dtype.
        outputs: One tensor for each input, on that input's device.
        op: How elements are combined.
        streams: The CUDA stream for each input. The default is each device's current one.
        comms: Communicators from `init_rank`. By default torch makes and keeps its own.

    Raises:
        TypeError: A tensor is not dense, or has a dtype that the call cannot take.
        ValueError: The tensors' shapes, strides or devices do not fit.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> tensors = [torch.tensor([1, 2]), torch.tensor([10, 20])]
        >>> outputs = [tensor.new_empty(1) for tensor in tensors]
        >>> nccl.reduce_scatter(tensors, outputs)
        >>> outputs
        [tensor([11]), tensor([22])]
    """
    sources = _checks.inputs(inputs)
    targets = _checks.outputs(outputs, sources)
    _checks.parts("inputs[0]", sources[0], "outputs[0]", targets[0], len(sources))
    backend_for(sources, streams, comms).reduce_scatter(sources, targets, _op(op, sources[0].dtype))


def _op(op: object, dtype: torch.dtype) -> ReduceOp:
    # A bare int is NCCL's code, as it is for torch.cuda.nccl.
    return for_dtype(ReduceOp(op) if type(op) is int else by_name(op), dtype)


def _chosen_output(
    output: Tensor | Sequence[Tensor] | None,
    outputs: Sequence[Tensor] | None,
    sources: list[Tensor],
    root: int,
) -> tuple[str, object]:
    if output is not None and outputs is not None:
        raise ValueError("pass `output` alone: `outputs` is its deprecated form")
    if outputs is None and not isinstance(output, Sequence):
        return "output", sources[root] if output is None else output
    name, old = ("output", output) if outputs is None else ("outputs", outputs)
    chosen = _checks.as_list(name, old, len(sources))[root]
    warnings.warn(
        "reduce() with a list of outputs is deprecated: pass the root's one tensor as `output`",
        FutureWarning,
        stacklevel=3,
    )
    return f"{name}[{root}]", chosen
