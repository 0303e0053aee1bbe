"""What every transport promises. Run on the CPU, on the fakes and, in tests/gpu, on hardware.

A subclass supplies a `rig` fixture.
"""

import gc
import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch

import typedmp.multiprocessing as mp
from tests.sharing.kinds import TORCH_NOTICES
from tests.sharing.support import PATIENCE, Peer, eventually, run
from typedmp.sharing import open_shared, release, share


@dataclass
class Rig:
    device: str
    start_method: str
    held: Callable[[], int]
    """How much this process still holds for tensors that it has shared."""

    def numbers(self):
        return torch.arange(6.0).to(self.device)

    def nested(self, layout):
        rows = [torch.ones(1, 2), torch.full((3, 2), 2.0)]
        return torch.nested.nested_tensor(rows, layout=layout).to(self.device)

    def all_released(self):
        return eventually(lambda: self.held() == 0)


NUMBERS = [0, 1, 2, 3, 4, 5]
ROWS = [[[1, 1]], [[2, 2]] * 3]


def seen(tensor):
    host = tensor.cpu()
    values = [row.tolist() for row in host.unbind()] if host.is_nested else host.tolist()
    return tensor.device.type, values


def look(kept, tensor):
    return seen(tensor)


def keep(kept, value):
    kept["value"] = value


def drop(kept):
    kept.clear()


def load(kept, pickled):
    kept["handle"] = pickle.loads(pickled)


def open_kept(kept):
    kept["value"] = open_shared(kept["handle"])
    return seen(kept["value"])


def on_one_storage(kept, tensor):
    return tensor.untyped_storage().data_ptr() == kept["value"].untyped_storage().data_ptr()


def add_one(kept, tensor):
    tensor.add_(1).cpu()


def check_rows(nested, device):
    global held_until_exit
    held_until_exit = nested
    assert seen(nested) == (device, ROWS)


def make_numbers(rank, device):
    return torch.arange(6.0).to(device)


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.filterwarnings(f"ignore:{TORCH_NOTICES}")
class TransportContract:
    @pytest.fixture
    def peer(self, rig):
        with Peer(rig.start_method) as peer:
            yield peer

    def test_a_handle_is_tagged_with_its_device(self, rig):
        handle = share(rig.numbers())
        assert (handle.kind, handle.device.type) == (rig.device, rig.device)
        assert seen(open_shared(handle)) == (rig.device, NUMBERS)

    def test_a_pickled_handle_opens_in_another_process(self, rig, peer):
        peer(load, pickle.dumps(share(rig.numbers())))
        assert peer(open_kept) == peer(open_kept) == (rig.device, NUMBERS)
        peer(drop)
        assert rig.all_released()

    def test_a_pickled_handle_opens_in_its_own_process(self, rig):
        handle = pickle.loads(pickle.dumps(share(rig.numbers())))
        assert seen(open_shared(handle)) == (rig.device, NUMBERS)
        del handle
        assert rig.all_released()

    def test_one_handle_serves_many_messages(self, rig, peer):
        handle = share(rig.numbers())
        for _ in range(3):
            peer(load, pickle.dumps(handle))
            assert peer(open_kept) == (rig.device, NUMBERS)
        peer(drop)
        del handle
        assert rig.all_released()

    def test_views_and_empty_tensors_cross(self, rig, peer):
        assert peer(look, rig.numbers()[1::2]) == (rig.device, [1, 3, 5])
        assert peer(look, torch.empty(0, 2).to(rig.device)) == (rig.device, [])
        assert rig.all_released()

    def test_views_of_one_storage_stay_on_one_except_on_mps(self, rig, peer):
        tensor = rig.numbers()
        peer(keep, tensor[:2])
        assert peer(on_one_storage, tensor[3:]) == (rig.device != "mps")
        assert not peer(on_one_storage, rig.numbers())
        peer(drop)
        del tensor
        assert rig.all_released()

    def test_writes_show_except_on_mps(self, rig, peer):
        tensor = rig.numbers()
        peer(add_one, tensor)
        assert seen(tensor)[1] == (NUMBERS if rig.device == "mps" else [1, 2, 3, 4, 5, 6])

    def test_a_pickle_that_is_never_loaded_is_released(self, rig, peer):
        handle = share(rig.numbers())
        pickled = pickle.dumps(handle)
        assert rig.held() > 0
        release(handle)
        release(handle)
        assert rig.all_released()
        with pytest.raises(ValueError, match="released"):
            open_shared(handle)
        with pytest.raises(RuntimeError, match=r"released|no longer has it"):
            peer(load, pickled)

    def test_a_handle_dropped_unopened_is_released(self, rig, peer):
        peer(load, pickle.dumps(share(rig.numbers())))
        peer(drop)
        assert rig.all_released()

    @pytest.mark.parametrize("ending", [Peer.leave, Peer.kill])
    def test_a_consumer_that_ends_early_releases_all(self, rig, peer, ending):
        peer(keep, rig.numbers())
        peer(load, pickle.dumps(share(rig.numbers())))
        ending(peer)
        assert rig.all_released()

    def test_a_message_that_is_never_read_is_released(self, rig):
        queue = mp.get_context(rig.start_method).Queue()
        queue.put(rig.numbers())
        queue.close()
        queue.join_thread()
        assert rig.all_released()

    def test_a_message_that_cannot_be_pickled_is_released(self, rig):
        queue = mp.get_context(rig.start_method).Queue()
        with pytest.raises(TypeError, match="lock"):
            queue.put([rig.numbers(), threading.Lock()])
        assert rig.all_released()

    def test_a_message_that_cannot_be_loaded_is_released(self, rig):
        queue = mp.get_context(rig.start_method).Queue()
        queue.put([Unloadable(), rig.numbers()])
        with pytest.raises(ValueError, match="not a number"):
            queue.get(timeout=PATIENCE)
        queue.close()
        assert rig.all_released()

    def test_a_result_outlasts_its_rank(self, rig):
        (result,) = mp.launch(make_numbers, 1, start_method=rig.start_method)(rig.device)
        assert seen(result) == (rig.device, NUMBERS)

    @pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
    def test_nested_tensors_held_at_exit_are_released(self, rig, peer, layout):
        if rig.device == "mps":
            pytest.skip("MPS has no nested tensors")
        assert peer(look, rig.nested(layout)) == (rig.device, ROWS)
        peer(keep, rig.nested(layout))
        peer.leave()  # under fork and forkserver, this runs no destructors
        gc.collect()
        assert rig.all_released()


def nested_through_forkserver(rig, layout):
    run(check_rows, rig.nested(layout), rig.device, start_method="forkserver")
    return rig.all_released()
