"""The part of the suite that needs no fork, no /proc, no type checker and no framework."""

import re
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

TESTS = (
    "tests/platforms",
    "tests/cli/test_stubs.py",
    "tests/data/test_shared_list.py",
    "tests/devices/test_to_device.py",
    "tests/pipes/test_torchdata_steps.py",
    "tests/sharing/test_codec.py",
)

# Besides torch. These are typedmp's dependencies, and what those tests import.
REQUIREMENTS = (
    *("numpy", "typing-extensions", "cloudpickle", "fsspec", "msgspec", "psutil"),
    *("backports.zstd", "tenacity", "threadpoolctl", "tqdm"),
    *("pytest", "pytest-timeout", "hypothesis"),
)


def pinned(names: Iterable[str]) -> list[str]:
    """Return each name with the version that requirements-dev.txt pins, if it pins one."""
    lines = (ROOT / "requirements-dev.txt").read_text(encoding="utf-8").splitlines()
    pins = {line.partition("==")[0]: line for line in lines if re.match(r"[\w-]+==", line)}
    return [pins.get(name, name) for name in names]
