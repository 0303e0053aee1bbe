"""What each checker prints, in its usual form, for the mistakes that people make most."""

import re
import sys
from pathlib import Path

from tests.typing.checkers import report_as_text

LIMIT = 1_500
IMPORTS = {
    "typedmp": "import typedmp.multiprocessing as mp\nfrom typedmp import DataLoader, Dataset",
    "torch": "import torch.multiprocessing as mp\nfrom torch.utils.data import DataLoader, Dataset",
}
PROGRAM = """
from torch import Tensor

class Rows(Dataset[dict[str, Tensor]]):
    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return {}

def count(samples: list[dict[str, Tensor]]) -> int:
    return len(samples)

def join(samples: list[str]) -> str:
    return "".join(samples)

def work(rank: int, size: int, verbose: bool = True) -> None: ...

__all__ = ["DataLoader", "mp"]
"""
# Each mistake, and what its message must hold.
MISTAKES = {
    "DataLoader(Rows(), num_worker=2)": r"[\"`]num_worker[\"`]",
    "DataLoader(Rows(), 2, collate_fn=count, shufle=True)": r"[\"`]shufle[\"`]",
    'DataLoader(Rows(), batch_size="4")': "batch_size",
    'DataLoader(Rows(), 2, collate_fn=count, num_workers="2")': "num_workers",
    "DataLoader(Rows(), generator=42)": "Generator",
    "DataLoader(Rows(), collate_fn=join)": r"list\[str\]",
    "DataLoader(Rows(), batch_size=2, shuffle=True, collate_fn=join)": r"list\[str\]",
    'mp.spawn(work, args=("2",), nprocs=2)': "args|Argument 1",
    "mp.spawn(work, args=(2,), nproc=2)": "nproc\\b",
}
_FILE = re.compile(r"mistake_(\d+)\.py")
# Where a checker begins to speak of another error: pyright indents, and the others do not.
_NEW_ERROR = re.compile(r"^(?=error\[|ERROR |\S*mistake_\d+\.py)", re.MULTILINE)


def messages(checker: str, library: str, folder: Path, python=sys.executable) -> dict[str, str]:
    """Return all that `checker` prints about each mistake, from one run."""
    files = [folder / f"mistake_{number}.py" for number in range(len(MISTAKES))]
    for file, mistake in zip(files, MISTAKES, strict=True):
        file.write_text(f"{IMPORTS[library]}{PROGRAM}{mistake}\n")
    printed = dict.fromkeys(MISTAKES, "")
    for error in _NEW_ERROR.split(report_as_text(checker, files, python)):
        if file := _FILE.search(error):
            # How deep the files lie says nothing about the message.
            printed[list(MISTAKES)[int(file[1])]] += re.sub(r"\S*/(?=\w+\.pyi?)", "", error)
    return printed


def unreadable(checker: str, library: str, folder: Path, python=sys.executable) -> list[str]:
    """List the messages that are too long, or that do not name their mistake."""
    return [
        f"{mistake} gives {len(text)} characters:\n{text}"
        for mistake, text in messages(checker, library, folder, python).items()
        if len(text) > LIMIT or not re.search(MISTAKES[mistake], text)
    ]
