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
        exports = [getattr(module, name) for name in module.__all__]
        for name, exported in zip(module.__all__, exports, strict=True):
            yield f"{module.__name__}.{name}"
            for member in _own_members(exported, exports) if isinstance(exported, type) else ():
                yield f"{module.__name__}.{name}.{member}"


def _own_members(cls, exports):
    # A member of an exported base is listed there: its `self` may not fit this subclass.
    elsewhere = {a for base in cls.__mro__[1:] if base in exports for a in base.__mro__}
    return sorted(
        {
            name
            for base in cls.__mro__
            if base.__module__.partition(".")[0] == "typedmp" and base not in elsewhere
            for name, value in vars(base).items()
            if not name.startswith("_")
            and (callable(value) or isinstance(value, property | classmethod | staticmethod))
        }
    )
