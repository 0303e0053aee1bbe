"""The loader's overloads stay in step with their table and with the real signature."""

import ast
import inspect
import typing

import pytest
import torch.utils.data
from torch import Tensor

from tools import loader_stub
from typedmp import Batches, DataLoader, LoaderOptions

REAL = list(inspect.signature(DataLoader.__init__).parameters.values())
each_loader = pytest.mark.parametrize(
    ("loader", "real"),
    [(loader_stub.TYPEDMP, DataLoader), (loader_stub.TORCH, torch.utils.data.DataLoader)],
    ids=["typedmp", "torch"],
)


def constructors(loader):
    """Yield the parameters of each `__init__`, with those that `**options` stands for."""
    nodes = list(ast.walk(ast.parse(loader.stub.read_text())))
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    keywords = [field.target.id for field in classes["_Keywords"].body]
    for node in ast.walk(classes["DataLoader"]):
        if getattr(node, "name", "") == "__init__" and not node.args.vararg:
            packed = node.args.kwarg and node.args.kwarg.arg == "options"
            yield node.args, keywords if packed else []


def test_the_stubs_are_up_to_date():
    stale = [path for path, text in loader_stub.files().items() if path.read_text() != text]
    assert not stale, "python -m tools.loader_stub"


@each_loader
def test_every_constructor_has_the_real_parameters_in_order(loader, real):
    found = {
        (*(each.arg for each in arguments.args + arguments.kwonlyargs), *packed)
        for arguments, packed in constructors(loader)
    }
    assert found == {tuple(inspect.signature(real.__init__).parameters)}


@each_loader
def test_constructors_take_by_position_what_the_loader_does(loader, real):
    parameters = inspect.signature(real.__init__).parameters.values()
    positional = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
    counts = [len(arguments.args) for arguments, _ in constructors(loader)]
    assert max(counts) == positional
    # mypy and pyright each have these, in which `collate_fn` is required.
    assert len(counts) - counts.count(positional) == 2 * len(loader_stub.SPECIAL_COLLATION)


@each_loader
def test_constructors_show_the_real_defaults(loader, real):
    parameters = inspect.signature(real.__init__).parameters
    for arguments, _ in constructors(loader):
        defaulted = arguments.args[len(arguments.args) - len(arguments.defaults) :]
        defaults = arguments.defaults + arguments.kw_defaults
        for argument, default in zip(defaulted + arguments.kwonlyargs, defaults, strict=True):
            if default is not None and (shown := ast.literal_eval(default)) is not ...:
                assert shown == parameters[argument.arg].default, argument.arg


def test_loader_options_has_a_key_for_each_option():
    options = [each.name for each in REAL if each.name not in ("self", "dataset", "collate_fn")]
    assert list(typing.get_type_hints(LoaderOptions)) == options


@pytest.mark.parametrize("parameter", REAL[1:], ids=lambda parameter: parameter.name)
def test_the_docstring_describes(parameter):
    assert f"    {parameter.name}: " in DataLoader.__doc__


def test_it_subscripts_with_up_to_three_arguments():
    assert typing.get_args(DataLoader[int]) == (int, typing.Any, typing.Any)
    assert typing.get_args(DataLoader[int, Tensor]) == (int, Tensor, typing.Any)
    assert typing.get_args(DataLoader[int, Tensor, range]) == (int, Tensor, range)
    assert Batches[Tensor] == DataLoader[typing.Any, Tensor]
    assert isinstance(DataLoader[int, Tensor]([1]), torch.utils.data.DataLoader)
