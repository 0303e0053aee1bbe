"""A shared tensor stays shared when it is sent on, or the sending is refused."""

import gc

import pytest
import torch

import typedmp.multiprocessing as mp
from tests.sharing.support import PATIENCE, linux_only, open_descriptors, run, running
from typedmp._torch import storages
from typedmp.sharing import share

pytestmark = [
    linux_only,
    pytest.mark.skipif(not storages.CAN_SWAP, reason="this torch uses its own shared memory"),
]
resource = pytest.importorskip("resource")

LARGE = 40_000


def fill_what_comes(channel, done):
    for tensor in channel.get(timeout=PATIENCE):
        tensor.fill_(7)
    done.set()


def fill_all(tensors):
    for tensor in tensors:
        tensor.fill_(7)


def shared_tensors():
    """Two that are packed into one region, and one that has its own. With an alias of each."""
    tensors = [torch.zeros(size) for size in (3, 5, LARGE)]
    for tensor in tensors:
        share(tensor)
    return tensors, [tensor.numpy() for tensor in tensors]


@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_torchs_queue_leaves_a_tensor_with_those_who_have_it(strategy):
    def check():
        torch.multiprocessing.set_sharing_strategy(strategy)
        context = torch.multiprocessing.get_context("fork")
        channel, done = context.Queue(), context.Event()
        with running(fill_what_comes, channel, done):
            tensors, aliases = shared_tensors()
            channel.put(tensors)
            assert done.wait(PATIENCE)
        assert all((alias == 7).all() for alias in aliases)

    run(check)


def test_so_does_a_process_that_torch_spawns():
    tensors, aliases = shared_tensors()
    unshared = torch.zeros(2)
    context = torch.multiprocessing.get_context("spawn")
    process = context.Process(target=fill_all, args=([*tensors, unshared],))
    process.start()
    process.join()
    assert all((alias == 7).all() for alias in [*aliases, unshared])


def the_last_of_too_many(spare):
    """It arrives when over half of the soft limit is used. The hard one is `spare` higher."""
    gc.collect()
    limit = 2 * open_descriptors() + 100
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit + spare))
    channel = mp.get_context("fork").Queue(1)
    with running(lambda: [channel.put(torch.ones(LARGE)) for _ in range(100)]):
        held = [channel.get(timeout=PATIENCE) for _ in range(100)]
    assert resource.getrlimit(resource.RLIMIT_NOFILE) == (limit, limit + spare)
    return held[-1]


def test_a_tensor_that_arrived_beyond_the_soft_limit_is_sent_on_shared():
    def check():
        context = mp.get_context("fork")
        channel, done = context.Queue(), context.Event()
        with running(fill_what_comes, channel, done):
            channel.put([tensor := the_last_of_too_many(spare=100)])
            assert done.wait(PATIENCE)
        assert tensor.eq(7).all()

    run(check)


def test_beyond_the_hard_limit_only_its_clone_can_be():
    def check():
        tensor, channel = the_last_of_too_many(spare=0), mp.get_context("fork").Queue(1)
        with pytest.raises(OSError, match=r"ulimit -n.*clone"):
            channel.put(tensor)
        channel.put(tensor.clone())
        assert channel.get().eq(1).all()

    run(check)
