"""Run the tests on the oldest and the newest supported torch and Python.

    python -m tools.matrix                                  both legs, the whole suite
    python -m tools.matrix --leg oldest -- tests/nccl -x    one leg, with arguments for pytest
    python -m tools.matrix --leg free-threaded              a part of it, on Python without a GIL

The suite includes the stubs' stubtest. After it, each leg hides the GPUs and hands our calls to
the real NCCL binding, which needs the CUDA build that PyPI has for Linux. A leg's environment is
.venv-matrix-LEG, takes several GB, and is kept for the next run. uv is used if it is on the PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.platforms.portable import REQUIREMENTS, ROOT, TESTS, pinned

BINDING_TESTS = ("tests/nccl/test_binding.py", "tests/distributed/test_fake_nccl.py")
# No one release of these suits both legs.
UNPINNED = ("numpy", "tensordict")
JOBS = min((os.cpu_count() or 1) + 1, 8)
PARALLEL = ("-n", str(JOBS), "--dist", "loadgroup", "--no-loadscope-reorder")
# As in the Makefile. tests/conftest.py says why they run apart.
PARTS = {
    "loader tests": (*PARALLEL, "--part=loaders"),
    "tool tests": (*PARALLEL, "--part=tools"),
    "framework tests": ("--part=frameworks",),
    "cluster tests": ("--part=cluster",),
}


@dataclass(frozen=True)
class Leg:
    """One release of Python with one of torch. A "t" after Python's version means no GIL."""

    name: str
    python_version: str
    torch_version: str
    whole_suite: bool = True
    """Otherwise only the portable part runs, which needs no checker and no framework."""

    @property
    def folder(self) -> Path:
        return ROOT / f".venv-matrix-{self.name}"

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


LEGS = {
    leg.name: leg
    for leg in (
        Leg("oldest", "3.11", "2.9.0"),
        Leg("newest", "3.15", "2.16.0"),
        Leg("free-threaded", "3.14t", "2.16.0", whole_suite=False),
    )
}


def ask(*command: str | Path) -> str:
    """Return what a command prints, or nothing if it is absent or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def version_of(python: str | Path) -> str:
    version = "sysconfig.get_python_version() + 't' * bool(sysconfig.get_config_var(%r))"
    return ask(python, "-c", f"import sysconfig; print({version % 'Py_GIL_DISABLED'})")


def interpreters(version: str) -> Iterator[str]:
    """Yield what may be that version of Python: ours, the PATH's, and the version managers'."""
    yield sys.executable
    yield f"python{version}"
    yield ask("py", f"-{version}", "-c", "import sys; print(sys.executable)")
    yield ask("uv", "python", "find", "--system", version)
    if pyenv := ask("pyenv", "root"):
        yield from map(str, sorted(Path(pyenv).glob(f"versions/{version}.*/bin/python")))


def create(leg: Leg, given: str | None) -> None:
    """Make the leg's environment, unless it is there with the right Python."""
    if version_of(leg.python) == leg.python_version:
        return
    for python in [given] if given else filter(None, interpreters(leg.python_version)):
        if version_of(python) == leg.python_version:
            subprocess.run([python, "-m", "venv", "--clear", leg.folder], check=True)
            return
    raise FileNotFoundError(
        f"found no Python {leg.python_version}: put python{leg.python_version} on the PATH, "
        f"or pass --leg {leg.name} --python PATH"
    )


def requirements(leg: Leg) -> list[str]:
    """Return the development requirements as they apply to the leg."""
    replaced = {"torch": f"torch=={leg.torch_version}"} | {name: name for name in UNPINNED}
    lines = (ROOT / "requirements-dev.txt").read_text().splitlines()
    if not leg.whole_suite:
        lines = pinned(["torch", *REQUIREMENTS, "pytest-xdist"])
    return [replaced.get(line.partition("==")[0], line) for line in lines]


def install(leg: Leg) -> None:
    """Install the requirements and the checkout, unless that has been done for the same list."""
    wanted = "\n".join([f"# for {ROOT}", *requirements(leg)])
    listing, installed = leg.folder / "requirements.txt", leg.folder / "installed.txt"
    if installed.exists() and installed.read_text() == wanted:
        return
    listing.write_text(wanted)
    python = str(leg.python)
    pip = [python, "-m", "pip", "install"]
    uv = ["uv", "pip", "install", "--python", python]
    command = uv if shutil.which("uv") else pip
    subprocess.run([*command, "--quiet", "-r", listing, "--editable", "."], cwd=ROOT, check=True)
    if leg.whole_suite:
        bare = [*command, "--quiet", "--no-deps", "-r", "requirements-no-deps.txt"]
        subprocess.run(bare, cwd=ROOT, check=True)
    listing.replace(installed)


def pytest(leg: Leg, arguments: Sequence[str], **variables: str) -> str:
    """Run pytest as if the leg's environment were activated, and return the verdict."""
    path = os.pathsep.join([str(leg.python.parent), os.environ.get("PATH", "")])
    environment = os.environ | {"PATH": path, "VIRTUAL_ENV": str(leg.folder)} | variables
    # The tests start hundreds of interpreters, each of which would compile torch again.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    run = subprocess.run([leg.python, "-m", "pytest", *arguments], cwd=ROOT, env=environment)
    return "FAILED" if run.returncode else "passed"


def check_binding(leg: Leg) -> str:
    """Run the tests of the real NCCL binding. On Linux, a torch without it is a failure."""
    if ask(leg.python, "-c", "from typedmp import nccl; print(nccl.version())"):
        return pytest(leg, ["-q", *BINDING_TESTS], CUDA_VISIBLE_DEVICES="")
    return "FAILED: this torch has no NCCL" if sys.platform == "linux" else "skipped: needs Linux"


def run_leg(leg: Leg, python: str | None, arguments: Sequence[str]) -> dict[str, str]:
    """Return the verdict of each of the leg's steps."""
    try:
        create(leg, python)
        install(leg)
    except (OSError, subprocess.CalledProcessError) as error:
        return {"environment": f"FAILED: {error}"}
    whole = leg.whole_suite and not arguments
    parts = PARTS if whole else {"tests": arguments or (*PARALLEL, *TESTS)}
    verdicts = {name: pytest(leg, part) for name, part in parts.items()}
    return verdicts | {"NCCL binding": check_binding(leg)}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.matrix",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--leg", choices=LEGS, help="run only this leg")
    parser.add_argument("--python", help="the interpreter to make the leg's environment from")
    parser.add_argument("arguments", nargs="*", help="for pytest, after --")
    options = parser.parse_args(argv)
    if options.python and not options.leg:
        parser.error("--python needs --leg")
    summary: list[str] = []
    for leg in [LEGS[name] for name in ([options.leg] if options.leg else ["oldest", "newest"])]:
        title = f"{leg.name} (Python {leg.python_version}, torch {leg.torch_version})"
        print(f"== {title}", flush=True)
        verdicts = run_leg(leg, options.python, options.arguments)
        summary += [f"{title}, {step}: {verdict}" for step, verdict in verdicts.items()]
    print(*summary, sep="\n")
    return int(any("FAILED" in line for line in summary))


if __name__ == "__main__":
    sys.exit(main())
