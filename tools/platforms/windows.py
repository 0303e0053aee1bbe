"""Run the portable part of the suite on Windows' own Python and torch, under Wine.

    python -m tools.platforms.windows [PYTEST ARGUMENTS...]

It needs `wine` (Debian's wine and wine64) and `micromamba` on the PATH. The first run downloads
about 1 GB into .venv-windows, which later runs reuse.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.platforms.portable import REQUIREMENTS, ROOT, TESTS, pinned

FOLDER = ROOT / ".venv-windows"
PYTHON = FOLDER / "python"
VERSION = "3.11"
# Python brings these. Wine's own lack crealf, and crash some time after torch has raised.
MICROSOFT_RUNTIMES = "ucrtbase,vcruntime140,vcruntime140_1,msvcp140"


def environment() -> dict[str, str]:
    # Without bytecode, each worker would compile torch again.
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return kept | {
        "WINEPREFIX": str(FOLDER / "prefix"),
        "WINEDEBUG": "-all",
        # Fetch neither .NET nor a browser, and let a crash end without a debugger.
        "WINEDLLOVERRIDES": f"mscoree,mshtml,winedbg.exe=;{MICROSOFT_RUNTIMES}=n,b",
        "KMP_AFFINITY": "disabled",  # OpenMP would make a call that Wine lacks
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": "Z:" + str(ROOT).replace("/", "\\"),
    }


def wine(*arguments: str | Path) -> int:
    command = ["wine", *arguments]
    # Python cannot start on some kinds of Linux's standard streams, so it is given pipes.
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout is not None
        while output := os.read(process.stdout.fileno(), 4096):
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    return process.returncode


def set_up() -> None:
    """Make the environment, unless that has been done for the same requirements."""
    (torch,) = pinned(["torch"])
    # pip would choose torch's and pytest's dependencies for Linux, so Windows' are named here.
    others = [*pinned(REQUIREMENTS), "filelock", "sympy", "networkx", "jinja2", "colorama"]
    wanted, installed = "\n".join([VERSION, torch, *others]), FOLDER / "installed.txt"
    if installed.exists() and installed.read_text() == wanted:
        return
    if not shutil.which("micromamba"):
        sys.exit("micromamba is needed to fetch Python for Windows, and is not on the PATH")
    shutil.rmtree(PYTHON, ignore_errors=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--platform=win-64", "-c", "conda-forge"]
    subprocess.run([*create, f"--prefix={PYTHON}", f"python={VERSION}"], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade"]
    pip += [f"--target={PYTHON}/Lib/site-packages", "--only-binary=:all:"]
    pip += ["--platform=win_amd64", f"--python-version={VERSION}"]
    subprocess.run([*pip, "--no-deps", torch], check=True)
    subprocess.run([*pip, *others], check=True)
    if wine("winecfg", "-v", "win10"):
        sys.exit("Wine could not be set up")
    installed.write_text(wanted)


def main() -> int:
    if not shutil.which("wine"):
        sys.exit("wine is not on the PATH. On Debian: apt-get install wine wine64")
    set_up()
    return wine(PYTHON / "python.exe", "-m", "pytest", *(sys.argv[1:] or TESTS))


if __name__ == "__main__":
    sys.exit(main())
