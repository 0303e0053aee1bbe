"""A stand-in for `sys.executable` that starts in milliseconds, with torch already imported.

    subprocess.run([warm.python(), "program.py"], cwd=folder, env=..., capture_output=True)

The program runs in a fork of a waiting interpreter. It gets the caller's arguments, folder,
environment and standard streams, ends as a real interpreter does, and its exit status and the
signals sent to it are passed on. It takes a script, `-m` or `-c`, with or without `-u`.

Use `sys.executable` where the test is about the interpreter itself: what an import does, a
variable that is read during an import, another environment's packages, or the program's process
id, parent or group. Those are not the ones that `subprocess` sees.
"""

import functools
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

HERE = Path(__file__).parent
# Every optimizer imports torch._dynamo, which takes as long as torch itself.
ALWAYS = "typedmp.pipes", "torch._dynamo", "torch.distributed.launcher.api", "pytest"


@functools.cache
def python(*modules: str) -> str:
    """The path of the stand-in. Each set of further `modules` to import costs one interpreter."""
    # Only Linux forks safely after such imports, and a fork cannot use a GPU that they touched.
    if sys.platform != "linux" or torch.cuda.device_count():
        return sys.executable
    folder = Path(tempfile.mkdtemp(prefix="warm-"))
    paths = str(HERE.parents[1]), os.environ.get("PYTHONPATH")
    with socket.socket(socket.AF_UNIX) as listener, open(folder / "log", "w") as log:
        listener.bind(str(folder / "socket"))
        listener.listen(64)
        subprocess.run(
            [sys.executable, "-P", HERE / "server.py", folder, str(os.getpid()), *ALWAYS, *modules],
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
    return str(folder / "python")
