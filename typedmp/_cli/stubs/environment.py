"""Where the stubs come from, where they go, and which torch they are for."""

import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

PACKAGE = "torch-stubs"


@dataclass(frozen=True)
class Environment:
    """The facts about a Python environment that the stub package depends on."""

    site: Path
    """The folder for packages that receives the stubs."""
    search_path: tuple[Path, ...]
    """Every folder in which checkers look for packages."""
    torch: Path
    torch_version: str
    shipped: Path
    """Our copy of the stubs."""
    typedmp_version: str

    @property
    def target(self) -> Path:
        """The installed stub package."""
        return self.site / PACKAGE


def current_environment() -> Environment:
    """Describe the environment of the running interpreter. It does not import torch."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        raise FileNotFoundError(f"torch is not installed for {sys.executable}; install it first")
    torch_folder = Path(torch.origin).parent
    return Environment(
        site=_site_for(torch_folder),
        search_path=tuple(Path(entry) for entry in sys.path if entry),
        torch=torch_folder,
        torch_version=_version("torch"),
        shipped=_shipped_stubs(),
        typedmp_version=_version("typedmp"),
    )


def _site_for(torch_folder: Path) -> Path:
    # Not simply torch's parent: a virtual environment may borrow torch from one that others share.
    user_site = Path(site.getusersitepackages())
    if sys.prefix == sys.base_prefix and any(
        path.is_relative_to(user_site) for path in (torch_folder, Path(__file__))
    ):
        return user_site
    return Path(sysconfig.get_path("purelib"))


def _shipped_stubs() -> Path:
    typedmp = Path(__file__).parents[2]
    in_wheel, in_checkout = typedmp / "_stubs" / PACKAGE, typedmp.parent / "stubs" / PACKAGE
    return in_checkout if in_checkout.is_dir() and not in_wheel.is_dir() else in_wheel


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "(a checkout)"
