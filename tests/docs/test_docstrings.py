"""Every example in a docstring runs, and prints what it shows."""

import os
import subprocess

import pytest

from tests import warm
from tests.docs.pages import ROOT

SOURCES = sorted(file for file in (ROOT / "typedmp").rglob("*.py*") if file.suffix != ".pyc")
WITH_EXAMPLES = [file for file in SOURCES if b">>> " in file.read_bytes()]
RUN = "raise SystemExit(__import__('importlib').import_module('tests.docs.docstrings').run({!r}))"


def run_examples(file):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [warm.python(), "-c", RUN.format(str(file))],
        env=os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=280,
    )


@pytest.mark.parametrize("file", WITH_EXAMPLES, ids=lambda file: file.relative_to(ROOT).as_posix())
def test_examples_run(file):
    done = run_examples(file)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_wrong_result_and_a_name_from_another_example_both_fail(tmp_path):
    source = '"""\n>>> x = 1\n>>> x\n2\n"""\ndef f():\n    """\n    >>> x\n    1\n    """\n'
    (tmp_path / "wrong.py").write_text(source)
    done = run_examples(tmp_path / "wrong.py")
    assert done.returncode == 2
    assert "NameError" in done.stdout
