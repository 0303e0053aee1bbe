"""The imports and definitions that one file needs. Only `typing` is imported at run time."""

import ast
import collections
import textwrap
from collections.abc import Mapping

from typedmp._cli.infer.module import IMPORTS
from typedmp._cli.infer.patch.plan import Plan
from typedmp._cli.infer.patch.project import File
from typedmp._cli.infer.patch.types import ANY, NAME, Existing, Type, definition

_AT_RUN_TIME = ("TYPE_CHECKING", "cast", "Any")  # Typer and its like evaluate `-> Any`
_STANDARD = ("collections.abc", "datetime", "pathlib", "typing")


class Header:
    """Spells hints for one file, and remembers what that takes."""

    def __init__(self, plan: Plan, file: File, homes: Mapping[str, File], position: int) -> None:
        """`homes` has the file that defines each type. The header follows `position` statements."""
        self._plan, self._file, self._homes = plan, file, homes
        self._above = set(file.tree.body[:position])
        self._bound: dict[str, list[ast.AST]] = collections.defaultdict(list)
        for variable in plan.project.variables.values():
            if plan.project.file_of[variable.scope] is file:
                self._bound[variable.name] += variable.bindings
        self._spellings: dict[str, str] = {}
        self._imports: dict[str, list[str]] = collections.defaultdict(list)
        self._at_run_time: list[str] = []
        self._definitions: list[str] = []

    def spell(self, hint: str) -> str:
        return NAME.sub(lambda found: self._spell_name(found[1]), hint)

    def source(self, indent: str) -> str:
        lines: dict[bool, list[str]] = {True: [], False: []}
        for module, names in sorted(self._imports.items()):
            line = f"from {module} import {', '.join(sorted(names))}"
            lines[module in _STANDARD].append(f"import {names[0]}" if module == "numpy" else line)
        blocks = filter(None, ["\n".join(lines[True]), "\n".join(lines[False]), *self._definitions])
        body = "\n\n".join(blocks).replace("\n    ", f"\n{indent}")
        if body:
            body = f"\nif {self.spell('<TYPE_CHECKING>')}:\n{textwrap.indent(body, indent)}\n"
        needed = ", ".join(sorted(self._at_run_time))
        return f"from typing import {needed}\n" * bool(needed) + body

    def _spell_name(self, name: str) -> str:
        if name not in self._spellings:
            made = self._plan.types.by_name.get(name)
            self._spellings[name] = self._own(made) if made else self._import(IMPORTS[name], name)
        return self._spellings[name]

    def _own(self, made: Type) -> str:
        name = made.name or ""
        if made.existing is not None:
            return self._existing(made.existing)
        home = self._homes.get(name, self._file)
        if home is not self._file and home.module is not None:
            return self._import(home.module, name)
        self._definitions.append(definition(made, self.spell))
        return name

    def _existing(self, existing: Existing) -> str:
        home = self._plan.project.files.get(existing.file or "")
        if home is self._file:
            return existing.name
        module = home.module if home and home.has_run else existing.module
        return (
            self.spell(ANY)
            if module in (None, "__main__")
            else self._import(module or "", existing.name)
        )

    def _import(self, module: str, name: str) -> str:
        bindings = self._bound[name]
        if bindings and all(self._imports_it(each, module, name) for each in bindings):
            return name
        if name == "Tensor" and not bindings and self._has_module("torch"):
            return "torch.Tensor"
        alias = name
        while self._bound[alias] or alias in self._spellings.values():
            alias += "_"
        if module == "numpy":
            self._imports[module].append(f"numpy as {alias}")
        else:
            wanted = self._at_run_time if name in _AT_RUN_TIME else self._imports[module]
            wanted.append(name if alias == name else f"{name} as {alias}")
        return alias

    def _has_module(self, name: str) -> bool:
        bindings = self._bound[name]
        parents = (self._plan.project.parent[each] for each in bindings)
        return bool(bindings) and all(
            isinstance(p, ast.Import) and p in self._above for p in parents
        )

    def _imports_it(self, binding: ast.AST, module: str, name: str) -> bool:
        statement = self._plan.project.parent[binding]
        outer = [statement] if name in _AT_RUN_TIME else self._plan.project.ancestors(binding)
        if not isinstance(binding, ast.alias) or self._above.isdisjoint(outer):
            return False
        if not isinstance(statement, ast.ImportFrom):
            return binding.name == module == "numpy"
        # `typing` has the names of `collections.abc` too. A relative import has a module's end.
        found = "collections.abc" if statement.module == "typing" != module else statement.module
        is_same = module == found or (statement.level > 0 and module.endswith(f".{found}"))
        return is_same and binding.name == name
