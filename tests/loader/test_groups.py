"""`distributed=` with a group: which ranks split the data, and which get the same batches."""

import contextlib
import random

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

import typedmp
from tests.distributed.launch import attempt
from tests.forked_ranks import on_ranks
from typedmp.distributed import init
from typedmp.pipes import IterableWrapper

pytestmark = pytest.mark.filterwarnings("ignore:Ranks that are given as")

LENGTH = 14


def augment(index):
    return index, random.random(), torch.rand(()).item(), typedmp.rng().random()


class Augmented:
    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        return augment(index)


DATA = {
    "map": lambda: {"dataset": Augmented(), "shuffle": True},
    "map, worker": lambda: {"dataset": Augmented(), "shuffle": True, "num_workers": 1},
    "pipe": lambda: {
        "dataset": IterableWrapper(range(LENGTH)).shuffle().sharding_filter().map(augment)
    },
}
FORMS = ["process group", "mesh", "our group", "numbers"]


def two_epochs(data, distributed, **options):
    options = {"seed": 3, "collate_fn": list, "distributed": distributed} | options
    loader = typedmp.DataLoader(**DATA[data](), batch_size=2, **options)
    return [[sample for batch in loader for sample in batch] for _ in range(2)]


def unseeded(data, group):
    random.seed(dist.get_rank()), torch.manual_seed(dist.get_rank())
    return two_epochs(data, group, seed=None)


@contextlib.contextmanager
def no_gloo_between_ranks():
    """As on a cluster whose machines reach each other only through NCCL and the rendezvous."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "missing0")
        for name in ("all_reduce", "all_gather", "all_gather_object", "broadcast", "barrier"):
            patch.delattr(dist, name)
        yield


def without_gloo(data, group):
    with no_gloo_between_ranks():
        return two_epochs(data, group)


def on_a_mesh():
    """Ranks 0 and 1 are at the first data-parallel position, and ranks 2 and 3 at the second."""
    rank = dist.get_rank()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "model"))
    some, unused = dist.new_group([1, 3, 2]), dist.new_group([0, 3])
    found = {}
    with init(device="cpu") as world:
        groups = mesh["data"].get_group(), mesh["data"], world.split(rank % 2), (rank // 2, 2)
        for data in DATA:
            for form, group in zip(FORMS, groups, strict=True):
                found[data, form] = attempt(two_epochs, data, group)
            found[data, "unseeded"] = attempt(unseeded, data, mesh["data"])
            if rank:
                found[data, "some"] = attempt(two_epochs, data, some)
            if rank in (0, 3):
                found[data, "no gloo"] = attempt(without_gloo, data, unused)
    found["whole mesh"] = attempt(two_epochs, "map", mesh)
    found["outside"] = attempt(two_epochs, "map", some) if rank == 0 else None
    return found


@pytest.fixture(scope="module")
def outcomes():
    ranks = on_ranks(on_a_mesh, 4)
    return lambda key: [found[key] for found in ranks if found.get(key)]


def assert_split(shares):
    """The shares cover each epoch, padded to one length, in an order that changes."""
    epochs = [[[index for index, *_ in share[n]] for share in shares] for n in range(2)]
    for epoch in epochs:
        assert {index for share in epoch for index in share} == set(range(LENGTH))
        assert sum(map(len, epoch)) < LENGTH + 2 * len(shares)
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("form", FORMS)
def test_a_position_has_the_same_batches_and_draws_on_all_its_ranks(outcomes, data, form):
    first, partner, second, its_partner = (each.unwrap() for each in outcomes((data, form)))
    assert (first, second) == (partner, its_partner)
    assert_split([first, second])
    assert first == outcomes((data, "mesh"))[0].unwrap()


@pytest.mark.parametrize("data", DATA)
def test_without_a_seed_every_rank_asks_for_one(outcomes, data):
    for outcome in outcomes((data, "unseeded")):
        with pytest.raises(Exception, match="Pass the same seed= on every rank"):
            outcome.unwrap()


@pytest.mark.parametrize("data", DATA)
def test_ranks_outside_the_group_call_nothing(outcomes, data):
    shares = [each.unwrap() for each in outcomes((data, "some"))]
    assert len(shares) == 3
    assert_split(shares)


@pytest.mark.parametrize("data", ["map", "map, worker"])
def test_map_style_loading_needs_no_gloo(outcomes, data):
    assert_split([each.unwrap() for each in outcomes((data, "no gloo"))])


def test_a_pipe_that_cannot_connect_gloo_names_the_variable(outcomes):
    for each in outcomes(("pipe", "no gloo")):
        assert "Set GLOO_SOCKET_IFNAME" in each.error


def test_a_group_that_does_not_say_this_ranks_place_is_refused(outcomes):
    assert all(
        "ValueError" in each.error and "dimension" in each.error for each in outcomes("whole mesh")
    )
    assert "ValueError" in outcomes("outside")[0].error


@pytest.mark.parametrize("data", DATA)
def test_numbers_need_no_process_group(data):
    assert_split([two_epochs(data, (rank, 3), uneven="keep") for rank in range(3)])


def test_numbers_keep_a_pipes_ranks_in_step_by_its_length():
    assert len({-(-len(two_epochs("pipe", (rank, 3))[0]) // 2) for rank in range(3)}) == 1


@pytest.mark.parametrize("place", [(2, 2), (-1, 2), (0, 0), (0, 1, 2), "all", 2])
def test_a_bad_place_is_refused(place):
    with pytest.raises((ValueError, TypeError), match="distributed"):
        typedmp.DataLoader(range(4), distributed=place)
