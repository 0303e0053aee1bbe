"""The warning for a framework whose private parts are not those that an integration relies on."""

import sys
from collections.abc import Iterable

from typedmp._engine import warn


def warn_unrecognised(package: str, found: str, effect: str) -> None:
    version = getattr(sys.modules.get(package), "__version__", "of an unknown version")
    warn(
        f"typedmp does not recognise the insides of {package} {version}: {found}. {effect}."
        f" Upgrade typedmp, or use the version of {package} that it was tested with."
    )


def check_attributes(package: str, value: object, names: Iterable[str], effect: str) -> None:
    if missing := [name for name in names if not hasattr(value, name)]:
        found = f"its {type(value).__name__} has no {' and no '.join(missing)}"
        warn_unrecognised(package, found, effect)


def comes_from(package: str, value: object) -> bool:
    """Whether the class of `value`, or one of its bases, is defined in `package`."""
    return any(each.__module__.startswith(f"{package}.") for each in type(value).__mro__)
