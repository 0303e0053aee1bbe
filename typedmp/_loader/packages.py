"""Tells the user's own code from a library's, whose caches and counts decide no sample."""

import sys
import types

NOT_THE_USERS = sys.stdlib_module_names - {"__main__"} | {"typedmp", "torch", "numpy"}


def package_of(value: object) -> str:
    """Of a function, or of any other object's class."""
    return package_defining(value if type(value) is types.FunctionType else type(value))


def package_defining(code: object) -> str:
    """Of a function, a class or a module."""
    name = vars(code).get("__name__") if type(code) is types.ModuleType else code.__module__
    return str(name).partition(".")[0]


def is_in_project(package: str) -> bool:
    """Whether it is the script or one of its own modules, and not an installed library."""
    module = sys.modules.get(package)
    if package in NOT_THE_USERS or type(module) is not types.ModuleType:
        return False
    # A folder without `__init__.py` has only a path.
    place = str(vars(module).get("__file__") or vars(module).get("__path__") or "")
    is_installed = "site-packages" in place or "dist-packages" in place
    return package == "__main__" or (bool(place) and not is_installed)
