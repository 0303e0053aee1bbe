"""What sharing means for a tensor, and what it costs the processes that hold it."""

import errno
import gc
import io
import os
import re
import socket

import pytest
import torch

import typedmp.multiprocessing as mp
from tests.sharing.kinds import grid
from tests.sharing.support import (
    PATIENCE,
    Peer,
    linux_only,
    open_descriptors,
    run,
    running,
    shared_mappings,
)
from typedmp._torch import storages

pytestmark = linux_only
resource = pytest.importorskip("resource")

SMALL, LARGE = 16, 40_000


@pytest.fixture(params=["memfd", "file"])
def peer(request, monkeypatch):
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", request.param)
    with Peer("fork") as peer:
        yield peer


@pytest.fixture(params=["ours", "torch's"])
def either_memory(request, monkeypatch):
    if request.param == "torch's":
        monkeypatch.setattr(storages, "CAN_SWAP", False)


needs_swap = pytest.mark.skipif(
    not storages.CAN_SWAP, reason="this torch cannot move a storage into our memory"
)


def keep(kept, *tensors):
    kept["tensors"] = tensors


def fill(kept, value):
    kept["tensors"][0].fill_(value)


def read(kept):
    return [tensor.tolist() for tensor in kept["tensors"]]


def give_back(kept):
    return kept["tensors"]


def on_one_storage(kept):
    return len({tensor.untyped_storage()._cdata for tensor in kept["tensors"]}) == 1


def share_again_and_fill(kept, tensor):
    assert tensor.is_shared()
    tensor.share_memory_().fill_(9)


def limit_descriptors(count):
    gc.collect()
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_writes_show_on_both_sides(peer, size):
    tensor = torch.zeros(size)
    earlier_view = tensor[1:]
    peer(keep, tensor)
    peer(fill, 1)
    assert earlier_view.eq(1).all()
    tensor += 1
    assert peer(read) == [[2] * size]


def test_views_of_one_storage_stay_views(peer):
    base = torch.zeros(4)
    peer(keep, base[:2], base[1:], base.view(torch.int32))
    assert peer(on_one_storage)
    peer(fill, 3)
    assert peer(read)[1] == [3, 0, 0]


def test_a_tensor_that_comes_back_is_on_its_own_storage(peer):
    tensor = grid()
    peer(keep, tensor)
    assert peer(give_back)[0].untyped_storage() is tensor.untyped_storage()


def test_a_received_tensor_can_be_sent_on(peer):
    tensor = torch.zeros(LARGE)
    with Peer("fork") as third, Peer("fork") as first:
        first(keep, tensor)
        peer(keep, *first(give_back))
        third(keep, *peer(give_back))
        third(fill, 4)
    assert tensor.eq(4).all()


def test_share_memory_does_not_cut_a_tensor_off(peer):
    tensor = grid()
    peer(share_again_and_fill, tensor)
    assert tensor.is_shared()
    assert tensor.eq(9).all()


@needs_swap
def test_torch_cannot_move_a_shared_tensor_away(peer):
    tensor = grid()
    peer(keep, tensor)
    with pytest.raises(RuntimeError, match=r"cut it off.*clone"):
        tensor.untyped_storage()._share_fd_cpu_()
    peer(fill, 6)
    assert tensor.eq(6).all()


def test_a_tensor_that_torch_shares_stays_where_it_is(peer):
    tensor = grid().share_memory_()
    address = tensor.data_ptr()
    peer(keep, tensor)
    peer(fill, 1)
    assert tensor.data_ptr() == address
    assert tensor.eq(1).all()


def test_the_file_system_strategy_is_honoured():
    def check():
        mp.set_sharing_strategy("file_system")
        assert mp.get_sharing_strategy() == torch.multiprocessing.get_sharing_strategy()
        with Peer("fork") as peer:
            tensor = grid().share_memory_()
            peer(share_again_and_fill, tensor)
            peer.leave()
        assert tensor.eq(9).all()

    run(check)
    assert mp.get_all_sharing_strategies() == {"file_descriptor", "file_system"}
    with pytest.raises(ValueError, match="must be one of"):
        mp.set_sharing_strategy("carrier_pigeon")


@pytest.mark.parametrize("shared", [True, False])
def test_a_mapped_file_is_written_only_if_it_was_mapped_shared(
    peer, either_memory, tmp_path, shared
):
    path = tmp_path / "bytes"
    path.write_bytes(bytes(4))
    tensor = torch.from_file(str(path), shared=shared, size=4, dtype=torch.uint8)
    peer(keep, tensor)
    peer(fill, 1)
    assert tensor.tolist() == [1] * 4
    assert path.read_bytes() == bytes([shared] * 4)


@pytest.mark.parametrize("make", [grid, lambda: torch.from_numpy(grid().numpy())])
def test_a_torch_that_cannot_move_storages_uses_its_own_memory(peer, monkeypatch, make):
    monkeypatch.setattr(storages, "CAN_SWAP", False)
    tensor = make()
    peer(keep, tensor)
    peer(fill, 1)
    assert tensor.eq(1).all()


def test_an_earlier_numpy_alias_does_not_dangle(peer, either_memory):
    tensor = torch.ones(1 << 20)
    alias = tensor.numpy()
    peer(keep, tensor)
    del tensor
    litter = [torch.zeros(1 << 20) for _ in range(4)]
    assert alias.min() == 1 != litter[0][0]


def test_saving_a_received_tensor_writes_only_its_own_storage(peer):
    peer(keep, grid())
    file = io.BytesIO()
    torch.save(peer(give_back), file)
    assert file.tell() < 4000
    file.seek(0)
    assert torch.equal(torch.load(file)[0], grid())


def test_a_forked_process_packs_into_memory_of_its_own(peer):
    peer(keep, torch.zeros(4))  # so that this process has a region half full
    channel = mp.get_context("fork").SimpleQueue()
    run(channel.put, torch.ones(4))
    peer(keep, torch.full((4,), 2))
    assert channel.get().tolist() == [1] * 4


@needs_swap  # torch's memory costs the sender a descriptor for each tensor that it keeps
@pytest.mark.parametrize(
    ("size", "in_one_message"), [(SMALL, False), (LARGE, False), (LARGE, True)]
)
def test_5000_tensors_are_held_with_256_descriptors(size, in_one_message):
    def produce(channel):
        tensors = [torch.empty(size) for _ in range(5000)]
        for number, tensor in enumerate(tensors):
            tensor[0] = number
        for item in [tensors] if in_one_message else tensors:
            channel.put(item)

    def consume():
        limit_descriptors(256)
        channel = mp.get_context("fork").Queue()
        with running(produce, channel):
            held = [channel.get(timeout=PATIENCE) for _ in range(1 if in_one_message else 5000)]
        held = held[0] if in_one_message else held
        assert [tensor[0] for tensor in held] == list(range(5000))
        assert open_descriptors() < 160

    run(consume)


def test_5000_tensors_in_torchs_memory_are_held_with_256_descriptors(monkeypatch):
    def produce(channel):
        for number in range(5000):
            channel.put(torch.tensor(number))

    def consume():
        limit_descriptors(256)
        channel = mp.get_context("fork").Queue(16)
        with running(produce, channel):
            held = [channel.get(timeout=PATIENCE) for _ in range(5000)]
        assert held == list(range(5000))

    monkeypatch.setattr(storages, "CAN_SWAP", False)
    run(consume)


def test_a_receiver_without_descriptors_is_told_and_can_go_on():
    def check():
        limit_descriptors(open_descriptors() + 50)
        first, second = mp.Pipe()
        first.send(grid())
        first.send(grid())
        hoard = []
        with pytest.raises(OSError, match="Too many"):
            hoard.extend(os.dup(0) for _ in range(10_000))
        with pytest.raises(OSError, match="no file descriptors free"):
            second.recv()
        os.close(hoard.pop())
        assert torch.equal(second.recv(), grid())

    run(check)


def test_too_many_descriptors_in_flight_only_delays_a_message(monkeypatch):
    refusals, sendmsg = [errno.ETOOMANYREFS] * 5, socket.socket.sendmsg

    def refusing(*args):
        if refusals:
            raise OSError(refusals.pop(), "Too many references")
        return sendmsg(*args)

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    monkeypatch.setattr(socket.socket, "sendmsg", refusing)
    channel = mp.get_context("fork").Queue()
    channel.put(grid())
    assert torch.equal(channel.get(timeout=PATIENCE), grid())
    assert resource.getrlimit(resource.RLIMIT_NOFILE) == limits


def test_nothing_is_left_after_a_kill(peer):
    def leftovers():
        return [name for name in os.listdir("/dev/shm") if f"_{peer.process.pid}_" in name]

    gc.collect()
    mappings, descriptors = shared_mappings(), open_descriptors()
    peer(keep, torch.ones(LARGE), torch.ones(SMALL))
    tensors = peer(give_back)
    with open(f"/proc/{peer.process.pid}/maps") as maps:
        names = [line for line in maps if re.search(" rw-s .*(typedmp|/torch_)", line)]
    assert names
    assert all(name.endswith("(deleted)\n") for name in names)
    peer.kill()
    assert tensors[0].eq(1).all()
    del tensors
    assert shared_mappings() <= mappings
    assert open_descriptors() <= descriptors
    assert leftovers() == []
