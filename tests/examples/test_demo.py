import os
import re
import subprocess
from pathlib import Path

import pytest

from tests import warm
from tests.typing.checkers import copy_of_mypy_cache

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(900)  # mypy may have to read all of torch
def test_demo_trains_times_and_catches_the_typo(tmp_path):
    command = [warm.python(), "-m", "examples.demo", "--seconds=0.3"]
    environment = os.environ | {"MYPY_CACHE_DIR": copy_of_mypy_cache(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    accuracy = re.search(r"Accuracy on 359 held-out digits: ([\d.]+)%", done.stdout)
    assert float(accuracy[1]) > 93
    shares = r'torch, num_workers=4 +\d+% #*\n +typedmp, num_workers="auto" +\d+%'
    assert len(re.findall(shares, done.stdout)) == 2
    assert "from torch.utils.data import DataLoader\n  Success: no issues" in done.stdout
    caught = (
        'from typedmp import DataLoader\n  program.py:6: error: "Batch" has no attribute "lable"'
    )
    assert caught in done.stdout
    assert "Found 1 error" in done.stdout
