"""A user's environment: typedmp's run-time dependencies, linked from this one, and nothing else."""

import importlib.metadata
import os
import subprocess
import sys
import tomllib
import venv
from collections.abc import Iterable
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.docs.pages import ROOT
from tests.stubs.environment import ScratchEnvironment

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def closure(requirements: Iterable[str]) -> dict[str, importlib.metadata.Distribution]:
    """The installed distributions that these requirements need, directly or not."""
    found, seen = {}, set()
    waiting = [(Requirement(text), {""}) for text in requirements]
    while waiting:
        wanted, extras = waiting.pop()
        applies = not wanted.marker or any(wanted.marker.evaluate({"extra": e}) for e in extras)
        key = canonicalize_name(wanted.name), frozenset(wanted.extras)
        if applies and key not in seen:
            seen.add(key)
            found[key[0]] = distribution = importlib.metadata.distribution(wanted.name)
            needs = distribution.requires or ()
            waiting += [(Requirement(text), {"", *wanted.extras}) for text in needs]
    return found


def link(requirements: Iterable[str], folder: Path) -> None:
    """Make what they need importable from `folder`."""
    for distribution in closure(requirements).values():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            target = Path(distribution.locate_file(name))
            try:
                if not (folder / name).exists():
                    (folder / name).symlink_to(target, target_is_directory=target.is_dir())
            except OSError as error:
                pytest.skip(f"needs symbolic links: {error}")


def run(*command: str | Path, cwd: Path, **variables: str) -> str:
    """Run a command that must succeed, with no setting that could lead it to the checkout."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "VIRTUAL_ENV"))}
    done = subprocess.run(
        command, cwd=cwd, env=clean | variables, capture_output=True, text=True, timeout=280
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(package: str | Path, folder: Path) -> ScratchEnvironment:
    """Create an environment in `folder`, and have pip install `package` there with no index."""
    environment = ScratchEnvironment(folder / "environment")
    venv.create(environment.root, symlinks=sys.platform != "win32")
    link(PROJECT["project"]["dependencies"], environment.site)
    tools = folder / "tools"  # seen by pip alone
    tools.mkdir()
    link(["pip", *PROJECT["build-system"]["requires"]], tools)
    options = (
        "--no-index",
        "--no-build-isolation",
        "--no-cache-dir",
        "--disable-pip-version-check",
    )
    pip = (environment.python, "-m", "pip")
    run(*pip, "install", *options, package, cwd=folder, PYTHONPATH=str(tools))
    return environment
