"""What the readers of text share: their decoding options, and lines of bounded length."""

import io
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import cast

from .decoding import clean_blocks, decode_blocks
from .errors import MIB, check_codec, check_count, over_limit
from .handles import BLOCK_SIZE, AnyStream, Readable
from .streams import TextStream, is_recipe, is_text, open_bytes


@contextmanager
def open_text(
    path: str,
    stream: AnyStream,
    encoding: str | None = None,
    errors: str = "strict",
    *,
    keep_bytes: bool = False,
) -> Generator[Iterator[str], None, None]:
    """The text of any stream, in blocks. Leaving closes what was read from."""
    if is_text(path, stream) and not is_recipe(stream):
        with closing(cast(Readable[str], stream)) as text:  # is_text has ruled out bytes.
            blocks = iter(partial(text.read, BLOCK_SIZE), "")
            yield clean_blocks(path, blocks, allow_nul=errors != "strict")
        return
    if encoding is None and isinstance(stream, TextStream):
        encoding = stream.stated_encoding
    with open_bytes(path, stream) as handle:
        yield decode_blocks(path, handle, encoding, errors, keep_bytes=keep_bytes)


def _line_batches(path: str, blocks: Iterable[str], limit: int) -> Iterator[list[str]]:
    count = 0
    unfinished: list[str] = []
    unfinished_size = 0
    for block in blocks:
        lines = io.StringIO(block).readlines()
        rest = "" if block.endswith("\n") else lines.pop()
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            if unfinished_size + len(block) > limit:
                for number, line in enumerate(lines, count + 1):
                    if len(line) - 1 > limit:
                        raise over_limit(path, "the line", "max_record_size", limit, number)
            unfinished, unfinished_size = [], 0
            count += len(lines)
            yield lines
        unfinished.append(rest)
        unfinished_size += len(rest)
        if unfinished_size > limit:
            raise over_limit(path, "the line", "max_record_size", limit, count + 1)
    if unfinished_size:
        yield ["".join(unfinished)]


@dataclass(frozen=True, kw_only=True)
class TextReader:
    """The options of every reader of text. `max_record_size` counts characters."""

    encoding: str | None = None
    errors: str = "strict"
    max_record_size: int = 16 * MIB

    def __post_init__(self) -> None:
        check_codec(self.encoding, self.errors)
        check_count("max_record_size", self.max_record_size)

    @contextmanager
    def _open_lines(
        self, path: str, stream: AnyStream, *, keep_bytes: bool = False
    ) -> Generator[Iterator[str], None, None]:
        """The lines of `stream`, each with its `\\n`."""
        with open_text(path, stream, self.encoding, self.errors, keep_bytes=keep_bytes) as blocks:
            yield chain.from_iterable(_line_batches(path, blocks, self.max_record_size))
