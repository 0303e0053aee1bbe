"""`typedmp bench` as a user runs it, on datasets in the current directory."""

import json
import os
import re
import subprocess
import sys

import psutil
import pytest

from tests import warm
from typedmp._cli.bench import search, trials
from typedmp._cli.main import main

DATASETS = """
import inspect, itertools, os, random, threading, warnings
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from typedmp import LoaderWarning

class Plain:
    def __len__(self):
        return 22
    def __getitem__(self, index):
        return torch.full((3,), index), index

class Augmented(Plain):
    def __getitem__(self, index):
        return {"x": torch.rand(2) + random.random() + np.random.rand(), "name": str(index)}

class Unseeded(Plain):
    def __getitem__(self, index):
        return np.random.default_rng().random(2)

class Broken(Plain):
    def __getitem__(self, index):
        raise ValueError("no such file\\nin two lines")

class Noisy(Plain):
    def __getitem__(self, index):
        print("from Python")
        os.write(1, b"from C")
        return index

class NoThreads(Plain):
    def __getitem__(self, index):
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("not on a thread")
        return index

class Awaited(Plain):
    async def __getitem__(self, index):
        return index

class Endless(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return itertools.count(worker.id, worker.num_workers) if worker else itertools.count()

class Unsharded(IterableDataset):
    def __iter__(self):
        return iter(range(20))

class Warns(Plain):
    def __getitem__(self, index):
        warnings.warn("old format", LoaderWarning)
        return index

class Once(IterableDataset):
    items = iter(range(8))
    def __iter__(self):
        return self.items

def make():
    return Plain()

def tell_apart(samples):
    return any(f"{os.sep}_loader{os.sep}" in frame.filename for frame in inspect.stack(0))

def needs(argument):
    return Plain()

def nothing():
    pass

plain, empty, number, loader = Plain(), [], 3, DataLoader(Plain())
as_lock = lambda samples: threading.Lock()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "my_project").mkdir()
    (tmp_path / "my_project" / "data.py").write_text(DATASETS)
    (tmp_path / "my_project" / "script.py").write_text("raise SystemExit('usage: script')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(trials, "RUN_SECONDS", 1e-9)
    monkeypatch.setattr(search, "MOST_WORKERS", 1)
    monkeypatch.setattr(search, "CONCURRENCIES", [2])
    yield
    for name in ("my_project", "my_project.data"):
        sys.modules.pop(name, None)


@pytest.fixture
def bench(capfd):
    def run(name, *arguments, status=0):
        target = f"my_project.data:{name}"
        assert main(["bench", target, "--batch-size=4", "--json", *arguments]) == status
        return json.loads(capfd.readouterr().out)

    return run


def test_the_report_has_every_part(capfd):
    assert main(["bench", "my_project.data:plain", "--batch-size=4", "--workers=1"]) == 0
    out, err = capfd.readouterr()
    assert "batch_size=4, num_workers=1: one epoch of 6 batches" in out
    assert "The batches agree" in out
    peak = r"[\d,]+ MiB" if sys.platform == "linux" else "not measured"
    for library in ("torch", "typedmp"):
        assert re.search(rf"{library} +[\d,.]+ +[\d,.]+ ms +{peak}", out)
    assert re.search(r"fetch .*%\n +collate .*%\n +send .*%", out)
    assert "Use: typedmp.DataLoader(..., num_workers=" in out
    assert err == ""  # no progress bar in a file


@pytest.mark.parametrize("name", ["plain", "make", "Plain", "loader.dataset"])
def test_a_dataset_or_whatever_returns_one(bench, name):
    report = bench(name, "--workers=0")
    assert (report["agree"], report["samples"], report["whole_epoch"]) == (True, 22, True)
    rates = [report[library]["samples_per_second"] for library in ("typedmp", "torch")]
    assert report["speedup"] == pytest.approx(rates[0] / rates[1])
    assert report["settings"]["num_workers"] in [
        t["settings"]["num_workers"] for t in report["tried"]
    ]


@pytest.mark.parametrize("workers", [0, 2])
def test_random_augmentation_agrees(bench, workers):
    report = bench("Augmented", f"--workers={workers}")
    assert report["agree"] is True
    assert not {"worker_method", "concurrency"} & set(report["settings"])


def test_randomness_beyond_the_seed_is_not_blamed_on_the_loader(bench):
    report = bench("Unseeded", "--workers=0")
    assert report["agree"] is None
    assert "torch's own two runs differ" in report["agreement"]


def test_batches_that_differ_fail_the_command(bench):
    arguments = "--workers=0", "--batches=1", "--collate=my_project.data:tell_apart"
    report = bench("plain", *arguments, status=1)
    assert report["agree"] is False
    assert "batch 0" in report["agreement"]


def test_batches_that_cannot_be_compared_say_so(bench):
    report = bench("plain", "--workers=0", "--collate=my_project.data:as_lock")
    assert report["agree"] is None
    assert "cannot be pickled" in report["agreement"]


def test_an_endless_dataset_is_cut_short(bench):
    report = bench("Endless")
    assert (report["agree"], report["batches"], report["samples"]) == (True, 16, 64)
    assert not report["whole_epoch"]
    assert not report["rates_include_start_up"]


def test_batches_caps_a_run(bench):
    report = bench("Endless", "--workers=0", "--batches=3")
    assert (report["batches"], report["rates_include_start_up"]) == (3, True)


def test_a_step_gives_each_setting_its_busy_share(bench):
    report = bench("plain", "--workers=1", "--step-ms=1", "--batches=3")
    assert report["step_ms"] == 1
    shares = [each["busy_share"] for each in (report["torch"], report["typedmp"], *report["tried"])]
    assert all(0 < share <= 1 for share in shares)
    tried = [each["settings"] for each in report["tried"]]
    assert {"num_workers": "auto"} in tried
    assert any("concurrency" in settings for settings in tried)


def test_a_datasets_warning_is_reported_once(bench):
    assert sum("old format" in each for each in bench("Warns", "--workers=0")["warnings"]) == 1


def test_what_the_dataset_prints_stays_out_of_the_json(bench):
    assert bench("Noisy", "--workers=1")["agree"] is True


def test_a_setting_that_fails_is_left_out(bench):
    report = bench("NoThreads", "--workers=0")
    assert all("worker_method" not in tried["settings"] for tried in report["tried"])
    assert any("RuntimeError: not on a thread" in note for note in report["notes"])


def test_memory_is_not_guessed_where_the_system_has_no_pss(bench, monkeypatch):
    monkeypatch.setattr(psutil.Process, "memory_full_info", psutil.Process.memory_info)
    report = bench("plain", "--workers=0")
    assert report["torch"]["peak_memory_bytes"] is report["typedmp"]["peak_memory_bytes"] is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("my_project.data", "not of the form package.module:name"),
        ("my_project/data.py:plain", "not of the form package.module:name"),
        ("my_project.absent:plain", "No module named 'my_project.absent'"),
        ("my_project.script:plain", "my_project.script:plain: SystemExit: usage"),
        ("my_project.data:absent", "has no attribute 'absent'"),
        ("my_project.data:number", "is an object of type int, not a dataset"),
        ("my_project.data:nothing", "returned an object of type NoneType"),
        ("my_project.data:needs", "missing 1 required positional argument"),
        ("my_project.data:Awaited", "has an async __getitem__"),
        ("my_project.data:empty", "is an empty dataset"),
        ("my_project.data:loader", "is a DataLoader: name its dataset"),
        ("my_project.data:Broken", "torch with num_workers=2 failed: ValueError: no such file"),
        ("my_project.data:Broken --workers=0", "ValueError: no such file in two lines"),
        ("my_project.data:Unsharded", "yield the same data"),
        ("my_project.data:Once --workers=0", "can be read only once"),
        ("my_project.data:plain --collate=my_project.data:number", "not a function"),
    ],
)
def test_a_bad_target_gets_one_line(capfd, arguments, cause):
    assert main(["bench", *arguments.split()]) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


@pytest.mark.parametrize(
    "argument", ["--batch-size=0", "--workers=-1", "--batches=x", "--step-ms=nan", "--step-ms=-1"]
)
def test_a_bad_number_gets_one_line(capfd, argument):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "my_project.data:plain", argument])
    (line,) = capfd.readouterr().err.splitlines()
    assert re.search("is not a (whole )?number from", line)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar():
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    # The installed command leaves the current directory off the path.
    start = "import sys, typedmp._cli.main as cli; del sys.path[0]; sys.exit(cli.main())"
    command = [
        warm.python(),
        "-c",
        start,
        "bench",
        "my_project.data:plain",
        "--json",
        "--batches=2",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
        finally:
            os.close(ours)
        assert json.loads(process.stdout.read())["agree"] is True
    assert re.search(rb"timing torch with num_workers=2: \d+ batches", shown)
    assert shown.endswith(b" \r")
