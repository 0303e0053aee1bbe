"""With the stubs installed, an editor still describes the names that they replace."""

import importlib

import pytest

from tests.stubs.test_run_time import MODULES, STUBS, defined_names
from tests.typing.language_server import open_editor


@pytest.mark.xdist_group("stubs")
def test_what_torch_describes_shows_a_description(stubbed, tmp_path):
    stubs = {**MODULES, "torch.distributed": STUBS / "distributed/_calls.pyi"}
    described = [
        (module, name)
        for module, stub in stubs.items()
        for name in sorted(defined_names(stub))
        if not name.startswith("_")
        and (found := vars(importlib.import_module(module)).get(name)) is not None
        and found.__doc__
    ]
    assert ("torch.utils.data.dataloader", "DataLoader") in described
    aliases = {f"{name}_{n}": (module, name) for n, (module, name) in enumerate(described)}
    imports = [
        f"from {module} import {name} as {alias}" for alias, (module, name) in aliases.items()
    ]
    with open_editor(tmp_path, python=stubbed.python) as editor:
        shown = editor.documentation("\n".join(imports), list(aliases))
    assert [aliases[alias] for alias, text in shown.items() if not text] == []
