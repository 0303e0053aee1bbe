"""What a worker process is given and kept from, seen through the loader."""

import contextlib
import functools
import logging
import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import psutil
import pytest
import threadpoolctl
import torch

from tests import warm
from tests.effort import UNFORKED
from tests.faults.support import MIB, Items, eventually, load
from typedmp._ipc.processes import open_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")
NOT_SPAWN = "fork", "forkserver"


def as_is(sample):
    return sample


def results(make, count=1, method="fork", **options):
    return list(load(Items(count, make), method, collate_fn=as_is, **{"num_workers": 1} | options))


# Files


@pytest.mark.parametrize("deleted", [False, True])
def test_each_forked_worker_has_its_own_offset(tmp_path, deleted):
    (path := tmp_path / "bytes").write_bytes(bytes(range(100)))
    with open(path, "rb", buffering=0) as file:
        file.seek(10)
        if deleted:
            path.unlink()
        assert results(lambda _: file.read(1)[0], 4, num_workers=2) == [10, 10, 11, 11]
        assert file.tell() == 10


def test_workers_read_one_open_zip_side_by_side(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(400):
            archive.writestr(str(number), str(number) * 3000)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        read = results(lambda n: archive.read(str(n))[-3:], 400, num_workers=4)
    assert read == [(str(number) * 3)[-3:].encode() for number in range(400)]


def test_workers_that_write_to_one_file_do_not_overwrite_each_other(tmp_path):
    with open(tmp_path / "log", "w+b", buffering=0) as log:
        results(lambda _: log.write(b"x"), 6, num_workers=2)
        assert log.tell() == 6


@pytest.mark.parametrize(
    "make", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile]
)
def test_each_worker_has_its_own_offset_in_a_file_that_the_dataset_reads_and_writes(make):
    with make(buffering=0) as file:
        file.fileno()  # a spooled file moves to the disk
        file.write(bytes(range(100)))
        file.seek(10)
        inner = Items(4, lambda _: file.read(1)[0])
        inner.parts = {"files": [*([n] for n in range(100)), file]}
        loader = load(torch.utils.data.Subset(inner, range(4)), "fork", collate_fn=as_is)
        assert (list(loader), file.tell()) == ([10, 10, 11, 11], 10)


def test_the_logs_of_a_dataset_keep_their_shared_offset(tmp_path):
    handler = logging.FileHandler(tmp_path / "read too", "w+")
    with open(tmp_path / "written", "wb", buffering=0) as log, contextlib.closing(handler):
        dataset = Items(6, lambda _: log.write(b"x") + os.write(handler.stream.fileno(), b"x"))
        dataset.logs = log, handler
        list(load(dataset, "fork", collate_fn=as_is))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["xxxxxx"] * 2


def test_a_file_that_cannot_be_opened_again_is_named(tmp_path, monkeypatch):
    def refuse(file):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(open_files, "_reopen", refuse)
    (path := tmp_path / "rows").touch()
    with open(path, "rb") as unseen:
        assert len(list(load(Items(2), "fork", collate_fn=as_is))) == 2
        for use in (lambda _: unseen.read(1), lambda _: unseen.seek(0, os.SEEK_END)):
            with pytest.raises(OSError, match=r"rows again.*Open the file in the worker"):
                list(load(Items(1, use), "fork"))
    dataset = Items(1)
    with open(path, "r+b") as dataset.file, pytest.raises(RuntimeError, match="rows"):
        list(load(dataset, "fork"))


# Threads and signals


def blas_threads(_):
    np.ones((200, 200)) @ np.ones((200, 200))
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


@pytest.fixture
def _no_thread_variables(monkeypatch):
    for name in ("OMP", "OPENBLAS", "MKL"):
        monkeypatch.delenv(f"{name}_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("_no_thread_variables")
def test_blas_gets_one_thread():
    with threadpoolctl.threadpool_limits(3):
        assert results(blas_threads) == [{1}]
        assert results(lambda _: os.environ["OMP_NUM_THREADS"]) == ["1"]
        assert blas_threads(0) == {3}


@pytest.mark.usefixtures("_no_thread_variables")
def test_blas_leaves_no_thread_spinning():
    libraries = threadpoolctl.ThreadpoolController().select(internal_api="openblas").lib_controllers
    if not all(hasattr(each.dynlib, "blas_thread_shutdown_") for each in libraries):
        pytest.skip("this OpenBLAS has no call that stops its threads")

    def native_threads(_=None):
        return psutil.Process().num_threads() - threading.active_count()

    def has_only_torchs_threads():
        return native_threads() == torchs

    # None, unless an earlier test has set torch's number of threads. Its worker leaves BLAS alone.
    options = {"num_workers": 1, "collate_fn": native_threads, "multiprocessing_context": "fork"}
    (torchs,) = torch.utils.data.DataLoader([0], **options)
    # The system still lists a thread that has been joined, until it gets a core to end on.
    with threadpoolctl.threadpool_limits(3):
        assert results(lambda _: eventually(has_only_torchs_threads, 30)) == [True]


@pytest.mark.usefixtures("_no_thread_variables")
@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"])
def test_a_number_of_threads_from_the_user_stands(monkeypatch, variable):
    monkeypatch.setenv(variable, "3")
    with threadpoolctl.threadpool_limits(3):
        assert results(blas_threads) == [{3}]


def interrupt_a_program(_):
    os.kill(os.getpid(), signal.SIGINT)  # the worker itself carries on
    with subprocess.Popen(["sleep", "20"]) as program:
        program.send_signal(signal.SIGINT)
    return program.returncode, signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_a_workers_subprocesses_can_be_interrupted():
    def interrupt_a_fork(_):
        if not (child := os.fork()):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                os._exit(7)
            os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert results(interrupt_a_program) == [(-signal.SIGINT, set())]
    assert results(interrupt_a_fork) == [7]


# Log records


def log(index):
    logger = logging.getLogger("dataset")
    logger.debug("too fine")
    logger.info("sample %d", index, extra={"lock": threading.Lock(), "index": index})
    try:
        raise KeyError(index)
    except KeyError:
        logger.exception("failed")
    return index


@pytest.fixture
def log_file(tmp_path):
    logger, handler = logging.getLogger("dataset"), logging.FileHandler(tmp_path / "log")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    yield tmp_path / "log"
    logger.removeHandler(handler)
    logger.setLevel(logging.NOTSET)
    handler.close()


def add_handlers(paths, _):
    for path in paths:
        logging.getLogger("dataset").addHandler(logging.FileHandler(path))


@pytest.mark.parametrize("method", NOT_SPAWN)
def test_log_records_arrive_once(method, caplog, log_file):
    results(log, 2, method)
    assert caplog.messages == ["sample 0", "failed", "sample 1", "failed"]
    assert caplog.records[2].index == 1
    assert caplog.records[0].process != os.getpid()
    assert log_file.read_text().count("sample") == log_file.read_text().count("KeyError: ") == 2


@pytest.mark.parametrize("method", NOT_SPAWN)
def test_a_workers_own_handlers_run_and_repeat_nothing(method, caplog, log_file):
    own = log_file.with_name("own")
    results(log, 1, method, worker_init_fn=functools.partial(add_handlers, [own, log_file]))
    assert own.read_text().count("sample") == log_file.read_text().count("sample") == 1
    assert caplog.messages == ["sample 0", "failed"]


def log_quietly(index):
    logger = logging.getLogger("dataset.quiet")
    logger.propagate = index == 0
    logger.warning("first")
    logger.addFilter(lambda record: record.msg != "filtered")
    logger.warning("filtered")
    return logging.Logger.callHandlers.__module__


def test_a_workers_filters_apply_and_logging_is_not_patched(caplog):
    assert results(log_quietly, 2) == ["logging"] * 2
    assert caplog.messages == ["first"] * 2


def test_what_a_worker_logs_as_it_exits_arrives(caplog):
    def start(_):
        multiprocessing.util.Finalize(None, logging.warning, ("flushed",), exitpriority=1)

    results(int, worker_init_fn=start)
    assert caplog.messages == ["flushed"]


# Errors


class NotFound(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


def test_an_http_error_keeps_its_type():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        (serving := threading.Thread(target=server.handle_request)).start()
        with pytest.raises(urllib.error.HTTPError, match="404") as caught:
            results(lambda _: opener.open(f"http://127.0.0.1:{server.server_port}/"))
        serving.join()
    with caught.value as error:
        assert (error.code, error.headers["Connection"], error.read()) == (404, "close", b"")


def test_what_cannot_be_pickled_is_named():
    connection = sqlite3.connect(":memory:")
    nested = torch.utils.data.ConcatDataset([[0], Items(1, {"db": connection})])
    with pytest.raises(TypeError, match=r"dataset\.datasets\[1\]\.make\['db'\]` has to be pickled"):
        iter(load(nested, "spawn"))
    with pytest.raises(TypeError, match=r"fn\.<variable connection>"):
        iter(load([0], "spawn", collate_fn=lambda _: connection))
    connection.close()


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_missing_main_guard_is_named(tmp_path, method):
    (script := tmp_path / "train.py").write_text(
        "import typedmp\n"
        f"list(typedmp.DataLoader(range(4), num_workers=1, multiprocessing_context={method!r}))\n"
    )
    done = subprocess.run([warm.python(), script], capture_output=True, text=True, timeout=300)
    assert "WorkerDied" in done.stderr
    assert 'if __name__ == "__main__"' in done.stderr.splitlines()[-1]


# Starting without fork


def test_a_spawned_worker_finalizes_what_its_imports_made(tmp_path):
    (script := tmp_path / "train.py").write_text(
        "import os, typedmp\n"
        "class Cycle:\n"
        "    def __del__(self, write=os.write):\n"
        "        write(1, b'finalized')\n"
        "if __name__ == '__main__':\n"
        "    list(typedmp.DataLoader([1], num_workers=1, multiprocessing_context='spawn'))\n"
        "else:\n"
        "    cycle = Cycle()\n"
        "    cycle.itself = cycle\n"
    )
    assert subprocess.run([warm.python(), script], capture_output=True).stdout == b"finalized"


class Counted:
    """Counts its pickles, and holds one of each thing that needs a pickle for each worker."""

    pickles = 0

    def __init__(self, context):
        self.table = np.zeros(16 * MIB, np.uint8)
        self.visits = torch.zeros(3).share_memory_()
        self.total = context.Value("i")
        self.reader, self.writer = context.Pipe(duplex=False)

    def __getstate__(self):
        Counted.pickles += 1
        return vars(self)

    def __len__(self):
        return 3

    def __getitem__(self, index):
        self.visits[index] = 1
        with self.total.get_lock():
            self.total.value += 1
            self.writer.send(index)
        self.table[0] += 1
        seen = int(self.table.sum())
        maps = psutil.Process().memory_maps()
        return seen, sum(each.anonymous for each in maps if "typedmp" in each.path)


@pytest.mark.parametrize("method", sorted({"forkserver", UNFORKED}))
def test_the_dataset_is_pickled_once_and_its_arrays_lie_once(method, monkeypatch):
    monkeypatch.setattr(Counted, "pickles", 0)
    dataset = Counted(multiprocessing.get_context(method))
    workers = 3 if method == "forkserver" else 1
    seen, copied = zip(*load(dataset, method, num_workers=workers), strict=True)
    assert Counted.pickles == 1
    assert seen == ((1, 1, 1) if workers == 3 else (1, 2, 3))  # writes stay in their worker
    assert max(copied) < 4 * MIB
    assert (dataset.visits.tolist(), dataset.total.value) == ([1, 1, 1], 3)
    assert sorted(dataset.reader.recv() for _ in range(3)) == [0, 1, 2]
    assert not dataset.table.any()


def test_a_large_dataset_arrives_without_shared_memory(monkeypatch):
    results(int, method="forkserver")  # the server keeps the environment that it starts with
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", "none")
    table = np.arange(MIB)
    assert results(lambda _: int(table.sum()), 2, "forkserver") == [table.sum()] * 2


def server_facts(_):
    server = psutil.Process().parent()
    return server.pid, any("libtorch" in each.path for each in server.memory_maps())


def test_workers_come_from_one_server_of_our_own_that_has_torch():
    standard = multiprocessing.forkserver._forkserver
    before = standard._forkserver_pid, list(standard._preload_modules)
    (first,), (second,) = (results(server_facts, method="forkserver") for _ in range(2))
    assert first == second == (first[0], True)
    assert (standard._forkserver_pid, standard._preload_modules) == before
    assert first[0] != standard._forkserver_pid
