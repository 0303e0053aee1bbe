"""The saved state: what is refused, and that every released format still opens."""

import copy
import itertools
import json
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import typedmp
from tests.loader.datasets import Augmented, CursorSampler, Rewinding, Stream, listed
from tests.parity.compare import describe
from typedmp._loader import from_plain, to_plain
from typedmp.pipes import IterableWrapper

SAVED = Path(__file__).parent / "saved"


def build(dataset=None, **options):
    options = {"batch_size": 4, "shuffle": True, "seed": 1, "collate_fn": listed} | options
    return typedmp.DataLoader(Augmented() if dataset is None else dataset, **options)


def midway(loader):
    batches = iter(loader)
    next(batches), next(batches)
    return loader.state_dict()


def edited(**changes):
    state = midway(build())
    return {**state, **changes}


def moved():
    state = midway(build())
    return {**state, "state": state["state"].replace('"origin":8', '"origin":4')}


def format_1(change):
    state = json.loads((SAVED / "format-1-seeded.json").read_text())["state"]
    change(state)
    return state


def without(key):
    state = midway(build())
    del state[key]
    return state


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (lambda: midway(build(Augmented(24))), "dataset length is 24, but here it is 23"),
        (lambda: midway(build(batch_size=None)), "batch size is None, but here it is 4"),
        (lambda: midway(build(drop_last=True)), "drop_last is True"),
        (lambda: midway(build(seed=2)), "seed is 2"),
        (lambda: midway(build(shuffle=False)), "sampler is 'SequentialSampler'"),
        (lambda: midway(build(Stream(), shuffle=None)), "kind of dataset is 'iterable'"),
        (lambda: edited(typedmp_format=99), "from a newer typedmp"),
        (lambda: edited(typedmp_format="1"), "damaged"),
        (lambda: edited(state=torch.zeros(1)), "damaged"),
        (moved, "damaged"),
        (lambda: without("state"), "damaged"),
        (lambda: format_1(lambda s: s["position"]["order"].update(origin=0)), "damaged"),
        (lambda: format_1(lambda s: s.update(position=torch.zeros(1))), "damaged"),
        (lambda: format_1(lambda s: s.pop("position")), "damaged"),
        (lambda: format_1(lambda s: s.pop("checksum")), "damaged"),
        (lambda: {"_num_yielded": 3}, "not a typedmp loader's state"),
        (lambda: None, "not a typedmp loader's state"),
    ],
)
def test_a_refused_state_leaves_the_loader_as_it_was(state, cause):
    loader = build()
    batches = iter(loader)
    first = next(batches)
    before = loader.state_dict()
    with pytest.raises(typedmp.StateError, match=cause):
        loader.load_state_dict(state())
    assert loader.state_dict() == before
    twin = build()
    assert [[first, *batches], list(loader)] == [list(twin), list(twin)]


def test_another_pipes_state_is_refused():
    state = midway(build(IterableWrapper(range(20)).shuffle()))
    with pytest.raises(typedmp.StateError, match="whose pipe is"):
        build(IterableWrapper(range(20)).map(abs).shuffle()).load_state_dict(state)


def test_a_state_is_fresh_small_and_starts_no_workers():
    loader = build(Augmented(10**6), num_workers=2)
    children = psutil.Process().children()
    loader.load_state_dict({**loader.state_dict(), "added by a framework": True})
    assert psutil.Process().children() == children
    first = midway(loader)
    kept = copy.deepcopy(first)
    first["loader"].clear(), first["position"].clear()
    assert loader.state_dict() == kept
    assert len(json.dumps(kept)) < 1200


values = st.recursive(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(allow_nan=False),
        st.sampled_from(["", "__type__", "value"]),
        st.binary(max_size=5),
        st.sampled_from(
            [np.arange(6).reshape(2, 3), np.float32(2), torch.ones(2), {1}, range(3), np.zeros(0)]
        ),
    ),
    lambda parts: st.one_of(
        st.lists(parts, max_size=3),
        st.lists(parts, max_size=3).map(tuple),
        st.dictionaries(st.sampled_from([0, "__type__", "a", (1, 2)]), parts, max_size=3),
    ),
    max_leaves=8,
)


@given(values)
def test_foreign_state_survives_as_plain_data(value):
    assert describe(from_plain(json.loads(json.dumps(to_plain(value))))) == describe(value)


def drawn(sample):
    return sample, typedmp.rng().bit_generator.random_raw(), torch.rand(()).item()


class Drawing(Augmented):
    def __getitem__(self, index):
        return drawn(index)


# Never change these loaders or their files: they stand for checkpoints that people have saved.
FORMAT_1 = {
    "seeded": lambda: build(Drawing(), num_workers=2),
    "unseeded": lambda: build(range(23), seed=None),
    "sampler": lambda: build(range(23), seed=None, shuffle=None, sampler=CursorSampler(23)),
    "iterable": lambda: build(
        Rewinding(), shuffle=None, num_workers=2, collate_fn=lambda s: [each[0] for each in s]
    ),
    "pipe": lambda: build(
        IterableWrapper(range(40)).sharding_filter().map(drawn).shuffle(buffer_size=5).batch(2),
        shuffle=None,
        num_workers=2,
    ),
}


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_opens_for_good(name):
    saved = json.loads((SAVED / f"format-1-{name}.json").read_text())
    loader = FORMAT_1[name]()
    loader.load_state_dict(saved["state"])
    rest, following = json.loads(json.dumps([list(loader), list(loader)]))
    assert rest == saved["batches"][0]
    if name == "pipe":  # From the next epoch on, its shards' last batches are gathered.
        assert sorted(itertools.chain(*following)) == sorted(itertools.chain(*saved["batches"][1]))
    else:
        assert following == saved["batches"][1]


@pytest.mark.parametrize("options", [{}, {"seed": None}, {"num_workers": 2, "seed": None}])
def test_a_state_does_not_depend_on_which_were_taken_before(options):
    def states(steps):
        torch.manual_seed(0)
        loader, taken = build(range(50), **options), {}
        for step, _ in enumerate(loader):
            torch.rand(int(step % 3 == 0))
            if step in steps:
                taken[step] = loader.state_dict()
        return taken

    every = states(range(13))
    assert all(states([step]) == {step: every[step]} for step in (1, 2, 4, 8, 9, 12))
