"""Windows's and macOS's rules for sockets and processes, put in place of this machine's."""

import errno
import functools
import multiprocessing
import os
import selectors
import socket
import sys

import pytest

import typedmp.multiprocessing as mp
from typedmp._ipc import (
    Channel,
    Payload,
    Poller,
    Segment,
    WorkerOrigin,
    WorkerProcess,
    machine,
    stop_processes,
)
from typedmp._ipc.memory import native
from typedmp._ipc.processes import poller
from typedmp._ipc.sockets import channel, pairs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates other systems by fork")


def echo(end):
    while True:
        end.tasks.send(bytes(end.tasks.receive()))


def die_but_leave_the_sockets_open(reader, writer, end):
    for each in (end.tasks, end.links, end._logs._channel):
        os.dup(each.socket.fileno())
    if not os.fork():
        os.close(writer)
        os.read(reader, 1)  # until the test is over
    os._exit(3)


@pytest.fixture
def start():
    workers = []

    def start(target):
        context = multiprocessing.get_context("fork")
        workers.append(
            worker := WorkerProcess(WorkerOrigin(context, Payload(None)), "worker", target)
        )
        worker.start()
        return worker

    yield start
    assert stop_processes(workers, 30) == []


def until_it_answers(watching, worker):
    while True:
        assert watching.wait(60) == [worker]
        if (received := watching.receive(worker)).tasks or received.ended:
            return received


@pytest.fixture
def _windows_select(monkeypatch):
    monkeypatch.setattr(poller, "_SELECTS_SENTINELS", False)


@pytest.mark.usefixtures("_windows_select")
def test_windows_notices_a_death_that_closes_no_socket(start):
    reader, writer = os.pipe()
    target = functools.partial(die_but_leave_the_sockets_open, reader, writer)
    (watching := Poller()).add(worker := start(target))
    os.close(reader)
    assert until_it_answers(watching, worker).ended
    os.close(writer)
    assert worker.cause_of_death() == "exited unexpectedly with code 3"


@pytest.mark.usefixtures("_windows_select")
def test_windows_waits_in_steps_and_never_on_no_sockets(start, monkeypatch):
    timeouts = []

    class Recording(selectors.PollSelector):
        def select(self, timeout=None):
            assert self.get_map()
            timeouts.append(timeout)
            return super().select(timeout)

    monkeypatch.setattr(poller, "_Selector", Recording)
    watching = Poller()
    assert watching.wait(None) == []
    watching.add(start(echo))
    assert watching.wait(0.2) == []
    assert 0 < max(timeouts) <= 0.05  # Ctrl-C is seen between them


def test_a_tcp_pair_sends_at_once(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        tcp = socket.create_connection(server.getsockname()), server.accept()[0]
    monkeypatch.setattr(socket, "socketpair", lambda: tcp)
    for end in pairs.socket_pair(1 << 16):
        with end:
            assert end.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_windows_reports_a_crashed_rank_by_its_exit(monkeypatch):
    def poll(self, timeout=0.0):
        if multiprocessing.connection.wait([self], timeout):
            raise BrokenPipeError  # the rank wrote nothing, so this is the pipe's end
        return False

    monkeypatch.setattr(mp.Connection, "poll", poll)
    with pytest.raises(mp.ProcessExitedException, match="exit code 5"):
        mp.spawn(lambda _: os._exit(5), start_method="fork")


def test_one_selector_serves_a_message_far_longer_than_the_socket(start, monkeypatch):
    (watching := Poller()).add(worker := start(echo))
    monkeypatch.setattr(poller, "_Selector", None)
    worker.tasks.post(message := os.urandom(3 << 20))
    assert until_it_answers(watching, worker).tasks == [message]


class MacSocket(socket.socket):
    most_bytes = 1000
    failure = None

    def send(self, data, flags=0):
        self.check(data)
        return super().send(data, flags)

    def sendall(self, data, flags=0):
        self.check(data)
        return super().sendall(data, flags)

    def check(self, data):
        if code := self.failure or (errno.EINVAL if len(data) > self.most_bytes else None):
            raise OSError(code, os.strerror(code))


@pytest.fixture
def mac_channels():
    ends = [MacSocket(fileno=end.detach()) for end in socket.socketpair()]
    yield Channel(ends[0], blocking=False), Channel(ends[1], blocking=True)
    for end in ends:
        end.close()


def test_no_send_is_longer_than_macos_allows(mac_channels, monkeypatch):
    assert channel._WRITE_BYTES < 2**31
    monkeypatch.setattr(channel, "_WRITE_BYTES", MacSocket.most_bytes)
    trainer, worker = mac_channels
    trainer.post(message := os.urandom(5000))
    assert worker.receive() == message
    worker.send(message)
    assert trainer.read() == [message]


@pytest.mark.parametrize("code", [errno.ENOTCONN, errno.EPROTOTYPE])
def test_macos_errors_for_a_dying_peer_count_as_a_hang_up(mac_channels, code):
    trainer, worker = mac_channels
    trainer.socket.failure = worker.socket.failure = code
    trainer.post(b"task")
    assert not trainer.unsent
    with pytest.raises(ConnectionError):
        worker.send(b"reply")


def test_macos_segments_are_not_files_and_have_names_that_it_accepts(monkeypatch):
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", "posix")
    segment = Segment.create(4096)
    path = os.readlink(f"/proc/self/fd/{segment.source.number}")
    assert path.startswith("/dev/shm/")
    assert path.endswith(" (deleted)")
    assert len(path.removeprefix("/dev/shm").removesuffix(" (deleted)")) <= 31


def test_a_payload_loads_where_shared_memory_cannot_be_mapped_privately(monkeypatch):
    def map_memory(source, size, *, copy_on_write):
        if copy_on_write:
            raise OSError(errno.EINVAL, "macOS")
        return allowed(source, size, copy_on_write=False)

    allowed, content = native.map_memory, {"text": "x" * 100_000}
    monkeypatch.setattr(native, "map_memory", map_memory)
    assert mp.launch(load_in_child, 1, start_method="fork")(Payload(content)) == [content]


def load_in_child(_, payload):
    class ThisProcess:
        duplicate_for_child = staticmethod(os.dup)
        DupFd = Detached

    multiprocessing.context.set_spawning_popen(ThisProcess())
    return Payload.received(payload.for_this_child()).load()


class Detached(int):
    def detach(self):
        return int(self)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/cpu.max": "max 100000",
                "job/cpu.max": "50000 100000",
                "job/step/memory.max": "max",
                "job/memory.max": "1000",
                "job/memory.current": "900",
                "job/memory.stat": "anon 700\nactive_file 50\ninactive_file 150",
            },
        ),
        *(
            (
                "0::/job",
                {
                    "job/cpu.max": "50000 100000",
                    "job/memory.max": most,
                    "job/memory.high": high,
                    "job/memory.current": "700",
                },
            )
            for most, high in [("max", "1000"), ("5000", "1000"), ("1000", "max")]
        ),
        (
            "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200",
            },
        ),
    ],
)
def test_a_containers_limits_are_found(tmp_path, monkeypatch, own, files):
    for name, text in {**files, "own": own}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    assert (machine.usable_cores(), machine.usable_memory()) == (0.5, 300)
