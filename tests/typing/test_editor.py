"""What language servers show in an editor, and what Jedi completes in Jupyter."""

import textwrap

import jedi
import pytest

from tests.typing.checkers import ROOT
from tests.typing.language_server import open_editor
from tests.typing.surface import public_modules, public_names
from typedmp import LoaderOptions

PROGRAM = textwrap.dedent("""
    from dataclasses import dataclass
    from torch import Tensor
    from typedmp import DataLoader, collate_as
    from typedmp.pipes import IterableWrapper

    @dataclass
    class Batch:
        image: Tensor
        label: Tensor

    samples: list[tuple[Tensor, int]] = []
    """)


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    with open_editor(tmp_path_factory.mktemp("editor")) as editor:
        yield editor


def offered(editor, typed):
    return {name for name in editor.completions(PROGRAM + typed) if not name.startswith("_")}


def test_a_batch_offers_its_fields(editor):
    typed = "for batch in DataLoader(samples, collate_fn=collate_as(Batch)):\n    batch."
    assert offered(editor, typed) == {"image", "label"}


def test_a_field_of_a_default_batch_offers_tensor_methods(editor):
    typed = "for image, label in DataLoader(samples):\n    label."
    assert offered(editor, typed) >= {"to", "unsqueeze", "shape"}


def test_the_loader_offers_its_options(editor):
    assert offered(editor, "DataLoader(samples, ") >= {"num_workers=", "worker_restarts="}


def test_a_call_to_the_loader_shows_what_its_options_mean(editor):
    shown = editor.signature_help(PROGRAM + "DataLoader(samples, )")
    assert "drop_last: Leave out a last batch" in shown


@pytest.mark.parametrize("checker", ["ty", "pyrefly"])
def test_the_loader_offers_its_options_on_other_servers(checker, tmp_path):
    with open_editor(tmp_path, checker) as editor:
        found = editor.completions(PROGRAM + "DataLoader(samples, )", before=1)
    assert {name.rstrip("=") for name in found} >= set(LoaderOptions.__annotations__)


def test_a_pipe_offers_its_methods(editor):
    typed = "IterableWrapper([1]).map(str).shuffle()."
    assert offered(editor, typed) >= {"map", "filter", "batch", "shuffle", "sharding_filter"}


def test_an_element_of_a_pipe_offers_its_methods(editor):
    typed = "for word in IterableWrapper([1]).map(str):\n    word."
    assert "upper" in offered(editor, typed)


def test_every_public_name_shows_a_docstring(editor):
    modules = [module.__name__ for module in public_modules()]
    shown = editor.documentation(f"import {', '.join(modules)}", [*modules, *public_names()])
    bare = [name for name, text in shown.items() if not text]
    assert not bare, "\n".join(bare)


@pytest.mark.parametrize(
    "typed",
    [
        "for batch in DataLoader(samples, batch_size=2, collate_fn=collate_as(Batch)):\n    batch.",
        "def train(loader: DataLoader[object, Batch]):\n  for batch in loader:\n    batch.",
    ],
    ids=["inferred", "annotated"],
)
def test_jedi_offers_the_fields_of_a_batch(typed):
    here = jedi.InterpreterEnvironment()
    found = jedi.Script(PROGRAM + typed, project=jedi.Project(ROOT), environment=here).complete()
    assert {each.name for each in found if not each.name.startswith("_")} == {"image", "label"}
