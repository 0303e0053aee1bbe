"""`pack` and `max_token_bucketize`."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import typedmp
from tests.pipes.support import numbers, open_shards
from typedmp._engine import PipeEpoch
from typedmp.pipes import IterableWrapper, Packed


def documents(lengths):
    """Every token differs from all others."""
    ends = itertools.accumulate(lengths, initial=1)
    return [list(range(start, end)) for start, end in itertools.pairwise(ends)]


def segments(row):
    """Checks the row's positions and ids, and gives its segments' tokens."""
    found = [row.tokens[row.segment_ids == n + 1].tolist() for n in range(row.segment_ids.max())]
    padding = [0] * (len(row.tokens) - sum(map(len, found)))
    assert row.positions.tolist() == [at for each in found for at in range(len(each))] + padding
    ids = [n + 1 for n, each in enumerate(found) for _ in each]
    assert row.segment_ids.tolist() == ids + padding
    assert row.tokens.tolist()[len(ids) :] == [-1] * len(padding)
    assert {each.dtype for each in row} == {torch.int64}
    return found


@given(st.lists(st.integers(0, 20)), st.integers(1, 9))
def test_splitting_keeps_the_order_and_the_boundaries(lengths, length):
    given_ = documents(lengths)
    rows = list(IterableWrapper(given_).pack(length, pad_id=-1))
    found = [segment for row in rows for segment in segments(row)]
    assert [token for each in found for token in each] == list(range(1, sum(lengths) + 1))
    starts = {each[0] for each in given_ if each} | set(range(1, sum(lengths) + 1, length))
    assert {each[0] for each in found} == starts
    assert len(list(IterableWrapper(given_).pack(length, drop_last=True))) == sum(lengths) // length


@given(st.lists(st.integers(0, 20)), st.integers(1, 9), st.integers(1, 5))
def test_whole_documents_are_cut_only_when_longer_than_a_row(lengths, length, buffer_rows):
    given_ = documents(lengths)
    rows = IterableWrapper(given_).pack(
        length, whole_documents=True, pad_id=-1, buffer_rows=buffer_rows
    )
    pieces = [each[at : at + length] for each in given_ for at in range(0, len(each), length)]
    assert sorted(segment for row in rows for segment in segments(row)) == pieces


@pytest.mark.parametrize("length", [512, 1024, 2048, 8192])
@pytest.mark.parametrize(("median", "sigma"), [(400, 1.2), (600, 0.9), (150, 1.0)])
def test_whole_documents_waste_little_on_lengths_like_web_text(length, median, sigma):
    lengths = np.random.default_rng(0).lognormal(np.log(median), sigma, 4000).astype(int) + 1
    tokens = np.ones(lengths.max(), np.uint8)
    rows = IterableWrapper(lengths).map(lambda n: tokens[:n]).pack(length, whole_documents=True)
    assert lengths.sum() / (sum(1 for _ in rows) * length) > 0.98


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    "convert",
    [tuple, bytes, torch.tensor, lambda ids: np.array(ids, ">u2"), lambda ids: np.uint64(ids)],
)
def test_any_sequence_of_integers(convert, whole):
    [row] = IterableWrapper([[1, 2], [], [3]]).map(convert).pack(3, whole_documents=whole)
    assert row.tokens.tolist() == [1, 2, 3]


@pytest.mark.parametrize("whole", [False, True])
def test_a_source_may_fill_one_array_again(whole):
    reused = np.zeros(2, np.int64)
    [row] = numbers(2).map(lambda n: np.add(reused, 1, reused)).pack(4, whole_documents=whole)
    assert row.tokens.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    "document",
    ["text", [0.5], [[1], [2]], [[1], [2, 3]], {"ids": [1]}, 3, torch.ones(2), [1 << 70]],
)
def test_what_is_not_tokens_is_refused(document):
    with pytest.raises(TypeError, match="integers"):
        list(IterableWrapper([document]).pack(4))


@pytest.mark.parametrize("kind", [list, lambda ids: np.array(ids, np.uint64)])
def test_an_id_beyond_int64_is_refused(kind):
    [row] = IterableWrapper([kind([(1 << 63) - 1])]).pack(1)
    assert row.tokens.tolist() == [(1 << 63) - 1]
    with pytest.raises(ValueError, match=str(1 << 63)):
        list(IterableWrapper([kind([1, 1 << 63])]).pack(1))
    with pytest.raises(ValueError, match="pad_id"):
        IterableWrapper([kind([1])]).pack(2, pad_id=1 << 63)


@pytest.mark.parametrize("whole", [False, True])
def test_documents_of_different_kinds_share_a_row(whole):
    documents = [[255, 1 << 40], [-100], np.int8([-3, -2])[::-1], b"\xff"]
    [row] = IterableWrapper(documents).pack(8, whole_documents=whole, pad_id=-1)
    assert row.tokens.tolist() == [255, 1 << 40, -100, -2, -3, 255, -1, -1]
    assert row.positions.tolist() == [0, 1, 0, 0, 1, 0, 0, 0]
    assert row.segment_ids.tolist() == [1, 1, 2, 3, 3, 4, 0, 0]


def test_the_loader_stacks_rows():
    [batch] = typedmp.DataLoader(IterableWrapper(documents([5, 7])).pack(4), 3)
    assert type(batch) is Packed
    assert batch.tokens.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]


@pytest.mark.parametrize(
    ("step", "most"),
    [
        (lambda p: p.pack(16).map(lambda row: row.tokens.tolist()), 25),
        (lambda p: p.pack(16, whole_documents=True).map(lambda row: row.tokens.tolist()), 1700),
        (lambda p: p.max_token_bucketize(16, buffer_size=50), 1024),
    ],
)
def test_a_resume_reads_a_bounded_amount(step, most):
    read = []
    pipe = step(numbers(20_000).map(lambda n: read.append(n) or [n] * (1 + n % 9)))
    [first], _ = open_shards(pipe, PipeEpoch(0))
    items = iter(first)
    list(itertools.islice(items, 3000))
    [second], _ = open_shards(pipe, PipeEpoch(0), [first.state()])
    following = next(items)
    read.clear()
    assert next(iter(second)) == following
    assert len(read) <= most


WORDS = ["1", "11", "1", "1111", "111", "1", "11", "11", "111"]


@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        ({}, [[1, 1, 1, 2], [2, 2], [3], [3], [4]]),
        ({"buffer_size": 4}, None),
        ({"include_padding": True}, [[1, 1, 1], [2, 2], [2], [3], [3], [4]]),
        ({"min_len": 2, "max_len": 3}, [[2, 2], [2, 3], [3]]),
        ({"len_fn": lambda word: 2}, None),
    ],
)
def test_token_buckets(options, lengths):
    batches = list(IterableWrapper(WORDS).max_token_bucketize(5, **options))
    if lengths:
        assert [list(map(len, batch)) for batch in batches] == lengths
    else:
        assert Counter(word for batch in batches for word in batch) == Counter(WORDS)
        assert all(sum(map(options.get("len_fn", len), batch)) <= 5 for batch in batches)


def test_an_item_that_fits_no_bucket_is_a_batch_unless_it_is_ruled_out():
    words = IterableWrapper(["long", "a", "b"])
    assert list(words.max_token_bucketize(3)) == [["a", "b"], ["long"]]
    assert list(words.max_token_bucketize(3, max_len=3)) == [["a", "b"]]
