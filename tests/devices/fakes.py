"""Strict stand-ins for CUDA and MPS, below the calls that typedmp makes into torch.

Device memory is host memory with a label. Work on a stream runs as late as it legally can, so a
missing wait shows as wrong values, and memory that changes under a copy is recorded as a fault.
Each GPU has streams of its own. Forked processes inherit the fakes and share their IPC counters.
"""

import contextlib
import ctypes
import mmap
import multiprocessing
import os
import threading
import weakref
from types import SimpleNamespace

import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode

from typedmp._devices import cuda as uploads


def memory_of(tensor):
    if tensor.layout is torch.jagged:
        return memory_of(tensor._values)
    if tensor.layout is torch.sparse_coo:
        return memory_of(tensor._values())
    return (tensor if tensor.layout is torch.strided else tensor.values()).untyped_storage()


def memories_of(tensor):
    if tensor.layout is torch.jagged:
        return [memory_of(tensor), memory_of(tensor._offsets)]
    return [memory_of(tensor)]


def label(tensor, **labels):
    for storage in memories_of(tensor):
        vars(storage).update(labels)
    return tensor


def copy_of(tensor):
    if tensor.layout is torch.jagged:
        return torch.nested.nested_tensor_from_jagged(
            tensor._values.clone(), tensor._offsets.clone()
        )
    return tensor.clone()


class FakeDevice(TorchFunctionMode):
    """A device whose copies block, as MPS is used."""

    type = "mps"
    count = 1

    def __init__(self):
        self.faults = []
        self.targets = []

    def install(self, patch):
        patch.setattr(getattr(torch, self.type), "device_count", lambda: self.count)
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(self.type))
        run = threading.Thread.run

        def run_on_the_fake(thread):
            with self:  # a mode holds only on the thread that enters it
                run(thread)

        patch.setattr(threading.Thread, "run", run_on_the_fake)

    def check(self):
        assert self.faults == []

    def holds(self, tensor):
        if tensor.is_mkldnn:
            return False
        return vars(memory_of(tensor)).get("on_device", False)

    def index_of(self, tensor):
        return vars(memory_of(tensor)).get("index", 0)

    def numbered(self, device):
        """The index of the device that this names."""
        return 0

    def is_mine(self, device):
        return isinstance(device, str | torch.device) and torch.device(device).type == self.type

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        subject = args[0] if args and isinstance(args[0], Tensor) else None
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if subject is not None:
            if name in ("device", "is_cpu", f"is_{self.type}") and self.holds(subject):
                index = self.index_of(subject)
                return torch.device(self.type, index) if name == "device" else name != "is_cpu"
            if name == "to" and len(args) > 1 and self.is_mine(args[1]):
                self.targets.append(torch.device(args[1]))
                return self.move(subject, self.numbered(args[1]), **kwargs)
            if name in ("cpu", "to") and self.holds(subject):
                return self.download(subject)
            if name == "clone" and self.holds(subject):
                return label(self.download(subject), on_device=True, index=self.index_of(subject))
            if name in ("pin_memory", "is_pinned"):
                return getattr(self, name)(*args)
        if self.is_mine(kwargs.get("device")):
            made = func(*args, **{**kwargs, "device": "cpu"})
            return label(made, on_device=True, index=self.numbered(kwargs["device"]))
        return func(*args, **kwargs)

    def move(self, tensor, index, **options):
        if not self.holds(tensor):
            return self.upload(tensor, index, **options)
        if self.index_of(tensor) == index:
            return tensor
        return label(self.download(tensor), on_device=True, index=index)

    def upload(self, tensor, index, non_blocking=False):
        if non_blocking:
            self.faults.append("a copy to MPS did not block, and nothing fences it")
        if tensor.dtype is torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return label(copy_of(tensor), on_device=True)

    def download(self, tensor):
        return copy_of(tensor)

    def pin_memory(self, tensor):
        raise RuntimeError("MPS cannot pin memory")

    def is_pinned(self, tensor):
        return False


class Stream:
    def __init__(self, index):
        self.index = index
        self.work = []
        self.done = 0
        self.queries = 0
        self.running = threading.RLock()

    def run(self, until=None):
        with self.running:
            while self.done < (len(self.work) if until is None else until):
                self.done += 1
                self.work[self.done - 1]()
                self.work[self.done - 1] = None

    def query(self):
        self.queries += 1
        return self.done == len(self.work)

    def record_event(self):
        return Event(self, len(self.work))

    def wait_event(self, event):
        self.work.append(event.synchronize)

    def wait_stream(self, stream):
        self.wait_event(stream.record_event())


class Event:
    freed_in_a_fork = []
    """Destroying an event calls CUDA, which a forked child may not do."""

    def __init__(self, stream, position):
        self.stream = stream
        self.position = position
        self.pid = os.getpid()

    def __del__(self):
        if os.getpid() != self.pid:
            self.freed_in_a_fork.append(self.position)

    def query(self):
        self.stream.queries += 1
        return self.stream.done >= self.position

    def synchronize(self):
        self.stream.run(self.position)


class PerThread(threading.local):
    """Each thread has a current device, and a current stream on each device."""

    def __init__(self):
        self.index = 0
        self.streams = {}


class FakeCuda(FakeDevice):
    type = "cuda"
    count = 4

    def __init__(self):
        super().__init__()
        self.pid = os.getpid()
        self.defaults = [Stream(index) for index in range(self.count)]
        self.default = self.defaults[0]
        self.thread = PerThread()
        self.initialized = False
        self.touched = set()
        """The GPUs that have been used. Each costs the process a context, with its memory."""
        self.pool = [Stream(index) for index in range(self.count) for _ in range(32)]
        self.dealt = 0
        self.registered = {}
        self.pinned_copies = []
        self.copies = []
        self.recorded = []
        # Slot 0 counts the exports. Each later slot is one export's counter.
        self.counters = multiprocessing.get_context("fork").Array("i", 4096)
        self.exported = []

    def install(self, patch):
        super().install(patch)
        runtime = SimpleNamespace(
            cudaHostRegister=self.register, cudaHostUnregister=self.unregister
        )
        calls = {
            "init": lambda: None,
            "ipc_collect": lambda: None,
            "is_initialized": lambda: self.initialized,
            "current_device": self.current_device,
            "set_device": self.set_device,
            "device": self.on_device,
            "cudart": lambda: runtime,
            "Stream": self.deal_stream,
            "stream": self.on_stream,
            "current_stream": self.current_stream,
            "default_stream": lambda device=None: self.defaults[self.numbered(device)],
        }
        for name, call in calls.items():
            patch.setattr(torch.cuda, name, call)
        patch.setattr(torch.accelerator, "device_index", self.on_device)
        uploads.side_stream.cache_clear()
        patch.setattr(torch._C, "_cuda_hasPrimaryContext", lambda index: True, raising=False)
        patch.setattr(Tensor, "record_stream", lambda *args: self.record_stream(*args))
        patch.setattr(UntypedStorage, "_share_cuda_", lambda storage: self.export(storage))
        patch.setattr(UntypedStorage, "_new_shared_cuda", self.open_export)
        patch.setattr(UntypedStorage, "_release_ipc_counter_cuda", self.lower_counter)

    def check(self):
        self.synchronize()
        uploads.side_stream.cache_clear()
        super().check()
        assert min(self.counters) == 0, "an export was released twice"

    # Devices

    def current_device(self):
        self.initialized = True
        return self.thread.index

    def numbered(self, device):
        index = device if isinstance(device, int | None) else torch.device(device).index
        index = self.thread.index if index is None else index
        if not 0 <= index < self.count:
            raise RuntimeError("CUDA error: invalid device ordinal")
        self.touched.add(index)
        return index

    def set_device(self, device):
        self.initialized, self.thread.index = True, self.numbered(device)

    @contextlib.contextmanager
    def on_device(self, device):
        previous = self.current_device()
        self.set_device(device)
        try:
            yield
        finally:
            self.thread.index = previous  # torch makes no context to go back

    # Streams

    def current_stream(self, device=None):
        index = self.numbered(device)
        return self.thread.streams.get(index, self.defaults[index])

    def deal_stream(self, device=None, priority=0):
        self.dealt += 1
        return self.pool[32 * self.numbered(device) + self.dealt % 32]

    @contextlib.contextmanager
    def on_stream(self, stream):
        previous = self.current_stream(stream.index)
        self.thread.streams[stream.index] = stream
        try:
            with self.on_device(stream.index):
                yield
        finally:
            self.thread.streams[stream.index] = previous

    def synchronize(self):
        for stream in (*self.defaults, *self.pool):
            stream.run()

    def record_stream(self, tensor, stream):
        assert self.holds(tensor)
        assert self.index_of(tensor) == stream.index, "the stream is another GPU's"
        self.recorded.append(stream)

    # Pinned memory

    def register(self, address, size, flags):
        if address in self.registered:
            self.faults.append("memory was pinned twice")
        self.registered[address] = size
        return 0

    def unregister(self, address):
        assert os.getpid() == self.pid, "CUDA was called in a forked process"
        ctypes.string_at(address, 1)  # it must still be mapped
        if self.registered.pop(address, None) is None:
            self.faults.append("memory that was not pinned was unpinned")
        return 0

    def is_registered(self, address):
        return any(start <= address < start + size for start, size in self.registered.items())

    def is_pinned(self, tensor):
        storage = memory_of(tensor)
        return vars(storage).get("pinned", False) or self.is_registered(storage.data_ptr())

    def pin_memory(self, tensor):
        if self.holds(tensor):
            raise RuntimeError("only dense CPU tensors can be pinned")
        if self.is_pinned(tensor):
            return tensor
        thread = threading.current_thread()
        self.pinned_copies.append(SimpleNamespace(thread=thread, index=self.numbered(None)))
        return label(copy_of(tensor), pinned=True)

    # Copies

    def upload(self, tensor, index, non_blocking=False):
        result = label(copy_of(tensor), on_device=True, index=index)
        stream = self.current_stream(index)
        ahead = non_blocking and self.is_pinned(tensor)
        self.copies.append(SimpleNamespace(stream=stream, ahead=ahead))
        if not ahead:
            stream.run()
            return result
        source, target = memory_of(tensor), memory_of(result)
        address, size = source.data_ptr(), source.nbytes()
        before = ctypes.string_at(address, size)
        original = weakref.ref(source)
        values = target.clone()
        target.fill_(0xFF)
        # torch keeps its own pinned memory until the copy is done, but not anyone else's.
        in_place = self.is_registered(address)

        def copy():
            if in_place and not self.is_registered(address):
                self.faults.append("memory was unpinned under a copy")
            elif in_place and ctypes.string_at(address, size) != before:
                self.faults.append("memory was reused under a copy")
            elif original() is not None and ctypes.string_at(address, size) != before:
                self.faults.append("a pinned tensor was overwritten under a copy")
            target.copy_(values)

        stream.work.append(copy)
        return result

    def download(self, tensor):
        self.current_stream(self.index_of(tensor)).run()
        return copy_of(tensor)

    # IPC

    def export(self, storage):
        assert vars(storage).get("on_device"), "host memory was exported"
        if vars(storage).get("imported"):
            raise RuntimeError("Attempted to send CUDA tensor received from another process")
        index = vars(storage).get("index", 0)
        self.current_stream(index).run()  # stands for the event that the receiver waits on
        descriptor, size = storage._share_fd_cpu_()
        self.exported.append(storage)
        with self.counters.get_lock():
            self.counters[0] += 1
            slot = self.counters[0]
            self.counters[slot] = 1
        handle = f"/proc/{os.getpid()}/fd/{descriptor}".encode()
        return index, handle, size, 0, b"counters", slot, b"event", True

    def open_export(self, device, handle, size, offset, file, slot, event, needs_waiting):
        assert (offset, file, event, needs_waiting) == (0, b"counters", b"event", True)
        if f"/{os.getpid()}/" in handle.decode():
            raise RuntimeError("CUDA error: invalid device context")
        assert self.counters[slot] == 1, "an export was opened after its release"
        with open(handle, "r+b") as opened:
            memory = memoryview(mmap.mmap(opened.fileno(), size))
        weakref.finalize(memory, self.lower_counter, file, slot).atexit = False
        storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
        vars(storage).update(on_device=True, imported=True, index=self.numbered(device))
        return storage

    def lower_counter(self, file, slot):
        assert file == b"counters"
        with self.counters.get_lock():
            self.counters[slot] -= 1

    def unreleased(self):
        return sum(counter != 0 for counter in self.counters[1:])
