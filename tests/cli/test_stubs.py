"""`typedmp stubs`, on a small stand-in for torch's files, and once on the real ones."""

import dataclasses
import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.stubs.environment import make_environment
from typedmp._cli.main import main
from typedmp._cli.stubs import command, environment
from typedmp._cli.stubs.environment import Environment

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def snapshot(folder):
    return {
        path: path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


class Machine:
    """An environment in a temporary folder, and the command run against it."""

    def __init__(self, root, capsys):
        self.capsys = capsys
        self.site = root / "site-packages"
        self.torch = self.site / "torch"
        self.target = self.site / "torch-stubs"
        self.shipped = root / "shipped"
        self.other_site = root / "system"
        write(
            self.torch, {"_C/__init__.pyi": "C", "nn/functional.pyi": "F", "data/pipe.pyi": "old"}
        )
        write(self.torch, {"__init__.py": "", "data/loader.py": ""})
        write(self.shipped, {"py.typed": "partial\n", "data/pipe.pyi": "P", "data/loader.pyi": "L"})
        self.environment = Environment(
            self.site, (self.site, self.other_site), self.torch, "2.9.0", self.shipped, "1.0"
        )

    def upgrade(self, **versions):
        self.environment = dataclasses.replace(self.environment, **versions)

    def __call__(self, action):
        status = main(["stubs", action])
        self.out, self.err = self.capsys.readouterr()
        return status


@pytest.fixture
def stubs(tmp_path, capsys, monkeypatch):
    machine = Machine(tmp_path, capsys)
    monkeypatch.setattr(command, "current_environment", lambda: machine.environment)
    return machine


def test_real_round_trip_restores_the_environment(tmp_path):
    scratch = make_environment(tmp_path)
    before = snapshot(tmp_path)
    assert scratch.stubs("install").returncode == 0
    assert (scratch.site / "torch-stubs/py.typed").read_text() == "partial\n"
    assert "class TensorBase" in (scratch.site / "torch-stubs/_C/__init__.pyi").read_text()
    assert scratch.stubs("status").stdout.startswith("current")
    assert scratch.stubs("uninstall").returncode == 0
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("start", ["-m typedmp", "command/typedmp"])
def test_no_action_imports_torch(tmp_path, start):
    scratch = make_environment(tmp_path)
    write(tmp_path, {"command/typedmp": "from typedmp._cli.main import main\nexit(main())"})
    for action in ("install", "status", "uninstall"):
        done = scratch.run("-X", "importtime", *start.split(), "stubs", action)
        assert done.returncode == 0, done.stdout + done.stderr
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typedmp._cli.stubs.package" in imported
        assert not imported & {"torch", "numpy"}


def test_another_program_whose_argument_is_stubs_gets_the_whole_package(tmp_path):
    scratch = make_environment(tmp_path)
    write(tmp_path, {"mine/__init__.py": "from typedmp import DataLoader", "mine/__main__.py": ""})
    done = scratch.run("-m", "mine", "stubs")
    assert done.returncode == 0, done.stderr


def test_an_environment_without_torch_is_explained(tmp_path):
    done = make_environment(tmp_path, borrow=False).stubs("install")
    assert done.returncode == 1
    assert done.stderr.startswith("typedmp: error: torch is not installed")


@needs_links
def test_install_copies_our_stubs_and_links_the_rest_of_torchs(stubs):
    before = snapshot(stubs.torch)
    assert stubs("install") == 0
    found = {
        path.relative_to(stubs.target).as_posix(): (path.is_symlink(), path.read_text())
        for path in stubs.target.rglob("*.pyi")
    }
    assert found == {
        "_C/__init__.pyi": (True, "C"),
        "nn/functional.pyi": (True, "F"),
        "data/pipe.pyi": (False, "P"),
        "data/loader.pyi": (False, "L"),
    }
    assert snapshot(stubs.torch) == before


def test_links_survive_moving_the_environment(stubs, tmp_path):
    stubs("install")
    moved = stubs.site.rename(tmp_path / "moved")
    assert (moved / "torch-stubs/nn/functional.pyi").read_text() == "F"


def test_status_tells_absent_from_current(stubs):
    assert stubs("status") == 1
    assert stubs.out.startswith("absent")
    assert "typedmp stubs install" in stubs.out
    stubs("install")
    assert stubs("status") == 0
    assert stubs.out.startswith("current")


def test_each_action_can_be_repeated(stubs):
    before = snapshot(stubs.site)
    stubs("install")
    installed = snapshot(stubs.site)
    assert stubs("install") == 0
    assert snapshot(stubs.site) == installed
    assert (stubs("uninstall"), stubs("uninstall")) == (0, 0)
    assert snapshot(stubs.site) == before


CHANGES = {
    "torch 2.9.0, which is now 2.14.1": lambda m: m.upgrade(torch_version="2.14.1"),
    "typedmp 1.0, which is now 1.1": lambda m: m.upgrade(typedmp_version="1.1"),
    "jit/new.pyi": lambda m: write(m.torch, {"jit/new.pyi": ""}),
    "nn/functional.pyi": lambda m: (m.torch / "nn/functional.pyi").unlink(),
    "data/loader.pyi": lambda m: write(m.shipped, {"data/loader.pyi": "better"}),
    "data/pipe.pyi": lambda m: (m.shipped / "data/pipe.pyi").unlink(),
    "py.typed": lambda m: (m.target / "py.typed").unlink(),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_status_names_what_went_stale_and_install_mends_it(stubs, cause):
    stubs("install")
    CHANGES[cause](stubs)
    assert stubs("status") == 1
    assert stubs.out.startswith("stale")
    assert cause in stubs.out
    assert (stubs("install"), stubs("status")) == (0, 0)
    assert all(path.exists() for path in stubs.target.rglob("*"))


@pytest.mark.parametrize("error", [OSError, NotImplementedError])
def test_without_links_torchs_files_are_copied(stubs, monkeypatch, error):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(os, "symlink", refuse)
    assert stubs("install") == 0
    assert "copied" in stubs.out
    assert not any(path.is_symlink() for path in stubs.target.rglob("*"))
    assert (stubs.target / "_C/__init__.pyi").read_text() == "C"
    assert stubs("status") == 0
    write(stubs.torch, {"_C/__init__.pyi": "rebuilt"})
    assert stubs("status") == 1
    assert stubs("uninstall") == 0
    assert not stubs.target.exists()


def link_to_a_checkout(machine):
    write(machine.other_site, {"checkout/__init__.pyi": ""})
    machine.target.symlink_to(machine.other_site / "checkout")


@pytest.mark.parametrize(
    "arrange",
    [
        pytest.param(lambda m: write(m.target, {"__init__.pyi": ""}), id="package"),
        pytest.param(lambda m: write(m.other_site, {"torch-stubs/a.pyi": ""}), id="elsewhere"),
        pytest.param(lambda m: m.target.write_text(""), id="file"),
        pytest.param(link_to_a_checkout, id="link", marks=needs_links),
        pytest.param(lambda m: write(m.target, {"typedmp-manifest.json": "[1"}), id="not-json"),
        pytest.param(lambda m: write(m.target, {"typedmp-manifest.json": "[1]"}), id="no-manifest"),
    ],
)
def test_someone_elses_stubs_are_left_alone(stubs, tmp_path, arrange):
    arrange(stubs)
    before = snapshot(tmp_path)
    assert stubs("install") == 1
    assert stubs.err.count("\n") == 1
    assert "torch-stubs holds files that typedmp did not write" in stubs.err
    assert stubs("status") == 1
    assert stubs.out.startswith("conflict")
    assert stubs("uninstall") == 0
    assert snapshot(tmp_path) == before


def test_files_added_or_edited_since_install_are_kept(stubs):
    stubs("install")
    theirs = {"data/loader.pyi": "edited", "extra/more.pyi": "added"}
    write(stubs.target, theirs)
    assert stubs("install") == 1
    assert "data/loader.pyi and 1 more" in stubs.err
    assert stubs("uninstall") == 0
    assert "Kept" in stubs.out
    left = {path.relative_to(stubs.target).as_posix() for path in stubs.target.rglob("*")}
    assert left == {*theirs, "data", "extra"}
    assert {name: (stubs.target / name).read_text() for name in theirs} == theirs


class Killed(BaseException):
    pass


def kill_at(step, monkeypatch):
    """From the `step`th change to the file system on, nothing runs: not even clean-up code."""
    steps = itertools.count()

    def mortal(function):
        def call(*args, **kwargs):
            if next(steps) >= step:
                raise Killed
            return function(*args, **kwargs)

        return call

    for name in ("mkdir", "symlink", "rename", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, mortal(getattr(os, name)))
    monkeypatch.setattr(shutil, "copyfile", mortal(shutil.copyfile))
    monkeypatch.setattr(Path, "write_text", mortal(Path.write_text))


@pytest.mark.parametrize("recovery", ["install", "uninstall"])
@pytest.mark.parametrize(
    ("start", "action"),
    [("uninstall", "install"), ("install", "install"), ("install", "uninstall")],
)
def test_an_action_killed_at_any_step_can_be_finished_or_undone(stubs, start, action, recovery):
    expected = {"uninstall": snapshot(stubs.site)}
    stubs("install")
    expected["install"] = snapshot(stubs.site)
    whole = snapshot(stubs.target)
    for step in itertools.count():
        stubs(start)
        with pytest.MonkeyPatch.context() as monkeypatch:
            kill_at(step, monkeypatch)
            try:
                stubs(action)
                break
            except Killed:
                pass
        assert snapshot(stubs.target) in ({}, whole), "checkers would see half a package"
        assert stubs(recovery) == 0
        assert snapshot(stubs.site) == expected[recovery]
    assert step > 5


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (PermissionError(13, "Permission denied"), 1, "Permission denied"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_failed_install_says_why_and_changes_nothing(stubs, monkeypatch, error, status, message):
    def fail(*_):
        raise error

    stubs("install")
    before = snapshot(stubs.site)
    monkeypatch.setattr(shutil, "copyfile", fail)
    assert stubs("install") == status
    assert message in stubs.err
    assert stubs.err.count("\n") == 1
    assert snapshot(stubs.site) == before


def test_a_typedmp_without_its_stubs_is_reported(stubs):
    shutil.rmtree(stubs.shipped)
    assert stubs("install") == 1
    assert "reinstall typedmp" in stubs.err
    assert not stubs.target.exists()


@pytest.mark.parametrize(
    "arguments", [[], ["stub"], ["stubs"], ["stubs", "instal"], ["stubs", "status", "-x"]]
)
def test_bad_arguments_get_one_line(arguments, capsys):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    assert exit_.value.code == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "error" in line


def test_a_wheels_own_stubs_come_before_a_folder_beside_it(tmp_path, monkeypatch):
    write(tmp_path, {"typedmp/_stubs/torch-stubs/py.typed": "", "stubs/torch-stubs/py.typed": ""})
    monkeypatch.setattr(
        environment, "__file__", str(tmp_path / "typedmp/_cli/stubs/environment.py")
    )
    assert environment.current_environment().shipped == tmp_path / "typedmp/_stubs/torch-stubs"


def test_a_user_install_gets_the_stubs_in_the_users_packages(tmp_path, monkeypatch):
    monkeypatch.setattr("site.getusersitepackages", lambda: str(tmp_path))
    monkeypatch.setattr("torch.__spec__.origin", str(tmp_path / "torch/__init__.py"))
    monkeypatch.setattr("sys.base_prefix", "the Python behind a virtual environment")
    assert environment.current_environment().site != tmp_path
    monkeypatch.setattr("sys.base_prefix", sys.prefix)
    assert environment.current_environment().site == tmp_path
