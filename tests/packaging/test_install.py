import email
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import typedmp
from tests.docs.pages import ROOT, examples
from tests.effort import soak_only
from tests.packaging.environment import install, run

LOOK = """
from importlib.util import find_spec
print(find_spec("typedmp").origin)
print(*[name for name in ("pytest", "pyarrow", "hatchling", "mypy", "tests") if find_spec(name)])
"""


def files_under(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def test_the_wheel_holds_the_package_its_types_and_the_stubs(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    package = {f"typedmp/{name}" for name in files_under(source / "typedmp")}
    stubs = {f"torch-stubs/{name}" for name in files_under(source / "stubs/torch-stubs")}
    assert {"typedmp/py.typed", "typedmp/_loader/loader.pyi"} <= package
    assert "torch-stubs/utils/data/dataloader.pyi" in stubs
    expected = package | {f"typedmp/_stubs/{name}" for name in stubs}
    expected.add("_typedmp_lightning/__init__.py")
    assert names - {"typedmp/_stubs/ruff.toml"} == expected


def test_the_wheel_needs_no_development_dependency(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        metadata = email.message_from_bytes(archive.read(name))
    needs = [Requirement(text) for text in metadata.get_all("Requires-Dist")]
    always = {need.name for need in needs if need.marker is None}
    plumbing = {"cloudpickle", "filelock", "fsspec", "msgspec", "psutil", "threadpoolctl", "tqdm"}
    assert always == {"torch", "numpy", "typing-extensions", "tenacity", *plumbing}
    assert [need.name for need in needs if not str(need.specifier).startswith(">=")] == []
    assert {"parquet", "http"} <= set(metadata.get_all("Provides-Extra"))
    assert metadata["Version"] == typedmp.__version__
    assert metadata.get_all("License-File") == ["LICENSE"]


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=soak_only)])
def installed(request, tmp_path_factory, source, wheel):
    package = wheel if request.param == "wheel" else f"git+{source.as_uri()}"
    return install(package, tmp_path_factory.mktemp(request.param))


def test_the_environment_has_its_own_typedmp_and_no_tools(installed, tmp_path):
    origin, tools = run(installed.python, "-c", LOOK, cwd=tmp_path).splitlines()
    assert Path(origin).resolve().is_relative_to(installed.site.resolve())
    assert tools == ""


def test_the_readmes_first_example_runs(installed, tmp_path):
    first, *_ = examples((ROOT / "README.md").read_text(encoding="utf-8"))
    assert "typedmp" in first.code
    (tmp_path / "example.py").write_text(first.code, encoding="utf-8")
    run(installed.python, "example.py", cwd=tmp_path)


def test_the_stubs_install(installed, source, tmp_path):
    command = installed.python.with_stem("typedmp")
    run(command, "stubs", "install", cwd=tmp_path)
    assert "current" in run(command, "stubs", "status", cwd=tmp_path)
    assert files_under(source / "stubs/torch-stubs") <= files_under(installed.site / "torch-stubs")
