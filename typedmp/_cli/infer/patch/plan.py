"""The changes that are to be made, and what a checker will know of an expression after them."""

import ast
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from typedmp._cli.infer.patch import signatures
from typedmp._cli.infer.patch.evidence import Evidence, Family
from typedmp._cli.infer.patch.project import Function, Project, Variable, last_name, parameters
from typedmp._cli.infer.patch.types import ANY, MOVES, Form, Type, Types


@dataclass(frozen=True)
class Loader:
    family: Family


@dataclass(frozen=True)
class Items:
    """An iterator, such as `enumerate(loader)`."""

    item: "Known"


@dataclass(frozen=True)
class Theirs:
    """The program has given it a type of its own."""


Known: TypeAlias = "Type | Loader | Items | Theirs | tuple[Known, ...] | None"
INTEGER = Type(Form.VALUE, "int")


@dataclass
class Plan:
    project: Project
    evidence: Evidence
    types: Types
    casts: dict[ast.expr, str] = field(default_factory=dict[ast.expr, str])
    annotations: dict[ast.arg | Function, str] = field(
        default_factory=dict[ast.arg | Function, str]
    )
    declarations: dict[Variable, str] = field(default_factory=dict[Variable, str])
    notes: dict[ast.stmt | ast.expr | ast.arg, str] = field(
        default_factory=dict[ast.stmt | ast.expr | ast.arg, str]
    )
    loaders: dict[ast.AST, Family] = field(default_factory=dict[ast.AST, Family])
    """The calls that build loaders, and the parameters that take them, which get a type."""
    loader_hints: dict[Family, str] = field(default_factory=dict[Family, str])
    typed_by_program: set[ast.Call] = field(default_factory=set[ast.Call])
    batches: dict[Variable, Type] = field(default_factory=dict[Variable, Type])
    """The variables that get a batch's type."""
    results: dict[Function, Type] = field(default_factory=dict[Function, Type])
    """The functions that get a batch's type for their result."""
    _asking: set[ast.AST] = field(default_factory=set[ast.AST])

    @property
    def loaders_are_untyped(self) -> bool:
        """Whether all loaders are torch's, without our stubs, so that a batch passes for any."""
        has_stubs = any(Path(entry, "torch-stubs").is_dir() for entry in sys.path)
        return not has_stubs and not any(each.is_ours for each in self.evidence.built)

    def hint(self, known: Known) -> str:
        if isinstance(known, tuple):
            return f"tuple[{', '.join(map(self.hint, known))}]"
        if isinstance(known, Loader):
            usual = f"<Batches>[{self.types.of(known.family).hint}]"
            return self.loader_hints.get(known.family, usual)
        return known.hint if isinstance(known, Type) else ANY

    def known(self, node: ast.expr | None) -> Known:
        """What mypy and pyright will both infer, as far as it concerns loaders and batches."""
        if node is None or node in self._asking:
            return None
        self._asking.add(node)
        try:
            return self._infer(node)
        finally:
            self._asking.remove(node)

    def item_of(self, node: ast.expr) -> Known:
        known = self.known(node)
        if isinstance(known, Loader):
            return self.types.of(known.family)
        if isinstance(known, Items):
            return known.item
        return known if isinstance(known, Theirs) else None

    def result_of(self, function: Function) -> Known:
        """What a function will be declared to return."""
        if function in self.results:
            return self.results[function]
        if not signatures.is_vague(function.returns):
            return self._declared(function.returns)
        if not self.may_declare_result(function):
            return None
        found = [self.known(each.value) for each in signatures.returns(function)]
        result = found[0] if found and found.count(found[0]) == len(found) else None
        parts = result if isinstance(result, tuple) else (result,)
        if not any(isinstance(each, Loader) for each in parts):
            return result if isinstance(result, Theirs) and not function.returns else None
        bases = self.evidence.bases.get(function, ())
        return result if all(signatures.takes_any_loader(b.returns) for b in bases) else None

    def may_declare_result(self, function: Function) -> bool:
        return (
            isinstance(function, ast.FunctionDef)
            and self.project.file_of[function].has_run
            and signatures.is_vague(function.returns)
            and signatures.has_plain_decorators(function)
            and signatures.always_returns(function.body)
            and not signatures.is_generator(function)
        )

    def may_declare(self, variable: Variable) -> bool:
        """Whether a variable can get an annotation. In a function, `_` has any type already."""
        scope = variable.scope
        return (
            (
                isinstance(scope, ast.Module)
                or (isinstance(scope, Function) and variable.name != "_")
            )
            and all(isinstance(each, ast.Name) for each in variable.bindings)
            and not any(map(self.annotation_of, variable.bindings))
            # `global x` and `nonlocal x` forbid an annotation in their function.
            and (self.project.function_around(variable.bindings[0]) or scope) is scope
            and self.project.class_around(variable.bindings[0]) is self.project.class_around(scope)
        )

    def value_of(self, target: ast.AST) -> ast.expr | None:
        """The expression that is assigned to a name or an attribute, if there is one of its own."""
        parent = self.project.parent.get(target)
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return parent.value
        if isinstance(parent, ast.Tuple) and isinstance(whole := self.value_of(parent), ast.Tuple):
            pairs = zip(parent.elts, whole.elts, strict=False)
            return next((value for name, value in pairs if name is target), None)
        return None

    def annotation_of(self, binding: ast.AST) -> ast.expr | None:
        if isinstance(binding, ast.arg):
            return binding.annotation
        parent = self.project.parent[binding]
        return parent.annotation if isinstance(parent, ast.AnnAssign) else None

    def stores_of(self, attribute: ast.Attribute) -> list[ast.Attribute]:
        """Where the class around `self.name` assigns it."""
        project, owner = self.project, self.project.class_around(attribute)
        return [
            each
            for each in project.mentions[attribute.attr]
            if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
            if last_name(each.value) == "self" and project.class_around(each) is owner
        ]

    def _infer(self, node: ast.expr) -> Known:
        if isinstance(node, ast.Tuple):
            parts = tuple(map(self.known, node.elts))
            is_plain = not any(isinstance(each, ast.Starred) for each in node.elts)
            return parts if is_plain and any(parts) else None
        if isinstance(node, ast.Call):
            return self._infer_call(node)
        if isinstance(node, ast.Attribute) and last_name(node.value) == "self":
            stores = self.stores_of(node)
            # mypy takes no attribute's type from a method that it does not check.
            return self._agreed(stores) if all(map(self._is_checked, stores)) else None
        variable = self.project.definition(node)
        if variable is None:
            return None
        return self.batches.get(variable) or self._agreed(variable.bindings)

    def _declared(self, annotation: ast.expr | None) -> Known:
        """What the program's own annotation of a loader, or of a tuple of them, says."""
        match signatures.unquoted(annotation):
            case ast.Subscript(value=kind, slice=ast.Tuple(elts=parts)) if last_name(kind) in (
                "tuple",
                "Tuple",
            ):
                found = tuple(map(self._declared, parts))
                return found if any(found) else None
            case ast.Name(id=name):
                classes = (each for each in self.project.classes if each.name == name)
                is_typed = any(
                    signatures.names_the_batch(b) for each in classes for b in each.bases
                )
                return Theirs() if is_typed else None
            case other:
                return Theirs() if signatures.names_the_batch(other) else None

    def _is_checked(self, node: ast.AST) -> bool:
        function = self.project.function_around(node)
        return function is not None and (
            signatures.is_annotated(function)
            or any(each in self.loaders for each in parameters(function))
        )

    def _agreed(self, bindings: list[ast.AST] | list[ast.Attribute]) -> Known:
        if any(self._declared(self.annotation_of(each)) for each in bindings):
            return Theirs()
        found = [self.bound(each) for each in bindings]
        return found[0] if found and found.count(found[0]) == len(found) else None

    def bound(self, binding: ast.AST) -> Known:
        if binding in self.loaders:
            return Loader(self.loaders[binding])
        if isinstance(binding, ast.arg) or self.annotation_of(binding) is not None:
            return None
        parent = self.project.parent[binding]
        if isinstance(parent, ast.Tuple) and isinstance(whole := self.bound(parent), tuple):
            pairs = zip(parent.elts, whole, strict=False)
            return next((known for name, known in pairs if name is binding), None)
        return self.known(self.value_of(binding))

    def _infer_call(self, call: ast.Call) -> Known:
        name = self.project.imported_name(call.func)
        if call in self.loaders:
            return Loader(self.loaders[call])
        if call in self.typed_by_program or (name == "cast" and len(call.args) == 2):
            return Theirs()
        if isinstance(call.func, ast.Attribute) and name in MOVES:
            moved = self.known(call.func.value)
            return moved if isinstance(moved, Type) and name in moved.methods else None
        items = [self.item_of(each) for each in call.args]
        if items and name in ("iter", "islice", "enumerate", "zip", "next"):
            if name == "next":
                return items[0] if len(items) == 1 else None
            return Items(
                {"enumerate": (INTEGER, items[0]), "zip": tuple(items)}.get(name, items[0])
            )
        if isinstance(call.func, ast.Attribute) and last_name(call.func.value) == "self":
            method = self.project.variables.get((self.project.class_around(call) or call, name))
        else:
            method = self.project.definition(call.func)
        function = method.bindings[0] if method and len(method.bindings) == 1 else None
        return self.result_of(function) if isinstance(function, Function) else None
