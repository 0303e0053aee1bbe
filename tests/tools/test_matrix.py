"""The version matrix."""

import sys
import tomllib

from tools import matrix
from tools.platforms.portable import ROOT


def test_the_oldest_leg_is_the_oldest_that_the_project_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    oldest = matrix.LEGS["oldest"]
    assert project["requires-python"] == f">={oldest.python_version}"
    assert f"torch>={oldest.torch_version.removesuffix('.0')}" in project["dependencies"]


def test_a_leg_replaces_only_the_pins_of_torch_and_numpy(tmp_path, monkeypatch):
    (tmp_path / "requirements-dev.txt").write_text("torch==2.13.0\nnumpy==2.4\ntorchdata==0.11\n")
    monkeypatch.setattr(matrix, "ROOT", tmp_path)
    leg = matrix.Leg("some", "3.11", "2.10.0")
    assert matrix.requirements(leg) == ["torch==2.10.0", "numpy", "torchdata==0.11"]


def test_a_leg_without_its_python_fails_and_says_what_to_do(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(matrix, "ROOT", tmp_path)
    monkeypatch.setitem(matrix.LEGS, "newest", matrix.Leg("newest", "9.9", "9.9.0"))
    assert matrix.main(["--leg", "newest", "--python", sys.executable]) == 1
    assert "found no Python 9.9: put python9.9 on the PATH" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
