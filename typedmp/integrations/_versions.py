"""What is said of a framework whose private parts are not those that an integration relies on."""

import sys
from collections.abc import Iterable


def unrecognised(package: str, found: str, effect: str) -> str:
    version = getattr(sys.modules.get(package), "__version__", "of an unknown version")
    return (
        f"typedmp does not recognise the insides of {package} {version}: {found}. {effect}."
        f" Upgrade typedmp, or use the version of {package} that it was tested with."
    )


def lacking(value: object, names: Iterable[str]) -> str | None:
    """A phrase that says which of these attributes `value` lacks, if any."""
    missing = " and no ".join(name for name in names if not hasattr(value, name))
    return f"its {type(value).__name__} has no {missing}" if missing else None


def comes_from(package: str, value: object) -> bool:
    """Whether the class of `value`, or one of its bases, is defined in `package`."""
    return any(each.__module__.startswith(f"{package}.") for each in type(value).__mro__)
