"""The published projects that the primer checks, and the form of each with its imports changed."""

import ast
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import typedmp

# By the name under which each is imported.
RELEASES = {
    "ignite": "pytorch-ignite==0.5.5",
    "torchtnt": "torchtnt==0.2.4",
    "torchgeo": "torchgeo==0.8.1",
    "litgpt": "litgpt==0.5.13",
    "monai": "monai==1.6.2",
}
_CONCERNED = re.compile(
    r"DataLoader|torch\.(utils\.data|multiprocessing|distributed|mps|cuda\.(Stream|Event|nccl))"
    r"|from torch import .*(distributed|multiprocessing)"
)
_DATA_MODULE = re.compile(r"torch\.utils\.data(\.(dataloader|dataset|sampler|distributed))?")
_DATA_NAME = re.compile(rf"\b{_DATA_MODULE.pattern}\.({'|'.join(typedmp.__all__)})\b")


def unpack(downloads: Path, folder: Path) -> None:
    """Put each project's Python files in `folder`. Wheels stay in `downloads`. None is run."""
    for package, release in RELEASES.items():
        pattern = f"{release.replace('-', '_').replace('==', '-')}-*.whl"
        if not any(downloads.glob(pattern)):
            with tempfile.TemporaryDirectory(dir=downloads) as partial:
                download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", release]
                subprocess.run([sys.executable, "-m", "pip", *download, "-d", partial], check=True)
                for wheel in Path(partial).iterdir():
                    wheel.rename(downloads / wheel.name)
        with zipfile.ZipFile(next(downloads.glob(pattern))) as archive:
            names = [name for name in archive.namelist() if name.startswith(f"{package}/")]
            archive.extractall(folder, [name for name in names if name.endswith((".py", ".pyi"))])


def concerned_files(folder: Path) -> list[Path]:
    """Return, relative to `folder`, the files that mention something that we give types to."""
    paths = sorted(folder.rglob("*.py"))
    return [p.relative_to(folder) for p in paths if _CONCERNED.search(p.read_text("utf-8"))]


def change_imports(source: str) -> str:
    """Return a module with typedmp's names in place of torch's. Each line keeps its number."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and _DATA_MODULE.fullmatch(node.module or ""):
            ours = [name for name in node.names if name.name in typedmp.__all__]
            theirs = [name for name in node.names if name not in ours]
            imports = [
                ast.unparse(ast.ImportFrom(module, names, 0))
                for module, names in (("typedmp", ours), (node.module, theirs))
                if names
            ]
            first, last = node.lineno - 1, node.end_lineno or node.lineno
            statement = lines[first][: node.col_offset] + "; ".join(imports)
            lines[first:last] = [statement, *[""] * (last - first - 1)]
    changed = "\n".join(lines).replace("torch.multiprocessing as", "typedmp.multiprocessing as")
    changed, count = _DATA_NAME.subn(r"typedmp.\3", changed)
    if count:
        changed = re.sub(r"(?m)^import torch\b", "import typedmp; import torch", changed, count=1)
    return changed
