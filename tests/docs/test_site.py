"""The site builds with no warning, and its API reference is complete."""

import subprocess
import sys

from tests.docs import reference
from tests.docs.pages import ROOT


def test_every_public_class_and_function_has_its_arguments_and_an_example():
    assert list(reference.gaps()) == []


def test_the_site_builds_with_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pages = "".join(page.read_text(encoding="utf-8") for page in (tmp_path / "api").iterdir())
    assert [name for name, _ in reference.own_exports() if f'id="{name}"' not in pages] == []
