"""Scratch environments, so that no test installs the stubs where the tests themselves run."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


@dataclass(frozen=True)
class ScratchEnvironment:
    """A virtual environment that borrows the running one's packages and this checkout.

    Point a checker at it with `python`: mypy's `--python-executable`, pyright's `--pythonpath`,
    ty's `--python` or pyrefly's `--python-interpreter-path`.
    """

    root: Path

    @property
    def python(self) -> Path:
        return self._path("scripts") / ("python.exe" if sys.platform == "win32" else "python")

    @property
    def site(self) -> Path:
        return self._path("purelib")

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Run this environment's Python with `arguments`."""
        return subprocess.run(
            [self.python, *arguments],
            cwd=self.root,
            env={**os.environ, "VIRTUAL_ENV": str(self.root)},
            capture_output=True,
            text=True,
            timeout=900,
        )

    def stubs(self, action: str) -> subprocess.CompletedProcess[str]:
        """Run `typedmp stubs ACTION` in this environment."""
        return self.run("-m", "typedmp", "stubs", action)

    def _path(self, name: str) -> Path:
        return Path(sysconfig.get_path(name, "venv", {"base": str(self.root)}))


def make_environment(root: Path, *, stubs: bool = False, borrow: bool = True) -> ScratchEnvironment:
    """Create an environment at `root`, with the stubs installed if `stubs`. Nothing is copied.

    Unless it is to `borrow` the running environment's packages, it sees only this checkout.
    """
    venv.create(root, symlinks=sys.platform != "win32")
    environment = ScratchEnvironment(root)
    borrowed = [REPOSITORY, *(site.getsitepackages() if borrow else [])]
    (environment.site / "borrowed.pth").write_text("".join(f"{folder}\n" for folder in borrowed))
    if stubs:
        result = environment.stubs("install")
        assert result.returncode == 0, result.stdout + result.stderr
    return environment
