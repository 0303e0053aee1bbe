"""The public names with their parameters, and whether a later set still accepts the same calls."""

import importlib
import inspect

PACKAGES = [
    "typedmp",
    "typedmp.distributed",
    "typedmp.integrations",
    "typedmp.multiprocessing",
    "typedmp.nccl",
    "typedmp.pipes",
    "typedmp.sharing",
]
PROTOCOLS = {
    *("__iter__", "__next__", "__len__", "__getitem__", "__call__", "__add__"),
    *("__enter__", "__exit__"),
}
REQUIRED, SOME_OBJECT = "required", "some object"


def parameters_of(function):
    """Each as "name kind default"."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a constant, a property or a built-in
        return []
    return [f"{each.name} {each.kind.name} {_default_of(each)}" for each in parameters]


def _default_of(parameter):
    if parameter.default is parameter.empty:
        return REQUIRED
    literal = type(parameter.default) in (bool, int, float, str, type(None))
    return repr(parameter.default) if literal else SOME_OBJECT


def _is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("typedmp")


def public_names():
    """What typedmp itself defines. A name taken from torch or Python keeps their signature."""
    names = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            value = getattr(module, name)
            names[f"{package}:{name}"] = parameters_of(value) if _is_ours(value) else []
            if not isinstance(value, type):
                continue
            for base in filter(_is_ours, reversed(value.__mro__)):
                for member in vars(base):
                    if member in PROTOCOLS or not member.startswith("_"):
                        found = [] if member in PROTOCOLS else parameters_of(getattr(value, member))
                        names[f"{package}:{name}.{member}"] = found
    return names


def calls_that_break(released, current):
    """Why a call that fits the `released` parameters might not fit the `current` ones."""
    before, now = ([each.split(" ", 2) for each in side] for side in (released, current))
    kinds = {kind for _, kind, _ in now}
    by_name = {name: (kind, default) for name, kind, default in now}
    positional = [each for each in now if each[1].startswith("POSITIONAL")]
    matched = set()
    for place, (name, kind, default) in enumerate(before):
        if kind.startswith("VAR"):
            if kind not in kinds:
                yield f"*{name} is gone"
            continue
        if kind == "POSITIONAL_ONLY" and place < len(positional):
            name = positional[place][0]
        elif name not in by_name or by_name[name][0] == "POSITIONAL_ONLY":
            yield f"{name} cannot be passed"
            continue
        matched.add(name)
        if kind != "KEYWORD_ONLY" and [each[0] for each in positional[place:][:1]] != [name]:
            yield f"{name} has moved"
        if default not in (REQUIRED, by_name[name][1]):
            yield f"{name} has another default"
    for name, kind, default in now:
        if default == REQUIRED and not kind.startswith("VAR") and name not in matched:
            yield f"{name} is new and required"
