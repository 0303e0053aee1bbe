"""The public surface is completely typed, and is the same for the checkers as at run time."""

import json
import re
import textwrap
import types

import pytest

from tests.typing.checkers import CHECKERS, check, run_tool
from tests.typing.surface import public_modules

MODULES = list(public_modules())
each_module = pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)


def verify(package, *options):
    output = run_tool("pyright", "--verifytypes", package, "--outputjson", *options)
    return json.loads(output)["typeCompleteness"]


def errors(report):
    return [
        f"{symbol['name']}: {diagnostic['message']}"
        for symbol in report["symbols"]
        for diagnostic in symbol["diagnostics"]
        if diagnostic["severity"] == "error"
    ]


def unknowns_passed_on(package):
    # pyright calls any use of Tensor "partially unknown", for the sake of its untyped methods.
    # What counts here is a signature that an editor would show with `Unknown` in it.
    shows_unknown = re.compile(r"\bUnknown\b|(?<!partially) unknown")
    found = errors(verify(package))
    return [error for error in found if error.startswith(package) and shows_unknown.search(error)]


@pytest.fixture(scope="module")
def report():
    return verify("typedmp", "--ignoreexternal")


def test_verifytypes_is_complete(report):
    assert not errors(report), "\n".join(errors(report))
    assert report["completenessScore"] == 1
    public = {module.__name__ for module in MODULES} | {"typedmp.__main__"}
    assert {module["name"] for module in report["modules"]} == public


def test_no_signature_passes_on_an_unknown_type():
    found = unknowns_passed_on("typedmp")
    assert not found, "\n".join(found)


def test_an_unknown_type_from_torch_would_be_noticed(tmp_path, monkeypatch):
    (tmp_path / "leaky").mkdir()
    (tmp_path / "leaky/py.typed").touch()
    (tmp_path / "leaky/__init__.py").write_text(
        textwrap.dedent("""
        import torch.cuda.nccl
        from torch.utils.data import Dataset

        __all__ = ["bare", "sound", "untyped"]
        untyped = torch.cuda.nccl.init_rank
        def bare(dataset: Dataset) -> None: ...
        def sound(dataset: Dataset[torch.Tensor]) -> None: ...
        """)
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    noticed = {error.partition(":")[0] for error in unknowns_passed_on("leaky")}
    assert noticed == {"leaky.bare", "leaky.untyped"}


@each_module
def test_nothing_is_public_by_accident(module):
    assert len(set(module.__all__)) == len(module.__all__)
    assert all(hasattr(module, name) for name in module.__all__)
    if hasattr(module, "__path__"):
        unlisted = [
            name
            for name, value in vars(module).items()
            if not (name.startswith("_") or name in module.__all__)
            and not isinstance(value, types.ModuleType)
        ]
        assert unlisted == []


@each_module
def test_pyright_sees_no_more_than_exists(module, report):
    exported = [symbol["name"] for symbol in report["symbols"] if symbol["isExported"]]
    seen = [
        name.rpartition(".")[2] for name in exported if name.rpartition(".")[0] == module.__name__
    ]
    assert [name for name in seen if not hasattr(module, name)] == []


@pytest.mark.parametrize("checker", CHECKERS)
def test_checkers_see_every_export(checker, tmp_path):
    files = [tmp_path / f"uses_{module.__name__.replace('.', '_')}.py" for module in MODULES]
    for file, module in zip(files, MODULES, strict=True):
        uses = [f"_{n}: object = ({name}, module.{name})" for n, name in enumerate(module.__all__)]
        imports = [f"import {module.__name__} as module", f"from {module.__name__} import *"]
        file.write_text("\n".join([*imports, *uses, ""]))
    found = [str(error) for error in check(checker, files) if "Wildcard" not in error.rule]
    assert not found, "\n".join(found)
