"""Run tests on the oldest release of each dependency that pyproject.toml allows.

    python -m tools.lower_bounds [PYTEST ARGUMENTS...]

Those releases go into a folder of their own, which is put ahead of the environment's packages.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / ".venv-lower-bounds"
# The frameworks' extras are bounded by the releases that the suite always runs.
EXTRAS = "parquet", "images", "jaxtyping"
# These are the tests that reach the dependencies.
TESTS = "tests/data", "tests/ipc", "tests/loader", "tests/pipes", "tests/cli"
# `make matrix` covers the first two. The test tools themselves need a newer typing-extensions.
LEFT_AS_THEY_ARE = "torch", "numpy", "typing-extensions"


def oldest_releases() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    needs: list[str] = [*project["dependencies"], *(n for name in EXTRAS for n in extras[name])]
    bounds = (need.partition(">=") for need in needs)
    # What follows the bound keeps its marker, such as `; python_version < '3.14'`.
    return [f"{name}=={rest}" for name, _, rest in bounds if name not in LEFT_AS_THEY_ARE]


def main() -> int:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
    subprocess.run([*pip, "--target", FOLDER, *oldest_releases()], check=True)
    path = os.pathsep.join([str(FOLDER), str(ROOT)])
    pytest = [sys.executable, "-m", "pytest", *(sys.argv[1:] or TESTS)]
    return subprocess.call(pytest, cwd=ROOT, env=os.environ | {"PYTHONPATH": path})


if __name__ == "__main__":
    sys.exit(main())
