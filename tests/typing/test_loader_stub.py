"""The loader's overloads stay in step with their table and with the real signature."""

import ast
import inspect
import typing

import pytest
import torch.utils.data
from torch import Tensor

from tools import loader_stub
from typedmp import DataLoader

REAL = list(inspect.signature(DataLoader.__init__).parameters.values())
OVERLOADS = [
    node.args
    for node in ast.walk(ast.parse(loader_stub.STUB.read_text()))
    if isinstance(node, ast.FunctionDef) and node.name == "__init__"
]


def test_the_stub_is_up_to_date():
    assert loader_stub.STUB.read_text() == loader_stub.render(), "python -m tools.loader_stub"


def test_every_overload_has_the_real_parameters_in_order():
    assert OVERLOADS
    for overload in OVERLOADS:
        names = [argument.arg for argument in overload.args + overload.kwonlyargs]
        assert names == [parameter.name for parameter in REAL]


def test_overloads_take_by_position_what_the_loader_does():
    positional = sum(parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in REAL)
    counts = [len(overload.args) for overload in OVERLOADS]
    assert max(counts) == positional
    assert len(counts) - counts.count(positional) == len(loader_stub.DATASETS)  # for **kwargs


def test_overloads_show_the_real_defaults():
    real = {parameter.name: parameter.default for parameter in REAL}
    for overload in OVERLOADS:
        defaulted = overload.args[len(overload.args) - len(overload.defaults) :]
        pairs = zip(
            defaulted + overload.kwonlyargs, overload.defaults + overload.kw_defaults, strict=True
        )
        for argument, default in pairs:
            if default is not None and (shown := ast.literal_eval(default)) is not ...:
                assert shown == real[argument.arg], argument.arg


@pytest.mark.parametrize("parameter", REAL[1:], ids=lambda parameter: parameter.name)
def test_the_docstring_describes(parameter):
    assert f"    {parameter.name}: " in DataLoader.__doc__


def test_it_subscripts_with_one_argument_or_two():
    assert typing.get_args(DataLoader[int]) == (int, typing.Any)
    assert typing.get_args(DataLoader[int, Tensor]) == (int, Tensor)
    assert isinstance(DataLoader[int, Tensor]([1]), torch.utils.data.DataLoader)
