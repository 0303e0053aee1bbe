"""The stubs say what the installed torch really has, and really does."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest
import torch
from torch.utils.data import IterDataPipe, MapDataPipe

from tests.stubs.environment import REPOSITORY
from tests.stubs.programs import batches, canaries, collectives, existing_code, pipes, processes
from tests.typing.conformance import conforms

HERE = Path(__file__).parent
STUBS = REPOSITORY / "stubs" / "torch-stubs"
MODULES = {
    ".".join(["torch", *parts]).removesuffix(".__init__"): path
    for path in sorted(STUBS.rglob("*.pyi"))
    for parts in [path.relative_to(STUBS).with_suffix("").parts]
    if path.stem not in ("_inference", "_calls")  # torch has no such modules
}
PROGRAM_TESTS = [
    (program, name)
    for program in (batches, canaries, collectives, existing_code, pipes, processes)
    for name in vars(program)
    if name.startswith("test_")
]
# Left to itself, stubtest would also go through every module of a package that we do not stub.
STUBTEST = """
from mypy import stubtest
build = stubtest.build_stubs
stubtest.build_stubs = lambda modules, options, find_submodules: build(modules, options)
raise SystemExit(stubtest.main())
"""
# Hooks that only raise AttributeError, and private helpers that some supported torch lacks.
LEFT_OUT = {"__getattr__", "_rebuild_event", "_reduce_event"}


def defined_names(path):
    body = ast.parse(path.read_text(encoding="utf-8")).body
    return {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


@pytest.mark.xdist_group("stubs")
def test_stubtest_passes(stubbed):
    # The rest of torch.distributed is in torch's own files, which are not ours to hold to account.
    ours = "|".join(defined_names(STUBS / "distributed/_calls.pyi"))
    theirs = stubbed.root / "theirs.txt"
    theirs.write_text(rf"torch\.distributed\.(?!({ours})$).*")
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    allowlists = ["always"]
    if release != (2, 13):
        allowlists.append("older" if release < (2, 13) else "newer")
    result = stubbed.run(
        *("-c", STUBTEST, "--concise", *MODULES, f"--allowlist={theirs}"),
        *(f"--allowlist={HERE / 'allowlists' / name}.txt" for name in allowlists),
        f"--mypy-config-file={HERE / 'stubtest.ini'}",
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("pipe", [IterDataPipe, MapDataPipe])
def test_functional_methods_take_what_their_classes_take(pipe):
    # stubtest cannot see these methods: `__getattr__` makes each from a registered class.
    stub = ast.parse(MODULES[pipe.__module__].read_text(encoding="utf-8"))
    (body,) = (node.body for node in stub.body if getattr(node, "name", "") == pipe.__name__)
    stubbed = {}
    for method in (node for node in body if isinstance(node, ast.FunctionDef)):
        named = method.args.args + method.args.kwonlyargs
        stubbed.setdefault(method.name, set()).update(each.arg for each in named)
    checked = set()
    for name, function in pipe.functions.items():
        cls = function.args[0]
        if cls.__module__.rpartition(".")[0].endswith(("datapipes.iter", "datapipes.map")):
            build = cls.__new__ if "__new__" in vars(cls) else cls.__init__
            after_the_source = list(inspect.signature(build).parameters.values())[2:]
            real = {each.name for each in after_the_source if each.kind != each.VAR_POSITIONAL}
            assert stubbed[name] - {"self"} == real, name
            checked.add(name)
    assert checked >= {name for name in stubbed if not hasattr(pipe, name)} - {"routed_decode"}


@pytest.mark.parametrize("name", ["spawn", "start_processes"])
def test_spawn_takes_what_the_real_function_takes(name):
    real = list(inspect.signature(getattr(torch.multiprocessing, name)).parameters)
    stub = ast.parse(MODULES["torch.multiprocessing.spawn"].read_text(encoding="utf-8"))
    overloads = [node.args for node in ast.walk(stub) if getattr(node, "name", "") == name]
    named = {tuple(each.arg for each in args.args + args.kwonlyargs) for args in overloads}
    # 2.9.0 has a seventh parameter, since withdrawn. The overload for a list names only two.
    assert named == {tuple(real[:6]), tuple(real[:2])}


def test_no_function_or_class_is_hidden():
    # A stub hides every name that it omits, and stubtest lets private ones go.
    hidden = {
        f"{module}.{name}"
        for module, stub in MODULES.items()
        for name in defined_names(Path(importlib.import_module(module).__file__))
        - defined_names(stub)
        - LEFT_OUT
    }
    assert not hidden, f"torch {torch.__version__}"


def test_torch_distributed_hides_no_name_that_it_imports():
    def imported(path):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        lists = (node for node in nodes if isinstance(node, ast.ImportFrom))
        return {name.name for node in lists for name in node.names if node.module != "datetime"}

    in_functions = {"FakeProcessGroup"}
    theirs = imported(Path(torch.distributed.__file__)) - in_functions
    assert theirs <= imported(MODULES["torch.distributed"])


@pytest.mark.parametrize(
    ("program", "name"),
    PROGRAM_TESTS,
    ids=lambda each: getattr(each, "__name__", each).split(".")[-1],
)
def test_values_have_the_types_that_checkers_infer(program, name, monkeypatch):
    def check_value(value, hint, /):
        assert conforms(value, hint), f"{value!r} is not of type {hint}"

    monkeypatch.setattr(program, "assert_type", check_value, raising=False)
    getattr(program, name)()
