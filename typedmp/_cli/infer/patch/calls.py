"""Matches arguments to parameters, so that a parameter's new type is no error at any call."""

import ast
from collections.abc import Iterator

from typedmp._cli.infer.patch import signatures
from typedmp._cli.infer.patch.evidence import Family
from typedmp._cli.infer.patch.plan import Known, Loader, Plan
from typedmp._cli.infer.patch.project import Function, parameters
from typedmp._cli.infer.patch.types import ANY


def watched(plan: Plan) -> Iterator[tuple[Function, ast.arg]]:
    for node in plan.project.nodes():
        if isinstance(node, Function):
            seen = (each for each in parameters(node) if each in plan.evidence.values)
            yield from ((node, each) for each in seen if each.arg not in ("self", "cls"))


def obstacle(plan: Plan, function: Function, parameter: ast.arg, family: Family) -> str | None:
    """Say why the parameter must stay as it is, if it must."""
    if not signatures.has_plain_decorators(function):
        return "a decorator may act on its annotation"
    if signatures.has_default(function, parameter):
        return "it has a default"
    if function.name == "forward" and parameter.annotation is not None:
        return "TorchScript may read its annotation"
    for base in plan.evidence.bases.get(function, ()):
        others = (each for each in parameters(base) if each.arg == parameter.arg)
        if function.name != "__init__" and not all(
            signatures.takes_anything(each.annotation) and _agrees(plan, each, family)
            for each in others
        ):
            return "a method that it overrides, or that overrides it, takes something else"
    for argument in _arguments(plan, function, parameter):
        if not plan.project.file_of[argument].has_run and not _fits_anything(plan, argument):
            return f"{plan.project.place(argument)}, which did not run, calls it too"
        if _seen_as(plan, argument) not in (family, None):
            return f"{plan.project.place(argument)} passes something else"
    return None


def annotate(plan: Plan, function: Function, parameter: ast.arg, known: Known) -> None:
    """Annotate a parameter, and cast each argument that a checker might not take for it."""
    plan.annotations[parameter] = plan.hint(known)
    for argument in _arguments(plan, function, parameter):
        if plan.known(argument) != known and not _fits_anything(plan, argument):
            is_known = isinstance(_seen_as(plan, argument), Family)
            is_known = is_known or (isinstance(known, Loader) and plan.evidence.has_run(argument))
            plan.casts[argument] = plan.hint(known) if is_known else ANY


def _agrees(plan: Plan, parameter: ast.arg, family: Family) -> bool:
    values = plan.evidence.values.get(parameter)
    return not values or family in (plan.evidence.batches(values), plan.evidence.loaders(values))


def _arguments(plan: Plan, function: Function, parameter: ast.arg) -> Iterator[ast.expr]:
    project = plan.project
    for call in project.calls_of(function):
        reached = {project.function_at(each.code) for each in plan.evidence.passed.get(call, ())}
        names = {each.name for each in reached if each is not None}
        # Another function of this name was seen to take the call.
        if function.name in names and reached.isdisjoint(
            {function, *plan.evidence.bases[function]}
        ):
            continue
        if argument := signatures.arguments(project, call, function).get(parameter):
            yield argument


def _seen_as(plan: Plan, argument: ast.expr) -> Family | bool | None:
    """An argument's family, False if it was seen to have none, or None if it was not seen."""
    variable = plan.project.variable.get(argument)
    if variable is not None and (values := plan.evidence.held(variable)):
        family = plan.evidence.batches(values) or plan.evidence.loaders(values)
        is_idle = all(each.source for each in values) or plan.evidence.has_run(argument)
        return family or (None if is_idle else False)
    is_literal = isinstance(argument, ast.Constant | ast.Dict | ast.List | ast.Tuple)
    return False if is_literal and not plan.evidence.has_run(argument) else None


def _fits_anything(plan: Plan, argument: ast.expr) -> bool:
    """Whether a checker takes a variable for `Any`, or for a loader of `Any`."""
    variable = plan.project.variable.get(argument)
    if variable is None or plan.known(argument) is not None:
        return False

    def is_open(binding: ast.AST) -> bool:
        if isinstance(binding, ast.arg):
            function = plan.project.function_around(binding)
            has_default = function is None or signatures.has_default(function, binding)
            return not has_default and signatures.text(binding.annotation) in ("", "Any")
        value = plan.value_of(binding)
        statement = next(e for e in plan.project.ancestors(binding) if isinstance(e, ast.stmt))
        is_from_loader = isinstance(statement, ast.For) or (
            isinstance(value, ast.Call) and plan.project.imported_name(value.func) == "DataLoader"
        )
        return plan.loaders_are_untyped and is_from_loader and not plan.annotation_of(binding)

    return all(map(is_open, variable.bindings))


def receivers(plan: Plan, call: ast.Call, argument: ast.expr) -> list[ast.arg] | None:
    """The parameters that an argument may reach, or None if the function is unknown."""
    project = plan.project
    twins = [
        each
        for each in plan.evidence.passed
        if project.file_of[each] is project.file_of[call]
        and ast.dump(each.func) == ast.dump(call.func)
    ]
    # A call that did not run is taken to reach what a call of the same spelling reached.
    events = [
        e for each in ([call] if call in twins else twins) for e in plan.evidence.passed[each]
    ]
    reached = [(project.function_at(each.code), each.name) for each in events]
    found = [
        parameter
        for function, name in reached
        if function is not None and function not in project.file_of
        for parameter in parameters(function)
        if parameter.arg == name and _may_be(call, argument, function, parameter)
    ]
    own = {function for function, _ in reached if function in project.file_of}
    callees = [each for each in own if each] or project.callees(call)
    for function in callees:
        matched = signatures.arguments(project, call, function)
        found += [parameter for parameter, given in matched.items() if given is argument]
    return found if events or callees else None


def _may_be(call: ast.Call, argument: ast.expr, function: Function, parameter: ast.arg) -> bool:
    """Whether a library's parameter that got a batch or a loader got it as this argument."""
    if argument not in call.args:
        return any(each.arg == parameter.arg and each.value is argument for each in call.keywords)
    return parameters(function).index(parameter) - call.args.index(argument) in (0, 1)
