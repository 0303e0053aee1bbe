"""The public names, as Python finds them at run time."""

import importlib
import pkgutil

import typedmp


def public_modules(package=typedmp):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def public_names():
    """Yield each exported name in full, and the methods and properties that typedmp gives it."""
    for module in public_modules():
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            exported = getattr(module, name)
            for member in _own_members(exported) if isinstance(exported, type) else ():
                yield f"{module.__name__}.{name}.{member}"


def _own_members(cls):
    return sorted(
        {
            name
            for base in cls.__mro__
            if base.__module__.partition(".")[0] == "typedmp"
            for name, value in vars(base).items()
            if not name.startswith("_")
            and (callable(value) or isinstance(value, property | classmethod | staticmethod))
        }
    )
