"""The guide's recipes for CI and pre-commit pass right code, and fail on a mistake."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from tests.stubs.environment import REPOSITORY, make_environment
from tests.typing.checkers import MYPY_SETTINGS, copy_of_mypy_cache

GUIDE = (REPOSITORY / "docs/guides/types.md").read_text(encoding="utf-8")
WORKFLOW, HOOKS = map(yaml.safe_load, re.findall(r"(?ms)^```yaml\n(.*?)^```", GUIDE))
PROGRAM = """
import torch
from torch.utils.data import DataLoader, TensorDataset

for (x,) in DataLoader(TensorDataset(torch.zeros(4)), batch_size=2):
    x.unsqueeze(0)
"""


def commands_of_the_workflow():
    """Those after pip's, whose packages the scratch environment already has."""
    (job,) = WORKFLOW["jobs"].values()
    commands = [step["run"] for step in job["steps"] if "run" in step]
    assert commands[0].startswith("python -m pip install")
    return commands[1:]


def commands_of_the_hooks():
    (repository,) = HOOKS["repos"]
    assert all(hook["pass_filenames"] is False for hook in repository["hooks"])
    return [hook["entry"] for hook in repository["hooks"]]


def test_the_hooks_run_what_the_workflow_does():
    assert commands_of_the_hooks() == commands_of_the_workflow()


@pytest.mark.xdist_group("stubs")
def test_the_commands_catch_what_plain_torch_hides(tmp_path, tmp_path_factory, stubbed):
    environment = make_environment(tmp_path_factory.mktemp("environment"))
    shutil.copy(MYPY_SETTINGS, tmp_path)
    cache = copy_of_mypy_cache(environment.root, stubbed.python)

    def gate(program):
        (tmp_path / "train.py").write_text(program)
        for command in commands_of_the_workflow():
            python, *arguments = shlex.split(command)
            assert python == "python"
            done = subprocess.run(
                [environment.python, *arguments],
                cwd=tmp_path,
                env=os.environ | {"MYPY_CACHE_DIR": cache},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                return done.stdout + done.stderr
        return ""

    assert gate(PROGRAM) == ""
    assert '"Tensor" has no attribute "unsqeeze"' in gate(PROGRAM.replace("squeeze", "sqeeze"))
