"""The loader's overloads stay in step with their table and with the real signature."""

import ast
import inspect
import typing

import pytest
import torch.utils.data
from torch import Tensor

from tools import loader_stub
from typedmp import DataLoader, LoaderOptions

REAL = list(inspect.signature(DataLoader.__init__).parameters.values())
CONSTRUCTED = ("DataLoader", "_Constructor")
each_loader = pytest.mark.parametrize(
    ("stub", "real"),
    [(loader_stub.STUB, DataLoader), (loader_stub.TORCH_STUB, torch.utils.data.DataLoader)],
    ids=["typedmp", "torch"],
)


def classes(stub):
    return [node for node in ast.walk(ast.parse(stub.read_text())) if type(node) is ast.ClassDef]


def methods(stub, name):
    nodes = (node for cls in classes(stub) if cls.name in CONSTRUCTED for node in ast.walk(cls))
    return [node.args for node in nodes if getattr(node, "name", "") == name]


def constructors(stub):
    """Yield the parameters of each `__init__`, with those that `**options` stands for."""
    (options,) = (cls for cls in classes(stub) if cls.name == "_Options")
    for arguments in methods(stub, "__init__"):
        if not arguments.vararg:
            packed = arguments.kwarg and arguments.kwarg.arg == "options"
            yield arguments, [field.target.id for field in options.body] if packed else []


def test_the_stubs_are_up_to_date():
    stale = [path for path, text in loader_stub.files().items() if path.read_text() != text]
    assert not stale, "python -m tools.loader_stub"


@each_loader
def test_there_are_few_enough_overloads_for_an_editor(stub, real):
    assert len(methods(stub, "__new__")) <= 20
    assert len(methods(stub, "__init__")) <= 23  # with ty's and Jedi's, which pyright hides


@each_loader
def test_every_constructor_has_the_real_parameters(stub, real):
    found = {
        frozenset([*(each.arg for each in arguments.args + arguments.kwonlyargs), *packed])
        for arguments, packed in constructors(stub)
    }
    assert found == {frozenset(inspect.signature(real.__init__).parameters)}


@each_loader
def test_constructors_take_by_position_what_the_loader_does(stub, real):
    parameters = inspect.signature(real.__init__).parameters.values()
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    found = [[each.arg for each in arguments.args] for arguments, _ in constructors(stub)]
    assert positional in found
    assert all(names == positional[: len(names)] for names in found)


@each_loader
def test_constructors_show_the_real_defaults(stub, real):
    parameters = inspect.signature(real.__init__).parameters
    for arguments, _ in constructors(stub):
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
    assert isinstance(DataLoader[int, Tensor]([1]), torch.utils.data.DataLoader)
