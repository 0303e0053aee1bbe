import ast
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests import warm
from tests.cli.test_infer import ODD_KEYS
from tests.effort import soak_only
from tests.faults.support import eventually, is_running
from tests.typing.checkers import MYPY_SETTINGS, ROOT, copy_of_mypy_cache
from typedmp._cli.main import main

pytest.importorskip("libcst")

COMMAND = ["-m", "typedmp", "infer"]
LOOP = """\
import torch
from torch.utils.data import DataLoader

def train(loader):
    for batch in loader:
        print(batch["x"])

train(DataLoader([{"x": torch.ones(2)}] * 4, 2))
"""
NOT_STRICT = """
check_untyped_defs = False
disallow_any_generics = False
disallow_incomplete_defs = False
disallow_subclassing_any = False
disallow_untyped_calls = False
disallow_untyped_decorators = False
disallow_untyped_defs = False
implicit_reexport = True
strict_equality = False
warn_return_any = False
warn_unused_ignores = False
disable_error_code = redundant-cast
"""


def environment(*paths):
    paths = [*map(str, paths), str(ROOT), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def infer(folder, *arguments, paths=()):
    done = subprocess.run(
        [warm.python(), *COMMAND, *arguments],
        cwd=folder,
        env=environment(*paths),
        capture_output=True,
    )
    done.stderr = done.stderr.decode(errors="replace").replace("\r\n", "\n")
    return done


def apply(folder, done):
    git = ["git", "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"]
    subprocess.run(git, cwd=folder, input=done.stdout, check=True)


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text), encoding="utf-8")


def notes(done):
    return re.findall(r"typedmp infer: (.*)", done.stderr)


class WithoutTypes(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        return node.args[1] if ast.unparse(node.func) in ("cast", "cast_") else node

    def visit_arg(self, node):
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node):
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node):
        return node.value and ast.Assign([node.target], self.visit(node.value), lineno=0)

    def visit_If(self, node):
        return None if ast.unparse(node.test) == "TYPE_CHECKING" else self.generic_visit(node)

    def visit_ImportFrom(self, node):
        return None if node.module == "typing" else node


def without_types(source):
    return ast.unparse(WithoutTypes().visit(ast.parse(source)))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A patched copy of the programs in `watched/`, and the run that the patch came from."""
    folder = tmp_path_factory.mktemp("infer") / "watched"
    shutil.copytree(Path(__file__).with_name("watched"), folder)
    done = infer(folder, "--run", "main.py")
    assert done.returncode == 0, done.stderr
    apply(folder, done)
    return folder, done


def test_the_patch_adds_only_types(watched):
    for file in watched[0].rglob("*.py"):
        original = Path(__file__).with_name("watched") / file.relative_to(watched[0])
        assert without_types(file.read_bytes()) == without_types(original.read_bytes())


def test_what_it_writes(watched):
    data, engine, ours = (
        (watched[0] / name).read_text() for name in ("shop/data.py", "shop/engine.py", "ours.py")
    )
    assert "        image: torch.Tensor  # float32, shape (batch, 3, 2)\n" in data
    assert 'def make_loaders() -> "tuple[Batch2Loader, Batch2Loader]":' in data
    assert "    from shop.data import Batch2, Batch2Loader\n" in engine
    assert 'def step(batch: "Batch2", scale=2):' in engine
    assert "def evaluate(self) -> None:" in engine  # or mypy would skip it
    assert "def to_device(value):" in engine
    assert "def already_typed(batches: Batches[Declared]) -> None:" in ours
    assert "    already_typed(DataLoader(Rows(), 2, collate_fn=collate_as(Declared)))" in ours


def test_it_says_what_it_could_not_type(watched):
    assert [re.sub(r":\d+", "", note) for note in notes(watched[1])] == [
        "ours.py: no batch was seen in this loop",
        "sequences.py: `y` gets no type: it also holds values of another type",
        "shop/engine.py: `value` gets no type: it also holds values of another type",
        "shop/usage.py: `batch` keeps the annotation that it has",
    ]


def test_a_patched_program_runs_as_before_and_needs_no_second_patch(watched):
    again = infer(watched[0], "--run", "main.py")
    assert (again.returncode, again.stdout.decode()) == (0, "")
    before, after = (done.stderr.partition("typedmp infer:")[0] for done in (watched[1], again))
    assert before == after != ""


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_only_mistakes_are_errors_afterwards(watched, checker, tmp_path):
    folder = shutil.copytree(watched[0], tmp_path / "watched")
    files, wrong = sorted(folder.rglob("*.py")), set()
    for file in files:
        text = re.sub(r"# then: (.*)", r"\1", file.read_text())
        text = re.sub(r"# wrong: (.*)", r"print(\1)  # wrong", text)
        if "assert_type" in text:
            names = "from typing import assert_type\nfrom torch import Tensor\n"
            text = re.sub(r"(?m)^(?=from typing|if __name__)", names, text, count=1)
        file.write_text(text)
        lines = enumerate(text.splitlines(), 1)
        wrong |= {(file.name, number) for number, line in lines if line.endswith("# wrong")}
    # With their default settings, in the program's folder, as its author would run them.
    options = ["--pythonpath", sys.executable]
    if checker == "mypy":  # the libraries keep our settings, under which they are in the cache
        modules = ",".join(f"{path.stem}.*" for path in [*folder.glob("*.py"), folder / "shop"])
        (folder / "mypy.ini").write_text(f"{MYPY_SETTINGS.read_text()}[mypy-{modules}]{NOT_STRICT}")
        options = ["--cache-dir", copy_of_mypy_cache(tmp_path)]
    command = [sys.executable, "-m", checker, *options, "."]
    variables = environment() | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8")
    errors = re.findall(r"(\w+\.py):(\d+):.*?error: (.*)", done.stdout)
    # torch's types refuse a list as a dataset, with or without the patch.
    found = {(name, int(line)): text for name, line, text in errors if '"Dataset[' not in text}
    assert {place: text for place, text in found.items() if place not in wrong} == {}
    assert set(found) == wrong


@soak_only
def test_lightning_from_a_module_until_enough_batches(tmp_path):
    pytest.importorskip("lightning")
    write(
        tmp_path,
        data="""
        import lightning
        import torch
        from torch.utils.data import DataLoader

        class Digits(lightning.LightningDataModule):
            def train_dataloader(self) -> DataLoader:
                return DataLoader([{"x": torch.ones(2), "y": 1}] * 8, 2)

            def on_after_batch_transfer(self, batch, dataloader_idx):
                return batch | {"weight": 0.5}
        """,
        fit="""
        import lightning
        import torch
        from data import Digits

        class Model(lightning.LightningModule):
            def training_step(self, batch, batch_idx):
                return self.bias * batch["x"].sum() * batch["weight"]

            def test_step(self, batch, batch_idx):
                pass

            def configure_optimizers(self):
                self.bias = torch.nn.Parameter(torch.ones(()))
                return torch.optim.SGD(self.parameters())

        lightning.Trainer(max_epochs=-1, barebones=True, accelerator="cpu").fit(Model(), Digits())
        """,
    )
    done = infer(tmp_path, "--batches=6", "--name=Digit", "--run", "-m", "fit")
    assert (done.returncode, notes(done)) == (0, ["fit.py:10: `test_step` did not run"])
    apply(tmp_path, done)
    data, fit = ((tmp_path / name).read_text() for name in ("data.py", "fit.py"))
    assert 'def train_dataloader(self) -> "Batches[Digit]":' in data
    name = re.search(r'def training_step\(self, batch: "(\w+)", batch_idx\)', fit)[1]
    assert re.search(rf"class {name}\(TypedDict\):\n.*\n.*\n +weight: float\n", fit)


def test_files_keep_their_form_and_only_those_under_the_folder_change(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    folder, installed = tmp_path / "project", tmp_path / "project/env/lib/site-packages"
    installed.mkdir(parents=True)
    spaced = LOOP.replace("in loader:", "in(loader):#why").replace("(loader):\n", "( loader ) :\n")
    sources = {
        "crlf.py": LOOP.replace("\n", "\r\n").encode(),
        "tabs and a space.py": LOOP.replace("    ", "\t").rstrip().encode(),
        "marked.py": f'\ufeff"""Doc."""\n\f\n{LOOP}'.replace("train", "tréin").encode(),
        "latin.py": f"# coding: latin-1\n# é\n{LOOP}".replace('{"x"', r'{"\u4e00": 1, "x"').encode(
            "latin-1"
        ),
        "spaced.py": spaced.replace("(loader):#", "(list(loader)):#").encode(),
        "keys.py": LOOP.replace("}]", f"}} | dict.fromkeys({ODD_KEYS!a}, 1)]").encode(),
    }
    for name, data in sources.items():
        (folder / name).write_bytes(data)
    write(tmp_path, outside=LOOP)
    write(installed, library=LOOP)
    paths = [*sources, "../outside.py", "env/lib/site-packages/library.py"]
    if sys.platform != "win32":
        (folder / "link.py").symlink_to(tmp_path / "outside.py")
        paths.append("link.py")
    write(folder, main=f"import runpy\nfor path in {paths!r}:\n runpy.run_path(path)\n")
    done = infer(folder, "--run", "main.py")
    assert (done.returncode, notes(done)) == (0, [])
    assert done.stdout.count(b"\n+++ ") == len(sources)
    apply(folder, done)
    patched = {name: (folder / name).read_bytes() for name in sources}
    for name, data in patched.items():
        assert b"TypedDict" in data or b"import Batch" in data
        assert without_types(data) == without_types(sources[name])
    assert b"\n" not in patched["crlf.py"].replace(b"\r\n", b"")
    assert b"    " not in patched["tabs and a space.py"]
    assert not patched["tabs and a space.py"].endswith(b"\n")
    assert patched["marked.py"].startswith('\ufeff"""Doc."""\n\f\n'.encode())
    assert patched["latin.py"].startswith(b"# coding: latin-1\n# \xe9\n")
    assert b" ) :\n" in patched["spaced.py"]
    assert b":#why\n" in patched["spaced.py"]
    for name, keys in [("keys.py", ODD_KEYS), ("latin.py", ["\u4e00"])]:
        tree = ast.parse(patched[name])
        made = next(n for n in ast.walk(tree) if ast.unparse(n).startswith("TypedDict("))
        assert {key.value for key in made.args[1].keys} == {"x", *keys}


def test_the_program_runs_as_under_python_and_a_crash_leaves_a_patch(tmp_path):
    (hooks := tmp_path / "hooks").mkdir()
    write(hooks, sitecustomize="import sys\nsys.was_customized = True")
    write(
        tmp_path,
        train="""
        import os
        import sys

        assert "torch" not in sys.modules and "typedmp" not in sys.modules and sys.was_customized
        print(__name__, sys.argv, flush=True)

        import torch.multiprocessing as mp
        from torch.utils.data import DataLoader

        def work(rank):
            for batch in DataLoader([{"x": 1}], 1):
                print(batch["x"])
                if rank:
                    print(batch["misspelt"])

        if __name__ == "__main__":
            mp.spawn(work)
            os._exit(3)
        """,
    )
    done = infer(tmp_path, "--run", "train.py", "--batches", "a b", "--help", paths=[hooks])
    assert done.returncode == 1
    assert "__main__ ['train.py', '--batches', 'a b', '--help']\n" in done.stderr
    assert b'+    for batch in cast("Batches[Batch]", DataLoader(' in done.stdout
    assert notes(done) == [
        "train.py:15: no batch had the key 'misspelt', so this is now an error",
        "the program failed with status 3, so the patch covers only what ran before that",
    ]


ENDLESS = """
import multiprocessing
import pathlib

from typedmp import DataLoader

if __name__ == "__main__":
    loader = DataLoader([{"x": 1}] * 2, 1, num_workers=1, persistent_workers=True)
    while True:
        try:
            for batch in loader:
                print("step", *(each.pid for each in multiprocessing.active_children()), flush=True)
        except BaseException:
            pathlib.Path("checkpoint").touch()
"""


def assert_gone(numbers):
    assert numbers
    assert eventually(lambda: not any(is_running(int(number)) for number in numbers))


def test_batches_ends_a_program_that_catches_everything(tmp_path):
    write(tmp_path, train=ENDLESS)
    done = infer(tmp_path, "--batches", "3", "--run", "train.py")
    steps = re.findall(r"^step(.*)", done.stderr, re.MULTILINE)
    assert (done.returncode, len(steps)) == (0, 3)
    assert b"class Batch(TypedDict)" in done.stdout
    assert not (tmp_path / "checkpoint").exists()
    assert_gone(steps[-1].split())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_a_run_that_is_stopped_leaves_a_patch(tmp_path):
    write(tmp_path, train=ENDLESS)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [warm.python(), *COMMAND, "--run", "train.py"], cwd=tmp_path, env=environment(), **pipes
    ) as process:
        assert any(line.startswith(b"step") for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        patch, errors = process.communicate()
    assert process.returncode == 1
    assert b"class Batch(TypedDict)" in patch
    assert b"the program was interrupted" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give either"),
        (["data:train", "--run", "idle.py"], "give either"),
        (["data:train", "--batches=2"], "--batches goes with --run"),
        (["--samples=2", "--run", "idle.py"], "--samples does not go with --run"),
        (["--run"], "needs a script"),
        (["--run", "-m"], "needs a script"),
        (["--run", "missing.py"], "there is no script 'missing.py'"),
        (["--run", "--batches", "2", "idle.py"], "go before --run"),
        (["--run", "idle.py"], "the program ended before a loader gave a batch"),
        (["--run", "-m", "missing"], "failed with status 1 before a loader gave a batch"),
    ],
)
def test_trouble_is_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    write(tmp_path, idle="")
    monkeypatch.chdir(tmp_path)
    assert main(["infer", *arguments]) == 2
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    assert message in errors


def test_it_names_the_extra_that_it_needs(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "libcst", None)
    assert main(["infer", "--run", __file__]) == 2
    assert "extra `infer`" in capsys.readouterr().err
