"""Imports modules once, then forks for each client: `server.py FOLDER TEST_PROCESS MODULES...`.

Standard input is the listening socket. Each client gets two processes: the program, and its
parent, which reports the program's id and exit status.
"""

import atexit
import contextlib
import ctypes
import gc
import importlib
import marshal
import os
import runpy
import select
import shutil
import signal
import socket
import sys
import threading
import types
import weakref

LARGE_LIBRARIES = "torch", "torchgen", "sympy", "mpmath", "numpy", "_pytest"


def next_client(folder, test_process):
    """Returns only in a fork. The server itself goes on until the test process has ended."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as listener:
        while os.path.exists(f"/proc/{test_process}"):
            if select.select([listener], [], [], 0.5)[0]:
                client, _ = listener.accept()
                if not os.fork():
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    return client
                client.close()
    shutil.rmtree(folder)
    os._exit(0)


def watch(program, client):
    def kill_if_abandoned():
        with contextlib.suppress(OSError):
            client.recv(1)
        if not ended.is_set():
            os.kill(program, signal.SIGKILL)

    ended = threading.Event()
    try:
        threading.Thread(target=kill_if_abandoned).start()
        with contextlib.suppress(OSError):
            client.sendall(marshal.dumps(program))
        _, status = os.waitpid(program, 0)
        ended.set()
        client.sendall(marshal.dumps(os.waitstatus_to_exitcode(status)))
    finally:
        os._exit(0)


def adopt(streams, unbuffered, folder, environment):
    """Take on what a new interpreter would have got from the client."""
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        os.dup2(streams[number], number)
        os.close(streams[number])
        by_line = number == 2 or (number == 1 and unbuffered)
        mode, buffering = "w" if number else "r", 1 if by_line else -1
        stream = open(number, mode, buffering, "utf-8", closefd=False)  # noqa: SIM115  (it stays)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(folder)
    # The first is the checkout. It stays, or a spawned process could not import typedmp.
    inherited = os.environ["PYTHONPATH"].split(os.pathsep)[1:]
    sys.path[:] = [
        *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)),
        *(path for path in sys.path if path not in inherited),
    ]
    os.environ.clear()
    os.environ.update(environment)
    sys.modules["tempfile"].tempdir = None
    importlib.invalidate_caches()
    importlib.import_module("numpy.random").seed()
    sys.modules["torch"].default_generator.seed()
    if "OMP_NUM_THREADS" in environment:
        sys.modules["torch"].set_num_threads(int(environment["OMP_NUM_THREADS"]))


def skip_native_destructors():
    """Python ends as usual. Freeing torch's C++ tables after that would copy all their pages."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # glibc's, which passes the exit status on
        libc.on_exit(libc._exit, None)


def keep_operators_registered():
    """At exit torch withdraws each of its operators, which takes longer than most programs here."""
    for finalizer in list(weakref.finalize._registry):
        if (call := finalizer.peek()) and getattr(call[1], "__module__", "") == "torch.library":
            finalizer.atexit = False


def spare_libraries(names):
    """Python empties each module as it ends, which for these would copy most of the process."""
    for name in names:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(sys.modules.pop(name, None)))


def run(first, *rest):
    module = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    if first == "-m":
        sys.argv[:] = rest
        sys.path.insert(0, os.getcwd())
        runpy._run_module_as_main(rest[0])
    elif first == "-c":
        sys.argv[:] = first, *rest[1:]
        sys.path.insert(0, "")
        exec(compile(rest[0], "<string>", "exec"), vars(module))
    else:
        sys.argv[:] = first, *rest
        module.__file__ = os.path.abspath(first)
        sys.path.insert(0, os.path.dirname(os.path.realpath(first)))
        with open(first, "rb") as file:
            code = compile(file.read(), module.__file__, "exec")
        exec(code, vars(module))


def main(folder, test_process, *modules):
    if os.fork():  # as a child of the test process, it would count as a leak there
        os._exit(0)
    libraries = []
    atexit.register(spare_libraries, libraries)  # first, so that it runs last
    gc.disable()
    for name in modules:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    skip_native_destructors()
    keep_operators_registered()
    # By its path, since a program may have a package `tests` of its own.
    runpy.run_path(os.path.join(os.path.dirname(__file__), "../huge_pages.py"))["gather"]()
    if "triton" in sys.modules:  # it would report its frozen objects as leaked
        atexit.register(gc.unfreeze)
    else:
        libraries += (name for name in sys.modules if name.partition(".")[0] in LARGE_LIBRARIES)
    with next_client(folder, test_process) as client:
        _, streams, _, _ = socket.recv_fds(client, 1, 3)
        with client.makefile("rb") as request:
            arguments, *surroundings = marshal.load(request)
        if program := os.fork():
            for stream in streams:
                os.close(stream)
            watch(program, client)
    adopt(streams, *surroundings)
    run(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
