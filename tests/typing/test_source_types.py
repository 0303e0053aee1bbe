"""The constructors that mypy sees for the source pipes are the real ones."""

import ast

import pytest

from tests.typing.checkers import ROOT
from typedmp.pipes import _source_types


def parameters(name, method, *files):
    """The parameters after the first, as text, of each overload or of the method itself."""
    trees = [ast.parse((ROOT / "typedmp/pipes" / file).read_text()) for file in files]
    nodes = (node for tree in trees for node in ast.walk(tree))
    (cls,) = (node for node in nodes if isinstance(node, ast.ClassDef) and node.name == name)
    found = [node for node in cls.body if getattr(node, "name", "") == method]
    found = [node for node in found if node.decorator_list] or found
    for node in found:
        del node.args.args[0]
    return [ast.unparse(node.args).replace("_T_co", "T_co") for node in found]


@pytest.mark.parametrize("name", _source_types.__all__)
def test_mypy_sees_the_real_parameters(name):
    real = parameters(name, "__init__", "_sources.py", "_file_sources.py")
    assert real
    assert parameters(name, "__new__", "_sources_for_mypy.pyi") == real
