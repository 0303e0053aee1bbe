"""The methods that group sequences of tokens by their lengths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import torch
from typing_extensions import TypeVar

from typedmp.pipes import _arguments as check
from typedmp.pipes._arguments import label, name_of
from typedmp.pipes._functions import calls
from typedmp.pipes._graph import Has, Map
from typedmp.pipes._graph.steps import (
    packing,
)
from typedmp.pipes._graph.steps.packing import Packed
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")


class TokenMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` for training on text."""

    def pack(
        self: TokenMethods[Sequence[int] | npt.NDArray[np.integer[Any]] | torch.Tensor],
        length: int,
        *,
        whole_documents: bool = False,
        pad_id: int = 0,
        drop_last: bool = False,
        buffer_rows: int = 512,
    ) -> IterDataPipe[Packed]:
        """Pack documents, which are sequences of token ids, into rows of `length` tokens.

        By default the documents are joined end to end and cut into rows, so only the last row has
        padding. Nothing is put between documents: end each with your own end-of-text token.

        Args:
            length: The number of tokens in a row.
            whole_documents: Cut only documents that are longer than a row. The others are fitted
                whole into rows, which changes their order and leaves some padding.
            pad_id: The token that fills the rest of a row. Its segment id is 0.
            drop_last: Leave out the last row if it is not full. Not with `whole_documents`.
            buffer_rows: With `whole_documents`, how many rows' worth of tokens are held and
                fitted at a time. More of them waste less.

        Raises:
            TypeError: While iterating, an item is not one sequence of integers.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> documents = IterableWrapper([[1, 2, 3], [4, 5], [6]])
            >>> [row.tokens.tolist() for row in documents.pack(4)]
            [[1, 2, 3, 4], [5, 6, 0, 0]]
            >>> [row.tokens.tolist() for row in documents.pack(4, whole_documents=True)]
            [[1, 2, 3, 6], [4, 5, 0, 0]]
        """
        length, rows = check.count("length", length), check.count("buffer_rows", buffer_rows)
        pad_id, source = check.count("pad_id", pad_id, -(1 << 63)), node_of(self)
        if pad_id >= 1 << 63:
            raise ValueError(f"pack gives int64 tokens, which cannot hold pad_id={pad_id}")
        if not whole_documents:
            text = label("pack", length, drop_last=drop_last)
            return pipe_after(
                self, packing.PackBySplitting(text, source, length, pad_id, drop_last)
            )
        if drop_last:
            raise ValueError("pack cannot drop_last with whole_documents: any row may have padding")
        text = label("pack", length, whole_documents=True, buffer_rows=rows)
        return pipe_after(self, packing.PackWholeDocuments(text, source, length, pad_id, rows))

    def max_token_bucketize(
        self: TokenMethods[T],
        max_token_count: int,
        len_fn: Callable[[T], int] | None = None,
        min_len: int = 0,
        max_len: int | None = None,
        buffer_size: int = 1000,
        include_padding: bool = False,
    ) -> IterDataPipe[list[T]]:
        """Give batches of items of similar length, each with at most `max_token_count` tokens.

        The shortest item in a buffer goes into the batch next. The buffer is emptied after every
        `8 * buffer_size` items, or 1,024 if that is more, so that no item waits for ever.

        Args:
            max_token_count: The most tokens in a batch.
            len_fn: Gives an item's number of tokens. By default it is `len`.
            min_len: Shorter items are left out.
            max_len: Longer items are left out. By default an item that is longer than
                `max_token_count` is given in a batch of its own.
            buffer_size: How many items are held and sorted.
            include_padding: Count each item as long as the longest in its batch.

        Raises:
            ValueError: It is not true that `min_len <= max_len <= max_token_count`.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper(["aaa", "b", "cc", "d"]).max_token_bucketize(4))
            [['b', 'd', 'cc'], ['aaa']]
        """
        budget, least = (
            check.count("max_token_count", max_token_count),
            check.count("min_len", min_len, 0),
        )
        most, size = (
            check.optional_count("max_len", max_len, 0),
            check.count("buffer_size", buffer_size),
        )
        if not least <= (budget if most is None else most) <= budget:
            raise ValueError("max_token_bucketize needs min_len <= max_len <= max_token_count")
        measure = len if len_fn is None else len_fn
        has = Has.NOTHING if measure is len else Has.USER_CODE
        shown = budget, name_of(measure), least, most, size, include_padding
        node = packing.TokenBuckets(
            label("max_token_bucketize", *shown),
            Map("", node_of(self), partial(calls.measured, measure), has),
            budget=budget,
            min_len=least,
            max_len=most,
            buffer_size=size,
            include_padding=include_padding,
        )
        return pipe_after(self, node)
