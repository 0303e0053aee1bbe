"""Compare each checker's errors in five published projects with and without our types.

Each project is checked as published, with the stubs installed, and with its imports changed to
typedmp. Every new error must be listed in findings.toml with the reason for it, or the run fails.
"""

import argparse
import dataclasses
import importlib.util
import os
import re
import shutil
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.stubs.environment import make_environment
from tests.typing.checkers import CHECKERS, check
from tools.count_mistakes import print_table
from tools.primer import projects
from typedmp._cli.stubs import package
from typedmp._cli.stubs.environment import current_environment

# Only these are visible, so that the result does not depend on what else is installed.
LIBRARIES = ["torch", "numpy", "typing_extensions"]
FINDINGS = tomllib.loads(Path(__file__).with_name("findings.toml").read_text())["finding"]
REASONS: dict[str, str] = {line: each["why"] for each in FINDINGS for line in each["lines"]}
# They say that a project's ignore comment or cast has become needless.
_NEEDLESS = re.compile(r"unused-ignore|redundant-cast|reportUnnecessary")
_IGNORED = re.compile(r"#\s*(type|pyright|ty|pyrefly): ignore|# pyre-")

Errors = dict[str, str]
"""A message for each line that has errors, by `path:line`."""


class Form(NamedTuple):
    """One way of checking the projects."""

    folder: Path
    python: Path


def interpreter(root: Path, *, stubs: bool) -> Path:
    """Return the Python of a new environment that holds `LIBRARIES`."""
    environment = make_environment(root, borrow=False)
    for name in LIBRARIES:
        spec = importlib.util.find_spec(name)
        assert spec is not None
        origin = Path(str(spec.origin))
        source = origin.parent if spec.submodule_search_locations else origin
        (environment.site / source.name).symlink_to(source)
    if stubs:
        here = current_environment()
        package.install(dataclasses.replace(here, site=environment.site, search_path=()))
    return environment.python


def errors(checker: str, form: Form, files: list[Path]) -> Errors:
    """Return the faults that a checker finds, less those on lines that a project has silenced."""
    os.environ["PYTHONPATH"] = str(
        form.folder
    )  # the one way that all four find a project's modules
    found: Errors = {}
    for each in check(checker, [form.folder / file for file in files], form.python):
        line = each.path.read_text("utf-8").split("\n")[each.line - 1]
        if each.finds_a_fault and not _NEEDLESS.match(each.rule) and not _IGNORED.search(line):
            place = f"{each.path.relative_to(form.folder).as_posix()}:{each.line}"
            found.setdefault(place, f"[{each.rule}] {each.message.splitlines()[0]}")
    return found


def compare(checkers: list[str], downloads: Path, scratch: Path) -> bool:
    """Print each new error and a table of counts. Return whether all of them are listed."""
    published, changed = scratch / "published", scratch / "changed"
    projects.unpack(downloads, published)
    shutil.copytree(published, changed)
    files = projects.concerned_files(published)
    for file in files:
        source = (published / file).read_text("utf-8")
        (changed / file).write_text(projects.change_imports(source), "utf-8")
    plain = interpreter(scratch / "plain", stubs=False)
    forms = {
        "with the stubs": Form(published, interpreter(scratch / "stubbed", stubs=True)),
        "with typedmp": Form(changed, plain),
    }
    print("Files checked:", dict(Counter(file.parts[0] for file in files)), flush=True)
    rows: list[list[object]] = []
    listed = True
    for checker in checkers:
        before = errors(checker, Form(published, plain), files)
        rows.append([checker, len(before)])
        for name, form in forms.items():
            after = errors(checker, form, files)
            new = sorted(after.keys() - before.keys())
            rows[-1] += [len(before.keys() - after.keys()), len(new)]
            for place in new:
                reason = REASONS.get(place, "NOT LISTED")
                print(f"{checker} {name}: {place}: {after[place]}\n    {reason}", flush=True)
                listed = listed and place in REASONS
    changes = [f"{change} {name}" for name in forms for change in ("Gone", "New")]
    print_table(["Checker", "Lines with errors", *changes], rows)
    return listed


def main() -> None:
    """Run the comparison, and exit with status 1 if a new error is not listed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkers", nargs="+", choices=CHECKERS, default=list(CHECKERS))
    parser.add_argument("--downloads", type=Path, default=Path.home() / ".cache/typedmp-primer")
    options = parser.parse_args()
    options.downloads.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not compare(options.checkers, options.downloads, Path(scratch).resolve()))


if __name__ == "__main__":
    main()
