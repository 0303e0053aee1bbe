"""Run the portable part of the suite on Linux, under the rules of macOS.

    python -m tools.platforms.macos [PYTEST ARGUMENTS...]

macos_rules/sitecustomize.py imposes the rules on every Python process of the run.
"""

import os
import subprocess
import sys
from pathlib import Path

from tools.platforms.portable import ROOT, TESTS

RULES = Path(__file__).with_name("macos_rules")


def environment() -> dict[str, str]:
    path = [str(RULES), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}


def main() -> int:
    if sys.platform != "linux":
        sys.exit("this imitates macOS on Linux. On a Mac, run pytest itself")
    pytest = [sys.executable, "-m", "pytest", *(sys.argv[1:] or TESTS)]
    return subprocess.call(pytest, cwd=ROOT, env=environment())


if __name__ == "__main__":
    sys.exit(main())
