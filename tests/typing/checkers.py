"""Run mypy, pyright, ty and pyrefly over some files and read their reports in one form."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
CASES = sorted((ROOT / "tests/typing/cases").glob("[!_]*.py"))
MISTAKES = sorted((ROOT / "tests/typing/mistakes").glob("[!_]*.py"))
CHECKERS = ("mypy", "pyright", "ty", "pyrefly")

_TIMEOUT = 800
_MARK = re.compile(r"#\s*error$")
# Strict modes also complain of untyped, unexported or unused code, which is not catching a mistake.
_STYLE_RULES = re.compile(
    r"reportUnknown|reportMissingType|reportUnused(Expression|Variable|Import|Function|Class)"
    r"|reportPrivate|reportUntyped"
    r"|no-untyped-|no-any-|untyped-decorator|type-arg|var-annotated"
)


class Diagnostic(NamedTuple):
    """One error that a checker reported."""

    path: Path
    line: int
    rule: str
    message: str

    @property
    def finds_a_fault(self) -> bool:
        """Whether it says that the code is wrong, rather than untyped, unexported or unused."""
        return not (_STYLE_RULES.match(self.rule) or "not explicitly export" in self.message)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: [{self.rule}] {self.message}"


def check(
    checker: str, files: Iterable[Path], python: str | Path = sys.executable
) -> list[Diagnostic]:
    """Check `files` in one run, against the packages installed for `python`.

    The checker itself always comes from this environment, and typedmp from this checkout.
    """
    paths = [str(Path(file).resolve()) for file in files]
    with tempfile.TemporaryDirectory() as scratch:
        found = _RUNNERS[checker](paths, str(python), Path(scratch))
        return [diagnostic for diagnostic in found if str(diagnostic.path) in paths]


def area_of(path: Path) -> str:
    """Return the part of the library that a file is about: the first word of its name."""
    return path.stem.partition("_")[0]


def marked_lines(path: Path) -> set[int]:
    """Return the numbers of the lines that end in `# error`."""
    lines = path.read_text().splitlines()
    return {number for number, line in enumerate(lines, 1) if _MARK.search(line)}


def disagreements(path: Path, diagnostics: Iterable[Diagnostic]) -> list[str]:
    """List errors on a file's unmarked lines, and marked lines that were let through."""
    marked = marked_lines(path)
    here = [diagnostic for diagnostic in diagnostics if diagnostic.path == path.resolve()]
    caught = {diagnostic.line for diagnostic in here if diagnostic.finds_a_fault}
    return [
        *(str(diagnostic) for diagnostic in here if diagnostic.line not in marked),
        *(f"{path}:{line}: the mistake was not caught" for line in sorted(marked - caught)),
    ]


def run_tool(*arguments: str | Path) -> str:
    """Run a checker and return its output. Exit status 1 only means that it found something."""
    # `pyright --verifytypes` finds a package through the first Python on the path.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "PATH": path, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},
        capture_output=True,
        text=True,
        timeout=_TIMEOUT,
        check=False,
    )
    if done.returncode > 1 or (done.returncode and not done.stdout.strip()):
        raise RuntimeError(f"{arguments[0]} failed to run:\n{done.stdout}{done.stderr}")
    return done.stdout


def _at(path: str) -> Path:
    return (ROOT / path).resolve()


def _mypy(paths: Sequence[str], python: str, scratch: Path) -> Iterator[Diagnostic]:
    # Another environment has other packages, and would only spoil this one's cache.
    cache = ROOT / ".mypy_cache" / "cases" if python == sys.executable else scratch
    output = run_tool(
        *("mypy", "--output=json", "--config-file", ROOT / "mypy.ini", "--cache-dir", cache),
        *("--follow-imports=silent", "--python-executable", python, *paths),
    )
    by_name = {Path(path).name: Path(path) for path in paths}
    for line in output.splitlines():
        if line.startswith("{") and (found := json.loads(line))["severity"] == "error":
            path = _at(found["file"])
            if not path.is_relative_to(ROOT):
                # Errors from the cache name the folder where an identical file was first seen.
                path = by_name.get(path.name, path)
            yield Diagnostic(path, found["line"], found["code"], found["message"])


def pyright_settings() -> dict[str, object]:
    """Return the project's settings for pyright, without its choice of environment."""
    return {
        "typeCheckingMode": "strict",
        "pythonVersion": "3.11",
        "enableTypeIgnoreComments": False,
        "extraPaths": [str(ROOT)],
    }


def _pyright(paths: Sequence[str], python: str, scratch: Path) -> Iterator[Diagnostic]:
    settings = scratch / "pyrightconfig.json"
    settings.write_text(json.dumps(pyright_settings()))
    output = run_tool("pyright", "--outputjson", "-p", settings, "--pythonpath", python, *paths)
    report = json.loads(output)
    if report["summary"]["filesAnalyzed"] < len(paths):
        raise RuntimeError(f"pyright left files out: {report['summary']}")
    for found in report["generalDiagnostics"]:
        if found["severity"] == "error":
            line = found["range"]["start"]["line"] + 1
            yield Diagnostic(_at(found["file"]), line, found.get("rule", ""), found["message"])


def _ty(paths: Sequence[str], python: str, scratch: Path) -> Iterator[Diagnostic]:
    output = run_tool(
        *("ty", "check", "--output-format=gitlab", "--python-version=3.11", "--python", python),
        *paths,
    )
    for found in json.loads(output):
        if found["severity"] not in ("info", "minor"):
            place = found["location"]
            line = place["positions"]["begin"]["line"]
            yield Diagnostic(_at(place["path"]), line, found["check_name"], found["description"])


def _pyrefly(paths: Sequence[str], python: str, scratch: Path) -> Iterator[Diagnostic]:
    settings = scratch / "pyrefly.toml"
    settings.write_text(f'python-version = "3.11"\nsearch-path = [{json.dumps(str(ROOT))}]\n')
    output = run_tool(
        *("pyrefly", "check", "--output-format=json", "--config", settings),
        *("--python-interpreter-path", python, *paths),
    )
    for found in json.loads(output)["errors"]:
        if found["severity"] == "error":
            yield Diagnostic(_at(found["path"]), found["line"], found["name"], found["description"])


_RUNNERS: dict[str, Callable[[Sequence[str], str, Path], Iterator[Diagnostic]]] = {
    "mypy": _mypy,
    "pyright": _pyright,
    "ty": _ty,
    "pyrefly": _pyrefly,
}


def main() -> None:
    """Check the files named, or all: `python -m tests.typing.checkers [CHECKER...] [FILE...]`."""
    checkers = [word for word in sys.argv[1:] if word in CHECKERS] or CHECKERS
    files = [Path(word) for word in sys.argv[1:] if word not in CHECKERS] or CASES + MISTAKES
    failed = False
    for checker in checkers:
        diagnostics = check(checker, files)
        problems = [problem for file in files for problem in disagreements(file, diagnostics)]
        print(f"{checker}: {len(problems)} problems", *problems, sep="\n  ", flush=True)
        failed = failed or bool(problems)
    sys.exit(failed)


if __name__ == "__main__":
    main()
