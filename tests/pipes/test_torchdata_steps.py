"""torchdata 0.9's small steps. The results are those that it gives."""

import enum
import pickle

import pytest

import typedmp
from tests.pipes.support import numbers
from typedmp.pipes import IterableWrapper, SequenceWrapper

TUPLE, DICT = IterableWrapper([(0, (1, 2), [3])]), IterableWrapper([{"a": 0, "b": {"c": 1}, 2: 3}])
LETTERS = SequenceWrapper("xyz")


class Key(enum.Enum):
    ONE = 1


@pytest.mark.parametrize(
    ("pipe", "expected"),
    [
        (TUPLE.drop(1), [(0, [3])]),
        (TUPLE.drop(-1), [(0, (1, 2))]),
        (TUPLE.slice([0, -1]), [(0, [3])]),
        (TUPLE.flatten(-1), [(0, (1, 2), 3)]),
        (IterableWrapper([{"a": {"a": 1}}]).flatten(), [{"a": 1}]),
        (TUPLE.map(list).drop([0, 2]), [[(1, 2)]]),
        (DICT.drop(["b", 2]), [{"a": 0}]),
        (TUPLE.slice(1), [((1, 2), [3])]),
        (TUPLE.slice(0, 3, 2), [(0, [3])]),
        (TUPLE.slice([2, 0]), [(0, [3])]),
        (DICT.slice("a"), [{"a": 0}]),
        (DICT.slice([2, "a"]), [{"a": 0, 2: 3}]),
        (TUPLE.flatten(), [(0, 1, 2, 3)]),
        (TUPLE.flatten([2]), [(0, (1, 2), 3)]),
        (DICT.flatten("b"), [{"a": 0, "c": 1, 2: 3}]),
        (DICT.slice("a").repeat(2).add_index(), [{"a": 0, "index": 0}, {"a": 0, "index": 1}]),
        (DICT.repeat(2).batch(2).rows2columnar(["a"]), [{"a": [0, 0]}]),
        (TUPLE.slice(0, 1).batch(2).rows2columnar(["a", "unused"]), [{"a": [0]}]),
        (numbers(1).zip_longest(numbers(2), numbers(0)), [(0, 0, None), (None, 1, None)]),
        (numbers(1).mux_longest(numbers(3), IterableWrapper("ab")), [0, 0, "a", 1, "b", 2]),
        (numbers(7).round_robin_demux(3)[1], [1, 4]),
        (numbers(2).zip_with_map(LETTERS, abs, keep_key=True), [(0, (0, "x")), (1, (1, "y"))]),
        (TUPLE.map(len, (1,), (0,)), [(2, (1, 2), [3])]),
        (DICT.map(max, ["a", 2], "most"), [{"a": 0, "b": {"c": 1}, 2: 3, "most": 3}]),
        (IterableWrapper([{Key.ONE: -1}]).map(abs, Key.ONE), [{Key.ONE: 1}]),
    ],
)
def test_results_and_lengths(pipe, expected):
    assert list(pipe) == list(pickle.loads(pickle.dumps(pipe))) == expected
    assert len(pipe) == len(expected)


def test_flatmap_on_columns_without_a_function():
    assert list(TUPLE.flatmap(input_col=1)) == list(TUPLE.flatmap(None, [1])) == [1, 2]
    assert list(TUPLE.flatmap(None, (2, 0))) == [[3], 0]


@pytest.mark.parametrize(
    ("pipe", "error", "cause"),
    [
        (TUPLE.drop(3), IndexError, "no column 3"),
        (DICT.drop("z"), KeyError, "no column 'z'"),
        (DICT.slice(["a", "z"]), KeyError, "no column 'z'"),
        (DICT.slice("z"), KeyError, "no column 'z'"),
        (DICT.slice("a", 2), TypeError, "tuple or list"),
        (numbers(1).drop(0), TypeError, "tuple, list or dict"),
        (TUPLE.flatten(0), ValueError, r"flatten\(\[0\]\)"),
        (IterableWrapper([{"a": 0, "b": {"a": 1}}]).flatten(), ValueError, "'a' twice"),
        (IterableWrapper([[{"a": 0}, {}]]).rows2columnar(), ValueError, "line up"),
    ],
)
def test_what_would_give_wrong_columns_is_refused(pipe, error, cause):
    with pytest.raises(error, match=cause):
        list(pipe)


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: numbers().repeat(1), ValueError, "at least 2"),
        (lambda: numbers().zip_with_map({}, abs), TypeError, "SequenceWrapper"),
        (lambda: list(numbers().zip_with_map(LETTERS, abs)), KeyError, "no key 3"),
        (lambda: list(numbers().add_index()), NotImplementedError, "enumerate"),
        (lambda: list(TUPLE.batch(1).rows2columnar(["a"])), IndexError, "3 columns"),
        (lambda: TUPLE.slice([0], 2), ValueError, "not both"),
        (lambda: TUPLE.map(abs, 0, [0, 1]), ValueError, "one column"),
        (lambda: TUPLE.map(lambda x: x, [0, 1]), ValueError, "input_col"),
    ],
)
def test_refusals_name_their_cause(make, error, cause):
    with pytest.raises(error, match=cause):
        make()


def test_in_batch_shuffle_changes_with_the_epoch_unless_seeded_or_turned_off():
    batches = numbers(40).batch(20)
    first, second = (list(batches.in_batch_shuffle()) for _ in range(2))
    assert first != second
    assert [*map(sorted, first)] == list(batches)
    assert [x + 20 for x in first[0]] != first[1]
    assert list(batches.in_batch_shuffle(seed=1)) == list(batches.in_batch_shuffle(seed=1))
    unshuffled = typedmp.DataLoader(batches.in_batch_shuffle(), None, shuffle=False)
    assert list(unshuffled) == list(batches)


@pytest.mark.parametrize("data", [[5, 6], {"a": 5, "b": 6}])
def test_a_cached_map_style_pipe_makes_each_item_once(data):
    made = []
    pipe = SequenceWrapper(data).map(lambda x: made.append(x) or -x).in_memory_cache()
    assert list(pipe) == list(pipe.to_iter_datapipe()) == [-5, -6]
    made.clear()  # the cache has made its spot checks by now
    assert (list(pipe), made, len(pipe)) == ([-5, -6], [], 2)
