"""Types the variables, parameters and results that hold batches."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from typedmp._cli.infer.patch import calls, signatures
from typedmp._cli.infer.patch.evidence import Family
from typedmp._cli.infer.patch.plan import INTEGER, Known, Plan, Theirs
from typedmp._cli.infer.patch.project import (
    Comprehension,
    Function,
    last_name,
    parameters,
)
from typedmp._cli.infer.patch.types import ANY, MOVES, Form, Type
from typedmp._cli.infer.sketch import Kind

_THE_REST = Type(Form.VALUE, f"*tuple[{ANY}, ...]")
_UNTYPED = Type(Form.VALUE)
"""For a variable that must stay `Any`, whatever a checker knows of the loader."""


class Arrival(NamedTuple):
    """A loop over batches, or an assignment that takes one from an iterator or unpacks one."""

    target: ast.expr
    value: ast.expr
    is_loop: bool
    families: set[Family]


def annotate(plan: Plan) -> list[Arrival]:
    """Type every place that a batch was seen in, and return the places where batches arrive."""
    typed = [each for each in calls.watched(plan) if _choose_parameter(plan, *each)]
    arrivals = list(_arrivals(plan))
    ours = [each for each in arrivals if not _is_theirs(plan, each)]
    for arrival in ours:
        starred = {n.value for n in ast.walk(arrival.target) if isinstance(n, ast.Starred)}
        for name in names_in(arrival.target):
            if name not in starred:
                _choose_variable(plan, name)
    for node in plan.project.nodes():
        if isinstance(node, Function):
            _choose_result(plan, node)
    for arrival in ours:
        _cast(plan, arrival.target, arrival.value, arrival)
    handled = {name for each in arrivals for name in names_in(each.target)}
    for variable, batch in list(plan.batches.items()):
        for binding in variable.bindings:
            if binding not in handled and isinstance(binding, ast.Name):
                _keep_type(plan, binding, batch)
    for function, parameter in typed:
        calls.annotate(plan, function, parameter, plan.batches[plan.project.variable[parameter]])
    for function, batch in plan.results.items():
        plan.annotations[function] = batch.hint
        for statement in signatures.returns(function):
            if statement.value and plan.known(statement.value) is not batch:
                plan.casts[statement.value] = batch.hint
    return arrivals


def names_in(target: ast.expr) -> list[ast.Name]:
    nodes = ast.walk(target)
    return [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


def is_moved(value: ast.expr | None) -> bool:
    """Whether this is like `{key: value.to(device) for key, value in batch.items()}`."""
    match value:
        case ast.DictComp(
            key=ast.Name(id=key),
            value=ast.Call(func=ast.Attribute(value=ast.Name(id=item), attr=method)),
            generators=[ast.comprehension(target=ast.Tuple(elts=names), ifs=[])],
        ):
            return method in MOVES and list(map(last_name, names)) == [key, item]
        case _:
            return False


def _arrivals(plan: Plan) -> Iterator[Arrival]:
    evidence, project = plan.evidence, plan.project
    for node in project.nodes():
        if isinstance(node, ast.For | ast.comprehension):
            whole = node if isinstance(node, ast.For) else project.parent[node]
            assert isinstance(whole, ast.For | Comprehension)
            is_first = isinstance(whole, ast.For) or whole.generators[0] is node
            families = evidence.feeding(whole, node.iter) if is_first else set[Family]()
            # Batches may come from a list of them, or from another thread.
            for name in names_in(node.target):
                family = evidence.batches(evidence.values.get(name, ()))
                if family and family.sources and plan.types.of(family).is_record:
                    families.add(family)
            if families:
                yield Arrival(node.target, node.iter, True, families)
        elif isinstance(node, ast.Assign) and len(node.targets) == 1:
            target, value = node.targets[0], node.value
            variable = project.variable.get(value)
            family = evidence.batches(evidence.held(variable)) if variable else None
            if isinstance(value, ast.Call) and last_name(value.func).strip("_") == "next":
                if families := evidence.feeding(node, value):
                    yield Arrival(target, value, False, families)
            elif isinstance(target, ast.Tuple | ast.List) and family and evidence.has_run(node):
                is_batch = family.sources or variable in plan.batches
                if is_batch and plan.types.of(family).is_sequence:
                    yield Arrival(target, value, False, {family})


def _is_theirs(plan: Plan, arrival: Arrival) -> bool:
    def holds_theirs(known: Known) -> bool:
        parts = known if isinstance(known, tuple) else ()
        return isinstance(known, Theirs) or any(map(holds_theirs, parts))

    value = arrival.value
    # A wrapper such as tqdm is no reason to type batches again that the program has typed.
    while isinstance(value, ast.Call) and value.args and last_name(value.func) == "tqdm":
        value = value.args[0]
    variables = [plan.project.variable[name] for name in names_in(arrival.target)]
    if not arrival.is_loop and (unpacked := plan.project.variable.get(value)):
        variables.append(unpacked)
    bindings = (binding for variable in variables for binding in variable.bindings)
    return holds_theirs(plan.item_of(value) if arrival.is_loop else plan.known(value)) or not all(
        signatures.is_vague(plan.annotation_of(each)) for each in bindings
    )


def _type_of(plan: Plan, binding: ast.AST) -> Type | None:
    """The type of a name's values, unless its variable held values of another type too."""
    evidence = plan.evidence
    values, held = (
        evidence.values.get(binding, set()),
        evidence.held(plan.project.variable[binding]),
    )
    held = {each for each in held if each.origin != "builtins.NoneType"} | values
    found = {plan.types.of(each) if each else None for each in map(evidence.family, values)}
    first = next(iter(found), None)
    if first is None or None in found or first.hint == ANY:
        return None
    if first.name is not None:
        return first if evidence.batches(held) else None
    is_alike = {each.hint for each in found if each} == {first.hint}
    if not is_alike or len({each.origin for each in held}) > 1:
        return None
    return INTEGER if first.hint == "int" else first


def _choose_parameter(plan: Plan, function: Function, parameter: ast.arg) -> bool:
    evidence = plan.evidence
    values = evidence.values[parameter]
    families = {each for each in map(evidence.family, values) if each is not None}
    is_hook = function.name.endswith("_step") and "batch" in parameter.arg
    if not any(each.sources or is_hook for each in families):
        return False
    batch, family = _type_of(plan, parameter), families.pop()
    if not signatures.is_vague(parameter.annotation):
        if batch is None or batch.existing is None:
            plan.notes[parameter] = f"`{parameter.arg}` keeps the annotation that it has"
        return False
    # Any tensor of the batch's rank may have been taken for it, and TorchScript reads `forward`.
    is_doubtful = "batch" not in parameter.arg or function.name == "forward"
    if is_doubtful and all(each.kinds == {Kind.PLAIN} for each in (family, *families)):
        return False
    why = calls.obstacle(plan, function, parameter, family)
    if batch is None or why:
        why = why or "it also holds values of another type"
        plan.notes[parameter] = f"`{parameter.arg}` gets no type: {why}"
        return False
    plan.batches[plan.project.variable[parameter]] = batch
    return True


def _choose_variable(plan: Plan, name: ast.Name) -> None:
    variable = plan.project.variable[name]
    if variable in plan.batches or name.id == "_":
        return
    if not all(isinstance(e, ast.Name) and not plan.annotation_of(e) for e in variable.bindings):
        plan.notes[name] = f"`{name.id}` keeps the type that it has elsewhere"
    elif batch := _type_of(plan, name):
        plan.batches[variable] = batch
    elif len(variable.bindings) > 1 and name in plan.evidence.values:
        plan.notes[name] = f"`{name.id}` gets no type: it also holds values of another type"
    else:
        plan.notes[name] = f"`{name.id}` gets no type: none fits all that arrived"


def _choose_result(plan: Plan, function: Function) -> None:
    statements = signatures.returns(function)
    seen = [plan.evidence.values.get(each) for each in statements]
    family = plan.evidence.batches(value for each in seen for value in each or ())
    if family is None or not family.sources or not all(seen) or plan.evidence.bases.get(function):
        return
    if plan.may_declare_result(function) and function.name != "forward":
        batch = plan.types.of(family)
        # A helper for values of any kind would be wrong for its other callers.
        owned = (plan.project.variable[each] for each in parameters(function))
        taking = [each for each in owned if plan.evidence.batches(plan.evidence.held(each))]
        is_source = any(plan.evidence.feeding(function, e.value) for e in statements if e.value)
        if batch.name and (any(each in plan.batches for each in taking) or is_source):
            plan.results[function] = batch


def _wanted(plan: Plan, target: ast.expr, families: set[Family]) -> Known:
    """The type that gives each name in a target the type of its values."""
    if isinstance(target, ast.Name):
        variable = plan.project.variable[target]
        is_unused = target.id == "_" and not isinstance(variable.scope, ast.Module)
        return None if is_unused else plan.batches.get(variable, _UNTYPED)
    if not isinstance(target, ast.Tuple | ast.List):
        return _THE_REST if isinstance(target, ast.Starred) else None
    parts = tuple(_wanted(plan, each, families) for each in target.elts)
    for whole in map(plan.types.of, families):
        if whole.form is Form.SEQUENCE and _satisfies(plan, whole, parts):
            return whole
    return parts if any(parts) else None


def _satisfies(plan: Plan, known: Known, wanted: Known) -> bool:
    if not isinstance(wanted, tuple):
        return wanted is None or plan.hint(known) == plan.hint(wanted)
    if isinstance(known, Type) and known.form is Form.SEQUENCE:
        known = tuple(known.fields.values())
    if known is None or (isinstance(known, Type) and known.is_positional):
        known = (None,) * len(wanted)
    return (
        isinstance(known, tuple)
        and len(known) == len(wanted)
        and all(_satisfies(plan, *pair) for pair in zip(known, wanted, strict=True))
    )


def _cast(plan: Plan, target: ast.expr, value: ast.expr, arrival: Arrival) -> None:
    if arrival.is_loop and isinstance(value, ast.Call) and isinstance(target, ast.Tuple):
        name, parts = plan.project.imported_name(value.func), target.elts
        is_plain = value.args and not any(isinstance(a, ast.Starred) for a in [*value.args, *parts])
        if is_plain and name == "enumerate" and len(parts) == 2:
            return _cast(plan, parts[1], value.args[0], arrival)
        if is_plain and name == "zip" and len(parts) == len(value.args):
            for part, argument in zip(parts, value.args, strict=True):
                if _wanted(plan, part, arrival.families) is not INTEGER:
                    _cast(plan, part, argument, arrival)
            return None
    wanted = _wanted(plan, target, arrival.families)
    known = plan.item_of(value) if arrival.is_loop else plan.known(value)
    if not _satisfies(plan, known, wanted):
        hint = plan.hint(wanted)
        plan.casts[value] = f"<Iterable>[{hint}]" if arrival.is_loop else hint
    return None


def _keep_type(plan: Plan, name: ast.Name, batch: Type) -> None:
    """See that another assignment to a batch's variable is no error, and leaves it its type."""
    if batch.name is None:
        return
    if (value := plan.value_of(name)) is not None:
        is_none = isinstance(value, ast.Constant) and value.value is None
        is_list = isinstance(value, ast.ListComp) and batch.body.startswith(("list", "<Sequence>"))
        if plan.known(value) is not batch and not is_none and not is_list:
            plan.casts[value] = (
                batch.hint if plan.evidence.has_run(name) or is_moved(value) else ANY
            )
        return
    loop = next(each for each in plan.project.ancestors(name) if isinstance(each, ast.stmt))
    if isinstance(loop, ast.For) and name in names_in(loop.target):
        variable = plan.project.variable[name]
        if not plan.loaders_are_untyped and plan.item_of(loop.iter) is None:
            plan.casts[loop.iter] = ANY
        # mypy would take the variable's type from this loop.
        if variable.bindings[0] is name and plan.may_declare(variable):
            plan.declarations[variable] = batch.hint
