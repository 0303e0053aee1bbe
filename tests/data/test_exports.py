import ast
from pathlib import Path

import pytest
import torch.utils.data

import typedmp
from typedmp._data import datasets, samplers, worker_info

MODULES = [datasets, samplers, worker_info]


def stub(module):
    return ast.parse(Path(module.__file__).with_suffix(".pyi").read_text())


@pytest.mark.parametrize("name", [name for module in MODULES for name in module.__all__])
def test_it_is_torchs_own_object(name):
    assert getattr(typedmp, name) is getattr(torch.utils.data, name)


@pytest.mark.parametrize("module", MODULES)
def test_the_stub_exports_the_same_names(module):
    lists = [node.value for node in stub(module).body if ast.unparse(node).startswith("__all__")]
    assert list(map(ast.literal_eval, lists)) == [module.__all__]


def test_what_is_generic_for_checkers_subscripts_at_run_time():
    declared = [
        node.name
        for module in (datasets, samplers)
        for node in stub(module).body
        if isinstance(node, ast.ClassDef) and any("_co]" in ast.unparse(b) for b in node.bases)
    ]
    assert "ChainDataset" in declared
    for name in [*declared, "Dataset", "IterableDataset", "Sampler"]:
        assert getattr(typedmp, name)[int].__origin__ is getattr(typedmp, name)
