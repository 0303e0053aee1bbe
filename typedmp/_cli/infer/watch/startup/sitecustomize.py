"""Python imports this at the start of each process of a watched program.

It imports nothing of note until the first loader is used, so the program can still set variables
such as CUDA_VISIBLE_DEVICES before torch loads.
"""

import importlib.machinery
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_SIGNS = ("DataLoader.__init__", "DataLoader.__iter__")
# Any: a trace function returns the next trace function.
_watch: Callable[[FrameType, str, object], Any] | None = None


def _wait(frame: FrameType, event: str, argument: object) -> Any:
    global _watch
    if _watch is None:
        if not frame.f_code.co_qualname.endswith(_SIGNS) or "torch" not in sys.modules:
            return None
        from typedmp._cli.infer.watch.tracer import on_call

        _watch = on_call
    sys.settrace(_watch)
    return _watch(frame, event, argument)


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


threading.settrace(_wait)
sys.settrace(_wait)
_run_the_hidden_sitecustomize()
