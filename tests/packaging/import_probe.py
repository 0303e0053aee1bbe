"""Imports the modules named in the arguments after torch, and prints what each import did."""

import copyreg
import importlib
import json
import logging
import multiprocessing.reduction
import os
import random
import signal
import sys
import threading
import warnings

import numpy as np
import psutil
import torch

WATCHED = ("torch", "numpy", "multiprocessing", "pickle", "copy", "builtins", "threading", "os")


def attributes():
    """Everything callable in the watched modules and their classes. Holding it keeps ids apart."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in WATCHED:
            for key, value in list(vars(module).items()):
                if callable(value):
                    found[f"{name}.{key}"] = value
                if issubclass(type(value), type) and vars(value).get("__module__") == name:
                    members = vars(value).items()
                    found |= {f"{name}.{key}.{k}": v for k, v in members if not k.endswith("__")}
                    found |= {f"{name}.{key}.{k}": v for k, v in members if callable(v)}
    return found


def settings():
    process = psutil.Process()
    return {
        "threads": threading.active_count(),
        "native threads": process.num_threads(),
        "processes": process.children(),
        "descriptors": None if sys.platform == "win32" else process.num_fds(),
        "signal handlers": [signal.getsignal(number) for number in signal.Signals],
        "environment": dict(os.environ),
        "import system": [*sys.path, *sys.meta_path, *sys.path_hooks],
        "hooks": [sys.excepthook, sys.unraisablehook, threading.excepthook],
        "warning filters": list(warnings.filters),
        "logging": [logging.root.level, *logging.root.handlers],
        "start method": multiprocessing.get_start_method(allow_none=True),
        "sharing strategy": torch.multiprocessing.get_sharing_strategy(),
        "torch's threads": torch.get_num_threads(),
        "CUDA": torch.cuda.is_initialized(),
        "torch's generator": torch.get_rng_state().tolist(),
        "other generators": [random.getstate(), np.random.get_state()[1].tolist()],
        "reducers": foreign(multiprocessing.reduction.ForkingPickler._extra_reducers),
        "copyreg": foreign(copyreg.dispatch_table),
        "collate functions": dict(torch.utils.data._utils.collate.default_collate_fn_map),
        "pipe methods": [*torch.utils.data.IterDataPipe.functions],
    }


def foreign(table):
    """The entries by which typedmp would change how someone else's type is pickled."""
    return [
        kind
        for kind, reducer in table.items()
        if is_ours(reducer) and not kind.__module__.startswith("typedmp")
    ]


def is_ours(value):
    module = getattr(value, "__module__", None)
    return isinstance(module, str) and module.startswith("typedmp")


def effects(name):
    old_attributes, old_settings, old_modules = attributes(), settings(), set(sys.modules)
    del sys.modules["psutil"]  # so that it is seen, should the module import it too
    importlib.import_module(name)
    modules = {each.partition(".")[0] for each in sys.modules.keys() - (old_modules - {"psutil"})}
    sys.modules["psutil"] = psutil
    changed = [key for key, value in settings().items() if value != old_settings[key]]
    patched = [
        key
        for key, value in attributes().items()
        if (value is not old_attributes[key] if key in old_attributes else is_ours(value))
    ]
    return {"changed": changed, "patched": patched, "imported": sorted(modules)}


if __name__ == "__main__":
    settings()  # what the first look itself starts or imports is not typedmp's doing
    print(json.dumps({name: effects(name) for name in sys.argv[1:]}))
