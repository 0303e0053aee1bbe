"""The site builds with no warning, and its API reference is complete."""

import html
import re
import subprocess
import sys

import pytest

from tests.docs import reference
from tests.docs.pages import ROOT


def test_every_public_class_and_function_has_its_arguments_and_an_example():
    assert list(reference.gaps()) == []


@pytest.fixture(scope="module")
def api_pages(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return "".join(page.read_text(encoding="utf-8") for page in (site / "api").iterdir())


def test_the_site_builds_with_every_public_name(api_pages):
    assert [name for name, _ in reference.own_exports() if f'id="{name}"' not in api_pages] == []


def test_the_api_reference_shows_no_private_name(api_pages):
    articles = "".join(re.findall(r"(?s)<article.*?</article>", api_pages))
    tooltips = re.findall(r' title="([^"]*)"', articles)
    text = html.unescape(" ".join([re.sub(r"<[^>]*>", "", articles), *tooltips]))
    assert "BudgetBatchSampler(" in text
    names = set(re.findall(r"(?<!\w)_\w+", text.replace("os._exit", "")))
    assert {name for name in names if not name.endswith("__")} == set()
