import re
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


@pytest.mark.timeout(900)  # mypy may have to read all of torch
def test_demo_trains_times_and_catches_the_typo(tmp_path):
    done = subprocess.run([sys.executable, DEMO], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    accuracy = re.search(r"Accuracy on 359 held-out digits: ([\d.]+)%", done.stdout)
    assert float(accuracy[1]) > 93
    assert re.search(r"torch +\d+ ms\n +typedmp +\d+ ms", done.stdout)
    assert "from torch.utils.data import DataLoader\n  Success: no issues" in done.stdout
    caught = (
        'from typedmp import DataLoader\n  program.py:6: error: "Batch" has no attribute "lable"'
    )
    assert caught in done.stdout
    assert "Found 1 error" in done.stdout
