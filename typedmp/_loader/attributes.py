"""Tells a subclass's own `seed` or `device` from the loader's option of that name.

Options are plain attributes, because Lightning rebuilds a loader from those. But a subclass that
was written for torch's loader knows nothing of ours, and may use the same names for its own ends.
"""

import inspect

_CALLERS_SEARCHED = 6
"""Enough to see past the wrappers that Lightning puts around `__setattr__`."""


def has_own(loader: object, base: type, name: str) -> bool:
    """Whether a subclass of `base` has that name already, before `base.__init__` sets it."""
    return name in vars(loader) or any(name in vars(kind) for kind in _added_classes(loader, base))


def is_set_by_subclass(loader: object, base: type) -> bool:
    """Whether a method of a subclass of `base`, and not outside code, is setting an attribute."""
    owners = {kind.__name__ for kind in _added_classes(loader, base)}
    frame = inspect.currentframe()
    for _ in range(_CALLERS_SEARCHED if owners else 0):
        if frame is None or (frame := frame.f_back) is None:
            break
        *_, owner, method = "", *frame.f_code.co_qualname.split(".")
        if method != "__setattr__" and owner in owners and frame.f_code.co_argcount:
            return frame.f_locals.get(frame.f_code.co_varnames[0]) is loader
    return False


def _added_classes(loader: object, base: type) -> list[type]:
    inherited = base.__mro__
    return [
        kind
        for kind in type(loader).__mro__
        if kind not in inherited and not kind.__module__.startswith("typedmp.")
    ]
