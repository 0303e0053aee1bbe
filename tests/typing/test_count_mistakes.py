"""The rules that respell each mistake for torch keep up with the mistakes."""

import ast

import pytest

from tests.typing.checkers import MISTAKES
from tools.count_mistakes import respell


@pytest.mark.parametrize("path", MISTAKES, ids=lambda path: path.stem)
def test_a_respelt_file_imports_nothing_of_ours(path):
    nodes = ast.walk(ast.parse(respell(path)))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if line.split()[1].startswith("typedmp")] == []
