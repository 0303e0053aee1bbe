"""A stand-in for `sys.executable` that starts in milliseconds, with torch already imported.

    subprocess.run([warm.python(), "program.py"], cwd=folder, env=..., capture_output=True)

The program runs in a fork of a waiting interpreter. It gets the caller's arguments, folder,
environment and standard streams, ends as a real interpreter does, and its exit status and the
signals sent to it are passed on. It takes a script, `-m` or `-c`, with or without `-u`.

Use `sys.executable` where the test is about the interpreter itself: what an import does, a
variable that is read during an import, another environment's packages, what torch's own modules
free at exit, or the program's process id, parent or group, which are not those that `subprocess`
sees.
"""

import functools
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import torch
from filelock import FileLock

HERE = Path(__file__).parent
# Every optimizer imports torch._dynamo, which takes as long as torch itself.
ALWAYS = "typedmp.pipes", "torch._dynamo", "torch.distributed.launcher.api", "pytest"


@functools.cache
def python(*modules: str) -> str:
    """The path of the stand-in. Each set of further `modules` to import costs one interpreter."""
    # Only Linux forks safely after such imports, and a fork cannot use a GPU that they touched.
    if sys.platform != "linux" or torch.cuda.device_count():
        return sys.executable
    # The processes of a parallel run share one, which lasts as long as their parent.
    run = os.environ.get("PYTEST_XDIST_TESTRUNUID")
    owner = os.getppid() if run else os.getpid()
    name = uuid.uuid5(uuid.UUID(run), repr((owner, modules))) if run else uuid.uuid4()
    folder = Path(tempfile.gettempdir(), f"warm-{name.hex[:16]}")
    folder.mkdir(0o700, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "python").exists():
            _start(folder, owner, modules)
    return str(folder / "python")


def _start(folder, owner, modules):
    paths = str(HERE.parents[1]), os.environ.get("PYTHONPATH")
    with socket.socket(socket.AF_UNIX) as listener, open(folder / "log", "w") as log:
        listener.bind(str(folder / "socket"))
        listener.listen(64)
        subprocess.run(
            [sys.executable, "-P", HERE / "server.py", folder, str(owner), *ALWAYS, *modules],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            stdin=listener,
            stdout=log,
            stderr=log,
            start_new_session=True,
            check=True,
        )
    client = shlex.join([sys.executable, "-I", "-S", str(HERE / "client.py"), str(folder)])
    (folder / "python").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
    (folder / "python").chmod(0o700)
