"""Endless pipes whose pattern would favour or starve a shard that kept every nth item."""

import itertools
import random
from collections import Counter

import pytest

import typedmp
from tests.pipes.support import all_shards, numbers
from tests.pipes.test_splitting import UNEVEN, assert_equally_often, files, mark, read, starts
from typedmp.pipes import IterableWrapper
from typedmp.pipes._graph.steps import routing


def counter():
    return IterableWrapper(itertools.count())


def read_first(group):
    return read(group[0])


RECORDS = {
    "unbatched": lambda p: p.cycle().map(read).unbatch(),
    "marked, unbatched": lambda p: mark(p.cycle()).map(read).unbatch(),
    "unbatched, zipped": lambda p: (
        mark(p).map(read).unbatch().cycle().zip(mark(numbers(4)).cycle()).map(lambda pair: pair[0])
    ),
    "read by map_batches": lambda p: p.cycle().map_batches(read_first, 1),
    "indexed": lambda p: p.cycle().map(lambda f: {0: f}).add_index().flatmap(read_first),
    "dealt in turn": lambda p: p.repeat(2).cycle().round_robin_demux(2)[0].flatmap(read),
    "cycled by the user": lambda p: (
        IterableWrapper(itertools.cycle(list(p))).batch(1).flatmap(read_first)
    ),
    "cycled by apply": lambda p: p.apply(itertools.cycle).flatmap(read),
    "beside a counter": lambda p: p.cycle().zip(counter()).flatmap(read_first),
    "marked, beside a counter": lambda p: mark(p).cycle().zip(counter()).flatmap(read_first),
    "marked after a counter": lambda p: mark(p.cycle().zip(counter())).flatmap(read_first),
    "zipped after apply": lambda p: (
        mark(p).cycle().apply(iter).zip(mark(numbers(2)).cycle()).flatmap(read_first)
    ),
}


@pytest.mark.parametrize("name", RECORDS)
def test_each_record_comes_equally_often(name):
    assert_equally_often(itertools.chain(*starts(RECORDS[name](files(*UNEVEN)), 2, 1500)))


@pytest.mark.parametrize(
    "choose", [lambda p, keep: p.filter(keep), lambda p, keep: p.demux(2, keep)[1]]
)
@pytest.mark.parametrize(
    "cycled", [lambda p: mark(p).cycle(), lambda p: mark(p.cycle()), lambda p: p.cycle()]
)
def test_pairs_that_are_chosen_after_a_zip_come_equally_often(cycled, choose):
    pairs = cycled(numbers(8)).zip(cycled(numbers(8)))
    chosen = choose(pairs, lambda pair: pair[0] % 2 == 0 or pair[0] == 1)
    found = Counter(itertools.chain(*starts(chosen, 2, 250)))
    assert set(found) == {(n, n) for n in (0, 1, 2, 4, 6)}
    assert all(75 < count < 125 for count in found.values()), found


def test_a_marker_keeps_every_nth_item_of_an_iterable_that_may_end():
    pipe = mark(IterableWrapper(iter(range(20)))).filter(lambda _: True)
    assert all_shards(pipe, 2) == [list(range(0, 20, 2)), list(range(1, 20, 2))]


@pytest.mark.parametrize("later", [lambda p: p, mark])
def test_the_first_files_of_a_cycle_give_the_records_of_a_plain_loop(later):
    names = files(*UNEVEN).cycle().header(11)
    parts = all_shards(later(names).flatmap(read), 2)
    assert Counter(itertools.chain(*parts)) == Counter(names.flatmap(read))


def test_a_classifier_is_searched_twice_which_finds_a_generator_that_it_makes(monkeypatch):
    class Lazy:
        generator = None

        def __call__(self, _):
            self.generator = self.generator or random.Random(0)
            return self.generator.randrange(2)

    with pytest.raises(Exception, match="classifier draws random numbers"):
        list(typedmp.DataLoader(numbers().demux(2, Lazy())[0]))
    searched = []
    monkeypatch.setattr(routing, "used_generators", lambda *call: searched.append(call) or [])
    all_shards(numbers().demux(2, bool)[0], 1)
    assert len(searched) == 2
