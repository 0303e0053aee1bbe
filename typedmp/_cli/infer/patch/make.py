"""From the events of a run to a patch, and to notes on what has no type."""

import ast
import difflib
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import libcst

from typedmp._cli.infer.patch import batches, calls, for_mypy, loaders, signatures, uses
from typedmp._cli.infer.patch.evidence import Evidence, Family
from typedmp._cli.infer.patch.plan import Plan
from typedmp._cli.infer.patch.project import File, Function, Project, last_name
from typedmp._cli.infer.patch.rewrite import rewrite
from typedmp._cli.infer.patch.types import NAME, Existing, Form, Types
from typedmp._cli.infer.watch import events

_STEPS = ("training_step", "validation_step", "test_step", "predict_step")


class Patch(NamedTuple):
    text: bytes
    notes: list[str]


def make(log: Sequence[events.Event], root: Path, name: str, started: float) -> Patch:
    """Write the patch for the files under `root`, of a run that began at the time `started`."""
    loaded = {Path(each.file): each.module for each in log if isinstance(each, events.Loaded)}
    edited = {
        path
        for path in loaded
        if not path.exists() or started < path.stat().st_mtime <= time.time()
    }
    notes = [
        f"{path.relative_to(root)}: left out, because it changed during the run" for path in edited
    ]
    notes += [f"could not look at a value: {e.text}" for e in log if isinstance(e, events.Trouble)]
    project = Project(root, {path: loaded[path] for path in loaded if path not in edited})
    names = (variable.name for variable in project.variables.values())
    sizes = {each.batch_size for each in log if isinstance(each, events.Gave)}
    plan = Plan(project, Evidence(project, log), Types(name, names, sizes))
    _fill(plan)
    changes = list(_changes(plan))
    homes = _homes(plan, changes)
    diffs: list[bytes] = []
    for file in sorted({file for file, _ in changes}, key=lambda each: each.path):
        path = file.path.relative_to(root)
        try:
            diffs += _diff(path, file.data, rewrite(plan, file, homes))
        except (libcst.ParserSyntaxError, RecursionError):
            notes.append(f"{path}: left out, because LibCST cannot read it")
    places = sorted(plan.notes, key=lambda node: (project.file_of[node].path, node.lineno))
    notes += [f"{project.place(node)}: {plan.notes[node]}" for node in places]
    return Patch(b"".join(diffs), list(dict.fromkeys(notes)))


def _fill(plan: Plan) -> None:
    for family in plan.evidence.families():
        plan.types.of(family)  # the first loader's batch gets the plain name
    _adopt_existing_types(plan)
    loaders.choose(plan)
    arrivals = batches.annotate(plan)
    loaders.annotate(plan)
    uses.fit(plan)
    for_mypy.prepare(plan, (each.target for each in arrivals))
    _note_idle_loops(plan, {each.target for each in arrivals})


def _adopt_existing_types(plan: Plan) -> None:
    """Where the program has its own name for a batch's type, use that."""
    project, evidence = plan.project, plan.evidence
    annotated: list[tuple[Family | None, ast.AST, ast.expr | None]] = [
        (evidence.batches(evidence.values[parameter]), parameter, parameter.annotation)
        for _, parameter in calls.watched(plan)
    ]
    for built in evidence.built:
        if (function := built.collate and project.function_at(built.collate)) in project.file_of:
            assert isinstance(function, Function)
            annotated.append((evidence.by_source.get(built.source), function, function.returns))
    for family, node, annotation in annotated:
        file, name = project.file_of[node], signatures.unquoted(annotation)
        variable = (
            project.variables.get((file.tree, name.id)) if isinstance(name, ast.Name) else None
        )
        if family is None or variable is None or signatures.takes_anything(annotation):
            continue
        batch, binding = plan.types.of(family), variable.bindings[0]
        if batch.name is None or batch.existing or signatures.is_vague(annotation):
            continue
        if isinstance(binding, ast.ClassDef | ast.Name):
            batch.existing = Existing(str(file.path), file.module, variable.name)
        elif isinstance(binding, ast.alias) and batch.form is Form.TYPED_DICT:
            statement = project.parent[binding]
            if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
                batch.existing = Existing(None, statement.module, binding.name)


def _note_idle_loops(plan: Plan, seen: set[ast.expr]) -> None:
    called = {function for function, _ in calls.watched(plan)}
    for node in plan.project.nodes():
        if isinstance(node, ast.For) and node.target not in seen:
            parts = ast.walk(node.iter) if "range(" not in ast.unparse(node.iter) else ()
            names = (last_name(part) for part in parts if isinstance(part, ast.expr))
            if any(name.lower().endswith("loader") for name in names):
                plan.notes[node] = "no batch was seen in this loop"
        elif isinstance(node, Function) and node.name in _STEPS and node not in called:
            plan.notes[node] = f"`{node.name}` did not run"


def _changes(plan: Plan) -> Iterator[tuple[File, str]]:
    """Each hint that is to be written, with its file."""
    declared = ((variable.scope, hint) for variable, hint in plan.declarations.items())
    for node, hint in [*plan.casts.items(), *plan.annotations.items(), *declared]:
        if plan.project.file_of[node].has_run:
            yield plan.project.file_of[node], hint


def _homes(plan: Plan, changes: Iterable[tuple[File, str]]) -> dict[str, File]:
    """Choose the file that defines each type: of those that use it, no script if possible."""
    builders = {each.file for each in plan.evidence.built}
    files = plan.project.files.values()
    scripts = {f for f in files if f.path.stem == "__main__" or b"__main__" in f.data}
    homes: dict[str, File] = {}

    def settle(hint: str, file: File) -> None:
        for name in NAME.findall(hint):
            if name not in homes and (made := plan.types.by_name.get(name)):
                homes[name] = file
                for part in (made.body, *(each.hint for each in made.fields.values())):
                    settle(part, file)

    def rank(change: tuple[File, str]) -> tuple[bool, bool, bool]:
        file = change[0]
        return file.module is None, file in scripts, str(file.path) not in builders

    for file, hint in sorted(changes, key=rank):
        settle(hint, file)
    return homes


def _diff(path: Path, before: bytes, after: bytes) -> Iterator[bytes]:
    """A plain unified diff: under `diff --git`, paths would start at the repository's top."""
    name = os.fsencode(path.as_posix())
    # Only a line feed ends a line for git.
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (before, after))
    labels = _quoted(b"a/" + name), _quoted(b"b/" + name)
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, *labels):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[\x00-\x1f"\\]', lambda found: b"\\%03o" % found[0][0], name)
    return name if escaped == name and b" " not in name else b'"' + escaped + b'"'
