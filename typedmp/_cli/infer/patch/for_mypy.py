"""What mypy needs beyond the types themselves.

It skips a function that has no annotation, so each function with a typed loop gets one. And it
holds a variable to the type of its first value, so `total = 0` followed by `total += loss.item()`
becomes an error once mypy checks the function, or knows that `loss` is a tensor.
"""

import ast
import re
from collections.abc import Iterable

from typedmp._cli.infer.patch import signatures
from typedmp._cli.infer.patch.plan import Plan
from typedmp._cli.infer.patch.project import Function, Variable, last_name, own_nodes, parameters
from typedmp._cli.infer.patch.types import ANY

_NUMBERS = {"builtins.int", "builtins.float"}
_EMPTY = {"[]": f"list[{ANY}]", "{}": f"dict[{ANY}, {ANY}]"}
_FILLERS = {"append", "add", "extend", "update"}


def prepare(plan: Plan, loops: Iterable[ast.expr]) -> None:
    project = plan.project
    functions = {each for node in loops for each in project.ancestors(node)}
    functions |= {
        project.function_around(n) or n for n in plan.annotations if isinstance(n, ast.arg)
    }
    functions |= {node for node in plan.annotations if isinstance(node, Function)}
    newly_checked = {
        f for f in functions if isinstance(f, Function) and not signatures.is_annotated(f)
    }
    for function in newly_checked:
        if not any(each in plan.annotations for each in (function, *parameters(function))):
            gives = signatures.is_generator(function) or any(
                each.value for each in signatures.returns(function)
            )
            is_overridden = function.name != "__init__" and plan.evidence.bases.get(function)
            plan.annotations[function] = ANY if gives or is_overridden else "None"
    for function in newly_checked:
        _widen_attributes(plan, function)
    reached = _reached_by_batches(plan)
    for variable in project.variables.values():
        if (
            (variable in reached or variable.scope in newly_checked)
            and variable not in plan.batches
            and plan.may_declare(variable)
            and (hint := _wider_type(plan, variable, variable.scope in newly_checked))
        ):
            plan.declarations.setdefault(variable, hint)


def _widen_attributes(plan: Plan, function: Function) -> None:
    """mypy now takes a type from `self.best = None`, and holds the other methods to it."""
    for node in own_nodes(function):
        match node:
            case ast.Assign(
                targets=[ast.Attribute(value=ast.Name(id="self")) as name], value=value
            ):
                stores = plan.stores_of(name)
                if (text := ast.unparse(value)) in _EMPTY:
                    plan.casts.setdefault(value, _EMPTY[text])
                elif re.fullmatch(r"None|-?\d+", text) and len(stores) > 1:
                    plan.casts.setdefault(value, ANY)
            case _:
                pass


def _reached_by_batches(plan: Plan) -> set[Variable]:
    """The variables whose type may follow from a batch's."""
    project, reached, waiting = plan.project, set(plan.batches), list(plan.batches)
    while waiting:
        for load in waiting.pop().loads:
            statement = next(each for each in project.ancestors(load) if isinstance(each, ast.stmt))
            targets = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
            for name in (n for target in targets if target for n in ast.walk(target)):
                variable = project.variable.get(name)
                if variable and name in variable.bindings and variable not in reached:
                    reached.add(variable)
                    waiting.append(variable)
    return reached


def _wider_type(plan: Plan, variable: Variable, is_newly_checked: bool) -> str | None:
    first = plan.value_of(variable.bindings[0])
    origins = {each.origin for each in plan.evidence.held(variable)} - {"builtins.NoneType"}
    if isinstance(first, ast.Constant) and type(first.value) in (int, float):
        origins.add(f"builtins.{type(first.value).__name__}")
        if not origins <= _NUMBERS:
            return ANY
        becomes_float = len(origins) > 1 or any(_may_give_float(plan, b) for b in variable.bindings)
        return "float" if becomes_float and type(first.value) is int else None
    is_any = [_is_any(plan, each) for each in variable.bindings]
    if len(origins) > 1 and not is_any[0] and not all(is_any[1:]):
        return ANY
    # In a branch that did not run, it may be given an instance of another class.
    unseen = (plan.value_of(e) for e in variable.bindings[1:] if e not in plan.evidence.values)
    classes = {name for name in map(_callee, unseen) if name[:1].isupper()} - {_callee(first)}
    if classes and is_newly_checked and not is_any[0]:
        return ANY
    empty = _EMPTY.get(ast.unparse(first)) if first is not None else None
    if empty and is_newly_checked and not _is_filled_first(plan, variable):
        return empty
    return None


def _callee(value: ast.expr | None) -> str:
    return last_name(value.func) if isinstance(value, ast.Call) else ""


def _is_any(plan: Plan, binding: ast.AST) -> bool:
    """Whether a name is given the result of a function that declares none."""
    call = plan.value_of(binding) or plan.value_of(plan.project.parent[binding])
    if not isinstance(call, ast.Call):
        return False
    reached = [plan.project.function_at(e.code) for e in plan.evidence.passed.get(call, ())]
    functions = reached or plan.project.callees(call)
    return bool(functions) and all(
        each and each.returns is None and each not in plan.annotations and each.name != "__init__"
        for each in functions
    )


def _may_give_float(plan: Plan, binding: ast.AST) -> bool:
    statement = plan.project.parent[binding]
    return isinstance(statement, ast.AugAssign | ast.Assign) and any(
        isinstance(node, ast.Div) or (isinstance(node, ast.Call) and last_name(node.func) == "item")
        for node in ast.walk(statement)
    )


def _is_filled_first(plan: Plan, variable: Variable) -> bool:
    """Whether mypy can tell what an empty list or dict is for."""
    on_first_line = [each for each in variable.loads if each.lineno == variable.loads[0].lineno]
    use = plan.project.parent[on_first_line[0]] if len(on_first_line) == 1 else None
    return (isinstance(use, ast.Attribute) and use.attr in _FILLERS) or (
        isinstance(use, ast.Subscript) and isinstance(use.ctx, ast.Store)
    )
