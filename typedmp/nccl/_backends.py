"""What carries out a collective whose tensors have been checked: NCCL, or torch operations."""

import contextlib
from collections.abc import Sequence
from typing import Protocol, TypeAlias

import torch
from torch import Tensor

from typedmp._torch import nccl as binding
from typedmp.nccl import _checks
from typedmp.nccl._communicator import ACROSS_PROCESSES, Communicator
from typedmp.nccl._ops import COMBINE, ReduceOp

Streams: TypeAlias = Sequence[torch.cuda.Stream | None] | None
Comms: TypeAlias = Sequence[Communicator] | None


class Collectives(Protocol):
    """The five collectives. A tensor's place in its list is its rank."""

    def all_reduce(self, inputs: list[Tensor], outputs: list[Tensor], op: ReduceOp) -> None: ...
    def reduce(self, inputs: list[Tensor], output: Tensor, root: int, op: ReduceOp) -> None: ...
    def broadcast(self, inputs: list[Tensor], root: int) -> None: ...
    def all_gather(self, inputs: list[Tensor], outputs: list[Tensor]) -> None: ...
    def reduce_scatter(self, inputs: list[Tensor], outputs: list[Tensor], op: ReduceOp) -> None: ...


def backend_for(inputs: list[Tensor], streams: Streams, comms: Comms) -> Collectives:
    """Choose the backend by the tensors' device, and check `streams` and `comms` against them."""
    checked_streams = _streams(streams, inputs)
    if inputs[0].is_cuda:
        return NcclCollectives(checked_streams, _communicators(comms, len(inputs)))
    if comms is not None:
        raise ValueError(f"comms is for CUDA tensors, but inputs[0] is on {inputs[0].device}")
    return TensorCollectives()


class NcclCollectives:
    """Queues each collective on CUDA streams through torch's binding."""

    def __init__(
        self, streams: list[torch.cuda.Stream | None] | None, comms: list[Communicator] | None
    ) -> None:
        self._streams = streams
        self._comms = comms

    def all_reduce(self, inputs: list[Tensor], outputs: list[Tensor], op: ReduceOp) -> None:
        self._call("all_reduce", inputs, outputs, op.value)

    def reduce(self, inputs: list[Tensor], output: Tensor, root: int, op: ReduceOp) -> None:
        self._call("reduce", inputs, output, root, op.value)

    def broadcast(self, inputs: list[Tensor], root: int) -> None:
        if root != 0 and not binding.broadcast_honours_root():
            # Reordering the list instead would cost a new communicator for every root.
            with contextlib.ExitStack() as stack, torch.inference_mode():
                if self._streams:
                    stack.enter_context(torch.cuda.stream(self._streams[root]))
                    stack.enter_context(torch.cuda.stream(self._streams[0]))
                inputs[0].copy_(inputs[root], non_blocking=True)
            root = 0
        self._call("broadcast", inputs, root)

    def all_gather(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        self._require_all_ranks("all_gather")
        self._call("all_gather", inputs, outputs)

    def reduce_scatter(self, inputs: list[Tensor], outputs: list[Tensor], op: ReduceOp) -> None:
        self._require_all_ranks("reduce_scatter")
        self._call("reduce_scatter", inputs, outputs, op.value)

    def _call(self, name: binding.Function, *arguments: object) -> None:
        handles = [comm.handle for comm in self._comms] if self._comms else None
        binding.call(name, *arguments, self._streams, handles)

    def _require_all_ranks(self, name: str) -> None:
        # torch sizes the buffers by the list, and NCCL would run past their ends.
        if self._comms and self._comms[0].num_ranks != len(self._comms):
            raise ValueError(
                f"{name} needs the tensors of all {self._comms[0].num_ranks} ranks in one call. "
                f"{ACROSS_PROCESSES}"
            )


class TensorCollectives:
    """Computes each collective at once. Results are complete before any output is written."""

    def all_reduce(self, inputs: list[Tensor], outputs: list[Tensor], op: ReduceOp) -> None:
        _fill(outputs, [_combine(inputs, op)] * len(outputs))

    def reduce(self, inputs: list[Tensor], output: Tensor, root: int, op: ReduceOp) -> None:
        _fill([output], [_combine(inputs, op)])

    def broadcast(self, inputs: list[Tensor], root: int) -> None:
        _fill(inputs, [inputs[root].detach().clone()] * len(inputs))

    def all_gather(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        joined = torch.stack([tensor.detach().to(inputs[0].device) for tensor in inputs])
        _fill(outputs, [joined] * len(outputs))

    def reduce_scatter(self, inputs: list[Tensor], outputs: list[Tensor], op: ReduceOp) -> None:
        _fill(outputs, _combine(inputs, op).view(len(outputs), outputs[0].numel()).unbind())


def _combine(inputs: list[Tensor], op: ReduceOp) -> Tensor:
    first = inputs[0].detach()
    # A sum of halves can overflow where their average does not.
    halves = first.dtype in (torch.float16, torch.bfloat16)
    total = first.to(torch.float32 if halves else first.dtype, copy=True)
    for tensor in inputs[1:]:
        COMBINE[op](total, tensor.detach().to(total.device), out=total)
    return total.div_(len(inputs)) if op is ReduceOp.AVG else total


def _fill(outputs: list[Tensor], values: Sequence[Tensor]) -> None:
    # Like NCCL, write into parameters and inference tensors without asking autograd.
    with torch.inference_mode():
        for output, value in zip(outputs, values, strict=True):
            output.copy_(value.view(output.shape))


def _streams(streams: object, inputs: list[Tensor]) -> list[torch.cuda.Stream | None] | None:
    if streams is None:
        return None
    checked: list[torch.cuda.Stream | None] = []
    for i, stream in enumerate(_checks.as_list("streams", streams, len(inputs))):
        if stream is not None:
            if not isinstance(stream, torch.cuda.Stream):
                raise TypeError(f"streams[{i}] must be a torch.cuda.Stream or None, not {stream!r}")
            if stream.device != inputs[i].device:
                raise ValueError(
                    f"streams[{i}] is on {stream.device}, but inputs[{i}] is on {inputs[i].device}"
                )
        checked.append(stream)
    return checked


def _communicators(comms: object, count: int) -> list[Communicator] | None:
    if comms is None:
        return None
    checked: list[Communicator] = []
    for i, comm in enumerate(_checks.as_list("comms", comms, count)):
        if not isinstance(comm, Communicator):
            raise TypeError(f"comms[{i}] must come from typedmp.nccl.init_rank, not be {comm!r}")
        if comm.num_ranks == count and comm.rank != i:
            raise ValueError(f"comms[{i}] is rank {comm.rank}: list the ranks in order")
        checked.append(comm)
    return checked
