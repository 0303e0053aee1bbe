"""With the stubs installed and no configuration, all four checkers give the right verdicts."""

import functools
import importlib.util
import itertools
import re
import shutil
from pathlib import Path

import pytest

from tests.effort import THOROUGH
from tests.stubs.environment import REPOSITORY
from tests.typing.checkers import CASES, CHECKERS, MISTAKES, check, disagreements
from tests.typing.messages import unreadable

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("[!_]*.py"))
FRAMEWORKS = [importlib.util.find_spec(name) for name in ("lightning", "torchdata")]
STUBBED = re.compile(
    r"^ *(from|import) torch\b.*\b(data|distributed|multiprocessing)\b|torch\.(cuda|mps)\b", re.M
)
# The modules that use what the stubs replace. One that has a .pyi file is checked as that file.
SOURCE = sorted(
    path
    for path in (REPOSITORY / "typedmp").rglob("*.py*")
    if path.suffix == ".pyi" or (path.suffix == ".py" and not path.with_suffix(".pyi").exists())
    if STUBBED.search(path.read_text(encoding="utf-8"))
)
SOURCE_CHECKERS = ("mypy", "pyright") if THOROUGH else ("mypy",)

IN_USE = REPOSITORY / "tests/typing/cases/loader_in_use.py"

# pyright takes long over these, and tests/typing has them checked without the stubs.
SLOW_ON_PYRIGHT = [
    path for path in CASES if path.stem in ("loader", "loader_in_use", "loader_options")
]
CHECKS = [
    (checker, path)
    for checker, path in itertools.product(CHECKERS, PROGRAMS + CASES + MISTAKES)
    if THOROUGH or checker != "pyright" or path not in SLOW_ON_PYRIGHT
]

pytestmark = pytest.mark.xdist_group("stubs")


def short_name(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.fixture(scope="module")
def respelt(tmp_path_factory):
    """A program for typedmp, with torch's imports."""
    path = tmp_path_factory.mktemp("respelt") / "torch_in_use.py"
    path.write_text(IN_USE.read_text().replace("from typedmp ", "from torch.utils.data "))
    return path


@pytest.fixture(scope="module")
def report(stubbed, respelt):
    """The errors that a checker finds in everything, from one run."""
    if torchdata := FRAMEWORKS[1]:
        # torchdata is annotated, but mypy reads only packages that say so.
        copy = shutil.copytree(Path(torchdata.origin).parent, stubbed.site / "torchdata")
        (copy / "py.typed").touch()

    @functools.cache
    def run(checker):
        source = SOURCE if checker in SOURCE_CHECKERS else []
        files = [path for each, path in CHECKS if each == checker]
        return check(checker, [respelt, *files, *source], stubbed.python)

    return run


@pytest.mark.parametrize(
    ("checker", "path"), CHECKS, ids=[f"{checker}-{short_name(path)}" for checker, path in CHECKS]
)
def test_errors_fall_on_the_marked_lines_alone(report, checker, path):
    if short_name(path) == "programs/frameworks" and not all(FRAMEWORKS):
        pytest.skip("needs lightning and torchdata")
    problems = disagreements(path, report(checker), checker)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("checker", CHECKERS)
def test_torch_passes_the_programs_that_typedmp_does(report, checker, respelt):
    problems = disagreements(respelt, report(checker))
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("checker", CHECKERS)
def test_mistakes_get_short_messages_that_name_them(checker, stubbed, tmp_path):
    problems = unreadable(checker, "torch", tmp_path, stubbed.python)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("checker", SOURCE_CHECKERS)
def test_typedmp_itself_still_checks(report, checker):
    assert len(SOURCE) > 20
    problems = [str(found) for found in report(checker) if found.path in SOURCE]
    assert not problems, "\n".join(problems)
