"""Queues, `spawn` and shared tensors."""

import multiprocessing
import pickle

import pytest
import torch

import typedmp
import typedmp.multiprocessing as mp
from tests.platforms.datasets import PATIENCE, crash
from typedmp.sharing import open_shared, share

METHOD = multiprocessing.get_start_method(allow_none=True) or mp.get_all_start_methods()[0]


def double_each(requests, replies):
    torch.set_num_threads(1)  # OpenMP's thread pool hangs in a forked process
    while (tensor := requests.get(timeout=PATIENCE)) is not None:
        replies.put((tensor.mul_(2), torch.full((2**18,), tensor[0].item())))
    requests.get(timeout=PATIENCE)  # on Windows a sender must outlive its unread tensors


def test_tensors_are_shared_through_queues():
    context = mp.get_context(METHOD)
    requests, replies = context.Queue(), context.Queue()
    process = context.Process(target=double_each, args=(requests, replies), daemon=True)
    process.start()
    sent = [torch.full((3,), float(number)) for number in range(300)]
    for tensor in [*sent, None]:
        requests.put(tensor)
    kept = [replies.get(timeout=PATIENCE) for _ in sent]
    requests.put(None)
    process.join(PATIENCE)
    assert process.exitcode == 0
    for number, (tensor, (echo, large)) in enumerate(zip(sent, kept, strict=True)):
        assert tensor[0] == echo[0] == large[-1] == 2 * number


def add_one(rank, counts, pickled):
    counts[rank] += 1
    open_shared(pickle.loads(pickled[rank]))[rank] += 1
    return torch.full((2,), rank)


def test_ranks_share_their_arguments_and_handles_and_return_tensors():
    counts, weights = torch.zeros(2).share_memory_(), torch.zeros(2)
    pickled = [pickle.dumps(share(weights)) for _ in range(2)]
    results = mp.launch(add_one, 2, start_method=METHOD)(counts, pickled)
    assert [result.tolist() for result in results] == [[0, 0], [1, 1]]
    assert counts.tolist() == weights.tolist() == [1, 1]


def test_a_rank_that_raises_gives_its_own_exception():
    with pytest.raises(ZeroDivisionError):
        mp.spawn(lambda rank: 1 / rank, start_method=METHOD)


def test_a_rank_that_crashes_gives_torchs_exception():
    with pytest.raises(mp.ProcessExitedException) as caught:
        mp.spawn(crash, start_method=METHOD)
    assert caught.value.exit_code == 7


def test_a_pool_returns_tensors_and_reports_a_death():
    with mp.get_context(METHOD).Pool(1) as pool:
        assert pool.apply(torch.arange, (3,)).tolist() == [0, 1, 2]
        with pytest.raises(typedmp.WorkerDied):
            pool.apply_async(crash).get(PATIENCE)
