import copy
import pickle
import threading
from dataclasses import dataclass

import pytest
import torch

import typedmp.multiprocessing as mp
from tests.sharing.kinds import KINDS, TORCH_NOTICES, describe, grid, make
from tests.sharing.support import Peer, linux_only
from typedmp.sharing import (
    CpuHandle,
    CustomHandle,
    Shared,
    open_shared,
    register_transport,
    release,
    share,
)

pytestmark = [linux_only, pytest.mark.filterwarnings(f"ignore:{TORCH_NOTICES}")]


@pytest.fixture
def peer():
    with Peer("fork") as peer:
        yield peer


class Replay:
    def __init__(self, frames):
        self.frames = frames
        self.lock = threading.Lock()

    def shared_state(self):
        return self.frames

    @classmethod
    def from_shared_state(cls, state):
        return cls(state)


@dataclass
class AsList:
    device_type: str
    released = []

    def share(self, tensor):
        return list(tensor.shape)

    def open(self, handle):
        return torch.full(handle, 7)

    def release(self, handle):
        self.released.append(handle)


def describe_pickled(kept, pickled):
    return describe(open_shared(pickle.loads(pickled)))


def fill_pickled(kept, pickled, value):
    open_shared(pickle.loads(pickled)).fill_(value)


def fill_replay(kept, pickled):
    replay = open_shared(pickle.loads(pickled))
    replay.frames["a"].fill_(5)
    return type(replay)


def echo(kept, value):
    return value


def pickle_a_handle(kept):
    return pickle.dumps(share(grid()))


def hand_over(queue):
    queue.put(share(grid()))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_opens_after_plain_pickle(kind):
    handle = pickle.loads(pickle.dumps(share(make(kind))))
    assert type(handle) is CpuHandle
    assert describe(open_shared(handle)) == describe(make(kind))


def test_a_cpu_pickle_loads_again_while_the_sender_has_the_tensor(peer):
    for tensor in (grid(), grid().share_memory_()):
        pickled = pickle.dumps(share(tensor))
        for value in (1, 2):
            peer(fill_pickled, pickled, value)
            assert tensor.eq(value).all()


def test_a_handle_whose_sender_has_exited_says_so(peer):
    pickled = peer(pickle_a_handle)
    peer.leave()
    with pytest.raises(RuntimeError, match="has exited"):
        pickle.loads(pickled)


def test_a_handle_on_a_queue_outlasts_its_sender():
    queue = mp.get_context("fork").Queue()
    sender = mp.get_context("fork").Process(target=hand_over, args=(queue,))
    sender.start()
    sender.join()
    assert torch.equal(open_shared(queue.get_nowait()), grid())


def test_a_copied_handle_refers_to_the_same_memory():
    tensor = grid()
    assert open_shared(copy.deepcopy(share(tensor))).data_ptr() == tensor.data_ptr()


def test_open_tensors_survive_release():
    handle = share(grid())
    tensor = open_shared(handle)
    release(handle)
    assert torch.equal(tensor, grid())
    with pytest.raises(ValueError, match="released"):
        pickle.dumps(handle)


def test_a_shareable_container_keeps_its_type_and_its_memory(peer):
    replay = Replay({"a": grid()})
    handle = share(replay)
    assert type(handle) is Shared
    assert peer(fill_replay, pickle.dumps(handle)) is Replay
    assert replay.frames["a"].eq(5).all()


def test_a_shareable_container_crosses_a_pipe_by_its_state(peer):
    replay = Replay({"a": grid()})
    assert peer(echo, replay).frames["a"].data_ptr() == replay.frames["a"].data_ptr()


@pytest.mark.parametrize("device", ["meta", "cpu"])
def test_a_registered_transport_is_used_until_undone(peer, device):
    tensor = torch.zeros(2, device=device)
    undo = register_transport(AsList(device))
    try:
        handle = share(tensor)
        assert (type(handle), handle.kind) == (CustomHandle, "custom")
        assert peer(describe_pickled, pickle.dumps(handle))["values"] == ((2,), [7, 7])
        assert peer(echo, tensor).tolist() == [7, 7]
        AsList.released.clear()
        with pytest.raises(TypeError, match="lock"):
            peer(echo, [tensor, threading.Lock()])
        assert AsList.released == [[2]]
    finally:
        undo()
    assert share(tensor).kind == "cpu"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: share([grid()]), "takes a tensor"),
        (lambda: open_shared(grid()), "expected a handle"),
        (lambda: release(None), "expected a handle"),
        (lambda: register_transport(object()), "lacks device_type, share"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()
