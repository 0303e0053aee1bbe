import json
import sys

import pytest

from tests.docs.pages import ROOT
from tests.packaging.environment import run
from tests.typing.surface import public_modules

PUBLIC = [module.__name__ for module in public_modules()]
ALLOWED = {
    "typedmp",
    "torch",
    "numpy",
    "typing_extensions",
    "cloudpickle",
    "msgspec",
    "psutil",
    "__mp_main__",
}


@pytest.fixture(scope="module")
def effects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imports")
    (folder / "meddler.py").write_text(
        "import signal, torch, fsspec\n"
        "torch.Tensor.share_memory_ = None\n"
        "signal.signal(signal.SIGTERM, print)\n"
    )
    probe = ("-W", "error::UserWarning", "-m", "tests.packaging.import_probe")
    output = run(sys.executable, *probe, *PUBLIC, "meddler", cwd=ROOT, PYTHONPATH=str(folder))
    return json.loads(output)


def others(modules):
    return (
        {name for name in modules if not name.startswith("_")} - ALLOWED - sys.stdlib_module_names
    )


@pytest.mark.parametrize("name", PUBLIC)
def test_importing_starts_nothing_and_patches_nothing(effects, name):
    assert effects[name]["changed"] == []
    assert effects[name]["patched"] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_importing_needs_only_the_run_time_dependencies(effects, name):
    assert others(effects[name]["imported"]) == set()


def test_the_probe_notices_a_module_that_meddles(effects):
    assert "signal handlers" in effects["meddler"]["changed"]
    assert "torch.Tensor.share_memory_" in effects["meddler"]["patched"]
    assert "fsspec" in others(effects["meddler"]["imported"])
