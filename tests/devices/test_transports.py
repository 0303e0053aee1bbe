import pickle

import pytest
import torch

from tests.devices.contract import (
    NUMBERS,
    Rig,
    TransportContract,
    keep,
    load,
    nested_through_forkserver,
    open_kept,
    seen,
)
from tests.devices.fakes import Event
from tests.sharing.support import Peer, linux_only, shared_mappings
from typedmp.sharing import CudaTransport, open_shared, share

pytestmark = linux_only


def host_rig(device):
    before = shared_mappings()
    return Rig(device, "fork", lambda: len(shared_mappings() - before))


def send_on(kept):
    return share(kept["value"])


def send_handle_on(kept):
    return pickle.dumps(kept["handle"])


def send_clone(kept):
    return kept["value"].clone()


def pickled_handle(kept):
    return pickle.dumps(share(torch.ones(2).to("cuda")))


def device_of_handle(kept):
    return open_shared(kept["handle"]).device


def events_freed(kept):
    return Event.freed_in_a_fork


class TestCpu(TransportContract):
    @pytest.fixture
    def rig(self):
        return host_rig("cpu")

    @pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
    def test_nested_tensors_through_a_fork_server_leak_nothing(self, rig, layout):
        assert nested_through_forkserver(rig, layout)


class TestCpuWithoutMemfd(TransportContract):
    @pytest.fixture
    def rig(self, monkeypatch):
        monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", "file")
        return host_rig("cpu")


class TestFakeMps(TransportContract):
    @pytest.fixture
    def rig(self, mps):
        return host_rig("mps")


class TestFakeCuda(TransportContract):
    @pytest.fixture
    def rig(self, cuda):
        return Rig("cuda", "fork", cuda.unreleased)

    def test_an_export_lasts_as_long_as_the_receivers_tensor(self, rig, peer):
        peer(keep, rig.numbers())
        assert rig.held() == 1

    def test_a_pickle_is_claimed_only_once(self, rig, peer):
        pickled = pickle.dumps(share(rig.numbers()))
        peer(load, pickled)
        with pytest.raises(RuntimeError, match="once for each receiver"):
            peer(load, pickled)
        with pytest.raises(RuntimeError, match="once for each receiver"):
            pickle.loads(pickled)

    def test_received_memory_is_not_sent_on(self, rig, peer):
        peer(load, pickle.dumps(share(rig.numbers())))
        peer(open_kept)
        for attempt in (send_on, send_handle_on):
            with pytest.raises(RuntimeError, match="clone"):
                peer(attempt)
        assert seen(peer(send_clone)) == ("cuda", NUMBERS)

    def test_the_export_waits_for_the_stream_that_was_current_at_sharing(self, rig, cuda, peer):
        with torch.cuda.stream(torch.cuda.Stream()):
            handle = share(torch.arange(6.0).pin_memory().to("cuda", non_blocking=True))
        peer(load, pickle.dumps(handle))
        assert peer(open_kept) == ("cuda", NUMBERS)

    def test_a_handle_from_a_process_that_has_exited_is_refused(self, rig):
        with Peer("fork") as producer:
            pickled = producer(pickled_handle)
        with pytest.raises(RuntimeError, match="has exited"):
            open_shared(pickle.loads(pickled))

    def test_a_tensor_stays_on_its_gpu_and_waits_for_that_gpus_stream(self, rig, cuda, peer):
        with torch.cuda.stream(torch.cuda.Stream(3)):
            handle = share(torch.arange(6.0).pin_memory().to("cuda:3", non_blocking=True))
        peer(load, pickle.dumps(handle))
        assert peer(open_kept) == ("cuda", NUMBERS)
        assert (peer(device_of_handle), cuda.touched) == (torch.device("cuda:3"), {3})

    def test_a_fork_frees_no_event_of_a_lent_tensor(self, rig):
        pickled = pickle.dumps(share(rig.numbers()))
        with Peer("fork") as child:
            assert child(events_freed) == []
            child(load, pickled)

    def test_a_transport_refuses_other_devices(self):
        with pytest.raises(ValueError, match="cannot share a cpu tensor"):
            CudaTransport().share(torch.ones(1))
