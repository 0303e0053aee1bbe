"""Run mypy, pyright, ty and pyrefly over some files and read their reports in one form."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

ROOT = Path(__file__).parents[2]
CASES = sorted((ROOT / "tests/typing/cases").glob("[!_]*.py"))
MISTAKES = sorted((ROOT / "tests/typing/mistakes").glob("[!_]*.py"))
CHECKERS = ("mypy", "pyright", "ty", "pyrefly")
MYPY_SETTINGS = ROOT / "mypy.ini"

# The installed packages' own stubs may need the Python that they were installed for.
_VERSION = "{}.{}".format(*sys.version_info)
_TIMEOUT = 800
_MARK = re.compile(r"#\s*error(?:, but not on (?P<missed_by>.*))?$")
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
    return [found for found in _RUNNERS[checker](paths, str(python)) if str(found.path) in paths]


def report_as_text(checker: str, files: Iterable[Path], python: str | Path = sys.executable) -> str:
    """Return what a checker prints for a person about `files`."""
    return _run(checker, [str(file) for file in files], str(python))


def area_of(path: Path) -> str:
    """Return the part of the library that a file is about: the first word of its name."""
    return path.stem.partition("_")[0]


def marked_lines(path: Path, checker: str | None = None) -> set[int]:
    """Return the numbers of the lines that end in `# error`, which `checker` must reject.

    `# error, but not on ty or pyrefly` marks a mistake that those checkers let through.
    """
    marks = map(_MARK.search, path.read_text().splitlines())
    return {
        number
        for number, mark in enumerate(marks, 1)
        if mark and checker not in (mark["missed_by"] or "").split(" or ")
    }


def disagreements(
    path: Path, diagnostics: Iterable[Diagnostic], checker: str | None = None
) -> list[str]:
    """List errors on a file's unmarked lines, and marked lines that were let through."""
    marked = marked_lines(path, checker)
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


@contextlib.contextmanager
def mypy_cache(python: str | Path) -> Iterator[Path]:
    """Hold the cache for an environment, which is dear to build and takes one writer at a time."""
    if python == sys.executable:
        cache = ROOT / ".mypy_cache" / "tests"
    else:  # its packages differ, and would only spoil this environment's cache
        cache = Path(python).parents[1] / "mypy_cache"
    cache.parent.mkdir(exist_ok=True)
    with FileLock(cache.with_suffix(".lock")):
        # What `make types` has read need not be read again. mypy checks each entry before use.
        if not cache.exists() and (earlier := ROOT / ".mypy_cache" / sys.platform).exists():
            shutil.copytree(earlier, cache)
        yield cache


def copy_of_mypy_cache(folder: Path, python: str | Path = sys.executable) -> str:
    """For a run of mypy that this module does not start. It helps only under MYPY_SETTINGS."""
    with mypy_cache(python) as cache:
        if cache.exists():
            shutil.copytree(cache, folder / "mypy_cache")
    return str(folder / "mypy_cache")


def pyright_settings() -> dict[str, object]:
    """Return the project's settings for pyright, without its choice of environment."""
    return {
        "typeCheckingMode": "strict",
        "pythonVersion": _VERSION,
        "enableTypeIgnoreComments": False,
        "extraPaths": [str(ROOT)],
    }


def _run(checker: str, arguments: Sequence[str], python: str) -> str:
    """Run a checker with the project's settings, against the packages of `python`."""
    if checker == "mypy":
        with mypy_cache(python) as cache:
            return run_tool(
                *("mypy", "--config-file", MYPY_SETTINGS, "--cache-dir", cache),
                f"--python-version={_VERSION}",
                *("--python-executable", python, *arguments),
            )
    if checker == "ty":
        return run_tool(
            "ty", "check", f"--python-version={_VERSION}", "--python", python, *arguments
        )
    with tempfile.TemporaryDirectory() as scratch:
        if checker == "pyright":
            settings = Path(scratch, "pyrightconfig.json")
            settings.write_text(json.dumps(pyright_settings()))
            return run_tool("pyright", "-p", settings, "--pythonpath", python, *arguments)
        settings = Path(scratch, "pyrefly.toml")
        search_path = json.dumps([str(ROOT)])
        settings.write_text(f'python-version = "{_VERSION}"\nsearch-path = {search_path}\n')
        return run_tool(
            *("pyrefly", "check", "--config", settings),
            *("--python-interpreter-path", python, *arguments),
        )


def _same_file_among(paths: Sequence[str], moved: Path) -> Path:
    """Return the path that shares the longest ending with `moved`, if one has its name."""
    for start in range(1, len(moved.parts)):
        end = moved.parts[start:]
        if found := next((p for p in map(Path, paths) if p.parts[-len(end) :] == end), None):
            return found
    return moved


def _mypy(paths: Sequence[str], python: str) -> Iterator[Diagnostic]:
    output = _run("mypy", ["--output=json", *paths], python)
    for line in output.splitlines():
        if line.startswith("{") and (found := json.loads(line))["severity"] == "error":
            path = _at(found["file"])
            if not (path.is_relative_to(ROOT) or str(path) in paths):
                # Errors from the cache name the folder where an identical file was first seen.
                path = _same_file_among(paths, path)
            yield Diagnostic(path, found["line"], found["code"], found["message"])


def _pyright(paths: Sequence[str], python: str) -> Iterator[Diagnostic]:
    report = json.loads(_run("pyright", ["--outputjson", *paths], python))
    if report["summary"]["filesAnalyzed"] < len(paths):
        raise RuntimeError(f"pyright left files out: {report['summary']}")
    for found in report["generalDiagnostics"]:
        if found["severity"] == "error":
            line = found["range"]["start"]["line"] + 1
            yield Diagnostic(_at(found["file"]), line, found.get("rule", ""), found["message"])


def _ty(paths: Sequence[str], python: str) -> Iterator[Diagnostic]:
    for found in json.loads(_run("ty", ["--output-format=gitlab", *paths], python)):
        if found["severity"] not in ("info", "minor"):
            place = found["location"]
            line = place["positions"]["begin"]["line"]
            yield Diagnostic(_at(place["path"]), line, found["check_name"], found["description"])


def _pyrefly(paths: Sequence[str], python: str) -> Iterator[Diagnostic]:
    output = _run("pyrefly", ["--output-format=json", *paths], python)
    for found in json.loads(output)["errors"]:
        if found["severity"] == "error":
            yield Diagnostic(_at(found["path"]), found["line"], found["name"], found["description"])


_RUNNERS: dict[str, Callable[[Sequence[str], str], Iterator[Diagnostic]]] = {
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
        problems = [each for file in files for each in disagreements(file, diagnostics, checker)]
        print(f"{checker}: {len(problems)} problems", *problems, sep="\n  ", flush=True)
        failed = failed or bool(problems)
    sys.exit(failed)


if __name__ == "__main__":
    main()
