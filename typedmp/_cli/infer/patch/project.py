"""The user's source files, with what a checker knows of their names before it knows any type."""

import ast
import collections
import contextlib
import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from typedmp._cli.infer.watch.events import Line

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SCOPES = Function | Comprehension | ast.Lambda | ast.ClassDef | ast.Module
_MOST_FILES = 20_000
_NOT_SOURCES = {"site-packages", "dist-packages", "node_modules", "__pycache__"}


@dataclass(eq=False)
class File:
    path: Path
    data: bytes
    tree: ast.Module
    module: str | None
    """The name that other files can import it by."""
    has_run: bool
    """Only such files are changed. The others are read for how they use the first."""


@dataclass(eq=False)
class Variable:
    name: str
    scope: ast.AST
    bindings: list[ast.AST] = field(default_factory=list[ast.AST])
    """In the order of the source."""
    loads: list[ast.Name] = field(default_factory=list[ast.Name])


class Project:
    """The files that ran, and the files under `root` that import them."""

    def __init__(self, root: Path, modules: dict[Path, str]) -> None:
        self.root = root
        self.files: dict[str, File] = {}
        self.parent: dict[ast.AST, ast.AST] = {}
        self.file_of: dict[ast.AST, File] = {}
        self.variable: dict[ast.AST, Variable] = {}
        """Of each name that is bound or read."""
        self.variables: dict[tuple[ast.AST, str], Variable] = {}
        self.functions: dict[str, list[Function]] = collections.defaultdict(list)
        self.classes: list[ast.ClassDef] = []
        self.mentions: dict[str, list[ast.expr]] = collections.defaultdict(list)
        """Attributes of each name, and variables that were imported by it."""
        self._starts: dict[str, dict[int, Function]] = {}
        for path, module in modules.items():
            self._add(path, _importable(path, module), has_run=True)
        stems = {re.escape(p.parent.name if p.stem == "__init__" else p.stem) for p in modules}
        imports = re.compile(rf"^\s*(from|import) .*\b({'|'.join(stems)})\b".encode(), re.MULTILINE)
        for path in itertools.islice(_python_files(root), _MOST_FILES):
            with contextlib.suppress(OSError):
                if path not in modules and imports.search(path.read_bytes()):
                    self._add(path, None, has_run=False)

    def nodes(self) -> Iterator[ast.AST]:
        """Every node of the files that ran, in the order of the source."""
        return (node for node, file in self.file_of.items() if file.has_run)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def function_around(self, node: ast.AST) -> Function | None:
        return next((each for each in self.ancestors(node) if isinstance(each, Function)), None)

    def class_around(self, node: ast.AST) -> ast.ClassDef | None:
        return next((each for each in self.ancestors(node) if isinstance(each, ast.ClassDef)), None)

    def function_at(self, start: Line) -> Function | None:
        """Find a function of any file, a library's too, by the first line of its code."""
        if start.file not in self._starts:
            file = self.files.get(start.file) or _read(Path(start.file), None, has_run=False)
            functions = (n for n in ast.walk(file.tree) if isinstance(n, Function)) if file else ()
            self._starts[start.file] = {first_line(each): each for each in functions}
        return self._starts[start.file].get(start.number)

    def references(self, definition: Variable) -> list[ast.expr]:
        """The expressions that may stand for a variable, function, class or method."""
        outside = isinstance(definition.scope, ast.Module | ast.ClassDef)
        return [*definition.loads, *(self.mentions[definition.name] if outside else ())]

    def calls_of(self, function: Function) -> list[ast.Call]:
        """The calls that may reach a function, judging by its name."""
        owner, names = self.parent[function], self.references(self.variable[function])
        if function.name == "__init__" and isinstance(owner, ast.ClassDef):
            heirs = {owner.name}
            names = [
                *(each for each in names if heirs & self._bases_around(each)),
                *self.references(self.variable[owner]),
            ]
        calls = ((name, self.parent[name]) for name in names)
        return [call for name, call in calls if isinstance(call, ast.Call) and call.func is name]

    def callees(self, call: ast.Call) -> list[Function]:
        """The user's functions that a call may reach."""
        names = [last_name(call.func), self.imported_name(call.func), "__init__"]
        candidates = (each for name in set(names) for each in self.functions.get(name, ()))
        return [each for each in candidates if call in self.calls_of(each)]

    def definition(self, node: ast.expr) -> Variable | None:
        """The variable that a name or `module.name` stands for, followed through an import."""
        if isinstance(node, ast.Attribute):
            alias = self._import_of(node.value)
            return self._global(alias.name.rpartition(".")[2], node.attr) if alias else None
        alias = self._import_of(node)
        if alias and isinstance(statement := self.parent[alias], ast.ImportFrom):
            return self._global((statement.module or "").rpartition(".")[2], alias.name)
        return self.variable.get(node)

    def imported_name(self, node: ast.expr) -> str:
        """The last word of a name, as it was before any `import ... as`."""
        alias = self._import_of(node)
        return alias.name if alias else last_name(node)

    def place(self, node: ast.stmt | ast.expr | ast.arg) -> str:
        return f"{self.file_of[node].path.relative_to(self.root).as_posix()}:{node.lineno}"

    def _import_of(self, node: ast.expr) -> ast.alias | None:
        variable = self.variable.get(node)
        first = variable.bindings[0] if variable and len(variable.bindings) == 1 else None
        return first if isinstance(first, ast.alias) else None

    def _global(self, stem: str, name: str) -> Variable | None:
        trees = (file.tree for file in self.files.values() if file.path.stem == stem)
        found = [self.variables[tree, name] for tree in trees if (tree, name) in self.variables]
        return found[0] if len(found) == 1 else None

    def _bases_around(self, node: ast.AST) -> set[str]:
        owner = self.class_around(node)
        return set(map(self.imported_name, owner.bases)) if owner else set()

    def _add(self, path: Path, module: str | None, *, has_run: bool) -> None:
        file = _read(path, module, has_run=has_run)
        if file is None:
            return
        self.files[str(path)] = file
        nodes: list[ast.AST] = []
        stack: list[ast.AST] = [file.tree]
        while stack:
            nodes.append(node := stack.pop())
            self.file_of[node] = file
            # Python shares the nodes that have no fields, such as `Load`, among all trees.
            children = [c for c in ast.iter_child_nodes(node) if c._fields or c._attributes]
            self.parent.update(dict.fromkeys(children, node))
            stack += reversed(children)
        outer = {
            (self._scope_of(node), name): isinstance(node, ast.Global)
            for node in nodes
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        for node in nodes:
            if (name := _bound_name(node)) is not None:
                scope = self._scope_of(node)
                while (scope, name) in outer and scope is not file.tree:
                    scope = file.tree if outer[scope, name] else self._scope_of(scope)
                self.variable[node] = self.variables.setdefault(
                    (scope, name), Variable(name, scope)
                )
                self.variable[node].bindings.append(node)
            if isinstance(node, Function):
                self.functions[node.name].append(node)
            elif isinstance(node, ast.ClassDef):
                self.classes.append(node)
        for node in nodes:
            if isinstance(node, ast.Attribute):
                self.mentions[node.attr].append(node)
            elif isinstance(node, ast.Name) and node not in self.variable:
                self._add_load(node)

    def _add_load(self, node: ast.Name) -> None:
        scope = first = self._scope_of(node)
        while (scope, node.id) not in self.variables or (
            isinstance(scope, ast.ClassDef) and scope is not first
        ):
            if isinstance(scope, ast.Module):
                self.mentions[node.id].append(node)  # a builtin, or from `import *`
                return
            scope = self._scope_of(scope)
        self.variable[node] = self.variables[scope, node.id]
        self.variable[node].loads.append(node)
        if alias := self._import_of(node):
            self.mentions[alias.name].append(node)

    def _scope_of(self, node: ast.AST) -> ast.AST:
        path = [node]
        is_walrus = isinstance(walrus := self.parent[node], ast.NamedExpr) and walrus.target is node
        for outer in self.ancestors(node):
            if isinstance(outer, Comprehension):
                if not is_walrus and outer.generators[0].iter not in path:
                    return outer
            elif isinstance(outer, Function | ast.ClassDef):
                if isinstance(node, ast.arg) or isinstance(path[-1], ast.stmt):
                    return outer
            elif isinstance(outer, _SCOPES):
                return outer
            path.append(outer)
        return node


def first_line(function: Function) -> int:
    return min(node.lineno for node in (function, *function.decorator_list))


def last_name(node: ast.expr) -> str:
    """`c`, of `c` or `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def parameters(function: Function) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def own_nodes(function: Function) -> Iterator[ast.AST]:
    """The nodes of a function's body, without those of functions and classes inside it."""
    stack: list[ast.AST] = list(function.body)
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, Function | ast.Lambda | ast.ClassDef):
            stack += ast.iter_child_nodes(node)


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store()):
            return node.id
        case ast.arg():
            return node.arg
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
        case ast.MatchAs() | ast.MatchStar():
            return node.name
        case _:
            return None


def _read(path: Path, module: str | None, *, has_run: bool) -> File | None:
    try:
        data = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):  # such as of "\d" in a string
            return File(path, data, ast.parse(data), module, has_run)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def _importable(path: Path, module: str) -> str | None:
    """A file can be loaded under any name, but a checker finds it only by its path."""
    parts = module.split(".")
    stem = path.parent if path.stem == "__init__" else path.with_suffix("")
    fits = list(stem.parts[-len(parts) :]) == parts and all(map(str.isidentifier, parts))
    return module if fits and path.suffix == ".py" and module != "__main__" else None


def _python_files(root: Path) -> Iterable[Path]:
    for folder, folders, names in os.walk(root):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        kept = (name for name in folders if name[0] != "." and name not in _NOT_SOURCES)
        folders[:] = [] if is_environment and folder != str(root) else sorted(kept)
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from (path for path in paths if not path.is_symlink())
