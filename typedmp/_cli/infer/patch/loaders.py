"""Types loaders where they are built, passed and returned, wherever that causes no error.

`Batches[Batch]` is not a `DataLoader` to a checker. So a loader gets that type only if every use
that it can reach takes it. A loop over any other loader gets a cast of its own.
"""

import ast
import collections

from typedmp._cli.infer.patch import calls, signatures
from typedmp._cli.infer.patch.evidence import Family
from typedmp._cli.infer.patch.plan import Loader, Plan
from typedmp._cli.infer.patch.project import Function, Variable, last_name
from typedmp._cli.infer.patch.types import ANY, Form, Type
from typedmp._cli.infer.watch.events import Built

_TAKE_ANY_LOADER = {
    *("len", "iter", "enumerate", "zip", "list", "print", "isinstance", "hasattr", "getattr"),
    *("type", "str", "repr", "cycle", "islice", "chain", "zip_longest", "tqdm", "track"),
}
# Methods of Lightning's `Trainer`, Ignite's `Engine` and Accelerate, for calls that did not run.
_FRAMEWORK_METHODS = {"fit", "validate", "test", "predict", "run", "prepare"}


def choose(plan: Plan) -> None:
    """Fill `plan.loaders` and `plan.loader_hints`."""
    _choose_calls(plan)
    for function, parameter in calls.watched(plan):
        family = plan.evidence.loaders(plan.evidence.values[parameter])
        if (
            family is not None
            and plan.types.of(family).hint != ANY
            and signatures.is_vague(parameter.annotation)
            and len(plan.project.variable[parameter].bindings) == 1
            and not calls.obstacle(plan, function, parameter, family)
        ):
            plan.loaders[parameter] = family
    while True:
        walks = {node: _Walk(plan, family) for node, family in plan.loaders.items()}
        unsafe = [node for node, walk in walks.items() if not walk.start(node)]
        if not unsafe:
            break
        for node in unsafe:
            del plan.loaders[node]
    attributes: dict[Family, set[str]] = collections.defaultdict(set)
    for node, walk in walks.items():
        attributes[plan.loaders[node]] |= walk.attributes
    for family, names in attributes.items():
        batch = plan.types.of(family)
        if names and _is_ours(plan, family):
            plan.loader_hints[family] = f"<DataLoader>[{ANY}, {batch.hint}]"
        elif names:
            made = Type(Form.LOADER, batch.hint, used=names)
            plan.loader_hints[family] = plan.types.add(made, f"{batch.name or 'Tensor'}Loader").hint


def annotate(plan: Plan) -> None:
    for node, family in plan.loaders.items():
        if isinstance(node, ast.Call):
            plan.casts[node] = plan.hint(Loader(family))
        elif isinstance(node, ast.arg) and (function := plan.project.function_around(node)):
            calls.annotate(plan, function, node, Loader(family))
    for node in plan.project.nodes():
        result = (
            plan.result_of(node)
            if isinstance(node, Function) and plan.may_declare_result(node)
            else None
        )
        if isinstance(node, Function) and isinstance(result, Loader | tuple):
            plan.annotations[node] = plan.hint(result)


def _choose_calls(plan: Plan) -> None:
    sites: dict[ast.Call, list[Built]] = collections.defaultdict(list)
    for built in plan.evidence.built:
        call = plan.evidence.call_of(built)
        if call and plan.project.imported_name(call.func) == built.origin.rpartition(".")[2]:
            sites[call].append(built)
    for call, loaders in sites.items():
        families = {plan.evidence.by_source.get(each.source) for each in loaders}
        if families == {None}:
            plan.notes[call] = "this loader gave no batch"
        elif len(families) == 1 and (family := families.pop()):
            batch, around = plan.types.of(family), plan.project.parent[call]
            is_cast = (
                isinstance(around, ast.Call) and plan.project.imported_name(around.func) == "cast"
            )
            if _is_ours(plan, family) and _has_typed_collate(plan, call, loaders[0]):
                plan.typed_by_program.add(call)
            elif batch.hint != ANY and not is_cast:
                plan.loaders[call] = family


def _has_typed_collate(plan: Plan, call: ast.Call, built: Built) -> bool:
    argument = next((each.value for each in call.keywords if each.arg == "collate_fn"), None)
    if argument is not None and (variable := plan.project.definition(argument)):
        first = variable.bindings[0]
        if isinstance(first, Function):
            return not signatures.is_vague(first.returns)
        argument = plan.value_of(first)
    return isinstance(argument, ast.Call) and last_name(argument.func) == "collate_as"


def _built(plan: Plan, family: Family) -> list[Built]:
    return [each for each in plan.evidence.built if each.source in family.sources]


def _is_ours(plan: Plan, family: Family) -> bool:
    built = _built(plan, family)
    return bool(built) and all(each.origin.startswith("typedmp.") for each in built)


class _Walk:
    """Follows a typed loader to every use that a checker would follow it to."""

    def __init__(self, plan: Plan, family: Family) -> None:
        self._plan, self._project, self._family = plan, plan.project, family
        self._visited: set[tuple[ast.AST, int | None]] = set()
        self.attributes: set[str] = set()

    def start(self, node: ast.AST) -> bool:
        if isinstance(node, ast.expr):
            return self._is_safe(node)
        return all(map(self._is_safe, self._project.variable[node].loads))

    def _is_safe(self, node: ast.expr, position: int | None = None) -> bool:
        """Whether `node` may be the loader or, with a `position`, a tuple that holds it there."""
        if (node, position) in self._visited or isinstance(getattr(node, "ctx", None), ast.Store):
            return True
        self._visited.add((node, position))
        match parent := self._project.parent[node]:
            case ast.Assign():
                return all(self._may_assign(target, position) for target in parent.targets)
            case ast.Return():
                return self._may_return(parent, position)
            case ast.Expr() | ast.Delete():
                return True
            case _ if position is not None:
                return False
            case ast.Tuple():
                return self._is_safe(parent, parent.elts.index(node))
            case ast.YieldFrom():
                return signatures.yields_anything(self._project.function_around(parent))
            case ast.For() | ast.comprehension() | ast.FormattedValue():
                return True
            case ast.Compare() | ast.If() | ast.Assert() | ast.UnaryOp():
                return True
            case ast.Attribute(ctx=ast.Load()):
                self.attributes.add(parent.attr)
                return all(parent.attr in each.members for each in _built(self._plan, self._family))
            case ast.Call() | ast.keyword():
                call = parent if isinstance(parent, ast.Call) else self._project.parent[parent]
                return isinstance(call, ast.Call) and self._may_pass(call, node)
            case _:
                return False

    def _may_assign(self, target: ast.expr, position: int | None) -> bool:
        if position is not None:
            fits = isinstance(target, ast.Tuple) and not any(
                isinstance(each, ast.Starred) for each in target.elts
            )
            parts = target.elts[position : position + 1] if isinstance(target, ast.Tuple) else []
            return fits and all(self._may_assign(each, None) for each in parts)
        if isinstance(target, ast.Attribute) and last_name(target.value) == "self":
            owner = self._project.class_around(target) or target
            is_declared = (owner, target.attr) in self._project.variables
            return not is_declared and self._may_share(
                list(self._plan.stores_of(target)), self._project.mentions[target.attr]
            )
        variable: Variable | None = self._project.variable.get(target)
        return variable is not None and self._may_share(
            variable.bindings, self._project.references(variable)
        )

    def _may_share(self, bindings: list[ast.AST], uses: list[ast.expr]) -> bool:
        """mypy gives a variable one type, so its other values must be loaders of the same."""
        alike = len(bindings) == 1 or all(
            self._plan.bound(each) == Loader(self._family) for each in bindings
        )
        return alike and all(map(self._is_safe, uses))

    def _may_return(self, statement: ast.Return, position: int | None) -> bool:
        function = self._project.function_around(statement)
        if function is None or "property" in map(last_name, function.decorator_list):
            return False
        if not isinstance(self._plan.result_of(function), Loader | tuple):
            bases = self._plan.evidence.bases.get(function, ())
            if not all(signatures.takes_any_loader(each.returns) for each in (function, *bases)):
                return False
        return all(self._is_safe(call, position) for call in self._project.calls_of(function))

    def _may_pass(self, call: ast.Call, argument: ast.expr) -> bool:
        plan, project = self._plan, self._project
        receivers = calls.receivers(plan, call, argument)
        if receivers is None:
            name = project.imported_name(call.func)
            return name in _TAKE_ANY_LOADER or name in _FRAMEWORK_METHODS
        return all(
            plan.loaders[each] is self._family
            if each in plan.loaders
            else signatures.takes_any_loader(each.annotation)
            for each in receivers
        )
