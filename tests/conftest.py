import importlib.util
import multiprocessing
import os
import sys

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
# Idle OpenMP threads would spin on the cores that the tests' workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# From Python 3.14 every worker comes from a fork server. A program's main module gives that torch.
if multiprocessing.get_all_start_methods()[0] == "forkserver":
    multiprocessing.set_forkserver_preload(["typedmp"])

# tests/gpu needs nothing but pytest.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("seeded")
