"""The methods that list, open and unpack files. The readers are in `_formats`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TextIO, TypeVar, Unpack, overload

from typedmp.pipes import _arguments as check
from typedmp.pipes import _formats as files
from typedmp.pipes._arguments import label
from typedmp.pipes._graph import Has, Listing, Map
from typedmp.pipes._graph.steps import files as nodes
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
Content = TypeVar("Content", bound=str | bytes | bytearray | files.AnyStream)
Data = TypeVar("Data", bound=str | bytes)


class FileMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` that give paths, streams and the contents of files."""

    def list_files(
        self: PipeBase[files.StrPath],
        masks: str | Sequence[str] = "",
        **options: Unpack[files.ListOptions],
    ) -> IterDataPipe[str]:
        """Give the sorted paths of the files under each folder, URL or pattern.

        A pattern may hold `*`, `**` and ranges such as `{000..127}`.

        Args:
            masks: Patterns such as `"*.csv"`, of which a file's name must match one.
            **options: `recursive` enters subfolders that are not hidden, `abspath` makes local
                paths absolute, and `non_deterministic` leaves them unsorted. `storage_options` and
                `retries` are as for `open_files`.

        Raises:
            FileNotFoundError: On iteration, if a path is missing or a pattern matches nothing.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import IterableWrapper
            >>> Path("a.csv").touch()
            >>> list(IterableWrapper(["*.csv"]).list_files())
            ['a.csv']
        """
        # Credentials may change before a resume, and must not get into a saved state.
        shown = {k: v for k, v in options.items() if k not in ("storage_options", "retries")}
        text = label("list_files", repr(masks) if masks else "", **shown)
        lister = files.ListFiles(masks, **options)
        return pipe_after(self, Listing(text, node_of(self), lister, Has.NOTHING))

    def shard_expand(self: PipeBase[files.StrPath]) -> IterDataPipe[str]:
        """Give each name that ranges such as `{000..127}` stand for. No file is looked at.

        Raises:
            ValueError: On iteration, if a range runs backwards or its ends are padded unequally.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper(["part-{08..10}.tar"]).shard_expand())
            ['part-08.tar', 'part-09.tar', 'part-10.tar']
        """
        return pipe_after(self, nodes.RangeOfNames(node_of(self)))

    @overload
    def open_files(
        self: PipeBase[files.StrPath],
        mode: files.TextMode = "r",
        encoding: str | None = None,
        **options: Unpack[files.OpenOptions],
    ) -> IterDataPipe[tuple[str, TextIO]]: ...
    @overload
    def open_files(
        self: PipeBase[files.StrPath], mode: files.BinaryMode, **options: Unpack[files.OpenOptions]
    ) -> IterDataPipe[tuple[str, BinaryIO]]: ...
    def open_files(
        self, mode: str = "r", encoding: str | None = None, **options: Unpack[files.OpenOptions]
    ) -> IterDataPipe[Any]:
        """Give `(path, stream)` for each path or URL. A stream opens when it is first read.

        Args:
            mode: `"r"` for text, or `"b"` for bytes.
            encoding: Of text. By default a byte-order mark decides, and else it is UTF-8.
            **options: For URLs. `storage_options` go to fsspec. `retries` (5) is how often in a row
                a failed connection is made again. `cache` is a folder that keeps the files, up to
                `cache_size` bytes (10 GiB).

        Raises:
            ValueError: If `mode` is not for reading, or `encoding` is unknown.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileLister
            >>> _ = Path("a.txt").write_text("hello")
            >>> [stream.read() for _, stream in FileLister("a.txt").open_files("b")]
            [b'hello']
        """
        text = label("open_files", repr(mode), encoding=encoding)
        opener = files.OpenFile(mode, encoding, **options)
        return pipe_after(self, nodes.opening(text, node_of(self), opener))

    def check_hash(
        self: PipeBase[tuple[str, Content]],
        hash_dict: Mapping[str, str],
        hash_type: str = "sha256",
        rewind: bool = True,
    ) -> IterDataPipe[tuple[str, Content]]:
        """Give each `(path, stream)` or `(path, data)` once its hash has been found right.

        A stream is read to its end for this, so open a URL with `cache=`.

        Args:
            hash_dict: The hexadecimal hash of each path.
            hash_type: One of `hashlib`'s algorithms.
            rewind: Seek back in a stream of your own. One from `open_files` is not used up.

        Raises:
            FormatError: On iteration, if a hash is wrong or missing. It is a RuntimeError too.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> _ = Path("a.txt").write_text("a")
            >>> hashes = {"a.txt": "0cc175b9c0f1b6a831c399e269772661"}
            >>> list(FileOpener(["a.txt"]).check_hash(hashes, "md5").read_from_stream())
            [('a.txt', 'a')]
        """
        text, checker = (
            label("check_hash", hash_type),
            files.CheckHash(hash_dict, hash_type, rewind),
        )
        return pipe_after(self, Map(text, node_of(self), checker, Has.WORK))

    def decompress(
        self: PipeBase[tuple[str, files.AnyStream]],
        file_type: files.FileType | None = None,
        *,
        max_size: int = 1 << 30,
    ) -> IterDataPipe[tuple[str, BinaryIO]]:
        """Give `(path, stream)` of each gzip, bz2, xz, lzma or zstd file's contents.

        Args:
            file_type: The format that each file must have. By default its first bytes decide.
            max_size: The most bytes that a `read()` or `readline()` without a size may give.

        Raises:
            FormatError: When a stream is read, if the file is damaged or of another format.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> import gzip
            >>> _ = Path("a.gz").write_bytes(gzip.compress(b"hello"))
            >>> list(FileOpener(["a.gz"]).decompress().read_from_stream())
            [('a.gz', b'hello')]
        """
        return pipe_after(
            self,
            nodes.one_for_each(
                "decompress", node_of(self), files.Decompress(file_type, max_size=max_size)
            ),
        )

    def read_from_stream(
        self: PipeBase[tuple[str, files.Readable[Data]]],
        chunk: int | None = None,
        *,
        max_size: int = 1 << 30,
    ) -> IterDataPipe[tuple[str, Data]]:
        """Give `(path, data)` for each file, whole or in chunks.

        Args:
            chunk: The length of each piece, or None for whole files, empty ones included.
            max_size: The most bytes or characters in a file that is read whole.

        Raises:
            FormatError: On iteration, if a file is longer than `max_size`.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> _ = Path("a.txt").write_text("abc")
            >>> list(FileOpener(["a.txt"]).read_from_stream(2))
            [('a.txt', 'ab'), ('a.txt', 'c')]
        """
        reader = files.ReadChunks(chunk, max_size=max_size)
        return pipe_after(self, nodes.file_contents(node_of(self), reader))

    def load_from_tar(
        self: PipeBase[tuple[str, files.Readable[bytes]]],
        mode: str = "r:*",
        **options: Unpack[files.ArchiveOptions],
    ) -> IterDataPipe[tuple[str, BinaryIO]]:
        """Give `(archive path/member name, stream)` for each file in each tar archive.

        Args:
            mode: Any reading mode of `tarfile`. The compression is known from the first bytes.
            **options: `skip_links`, `max_member_size`, `max_header_size` and `spool_size`.

        Raises:
            FormatError: On iteration, if an archive is damaged, has a link or is over a limit.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> import tarfile
            >>> with tarfile.open("a.tar", "w") as archive:
            ...     archive.addfile(tarfile.TarInfo("empty"))
            >>> [Path(path).name for path, _ in FileOpener(["a.tar"], "b").load_from_tar()]
            ['empty']
        """
        reader = files.LoadTar(mode, **options)
        return pipe_after(self, nodes.Archives("load_from_tar", node_of(self), reader, options))

    def load_from_zip(
        self: PipeBase[tuple[str, files.Readable[bytes]]],
        **options: Unpack[files.ArchiveOptions],
    ) -> IterDataPipe[tuple[str, BinaryIO]]:
        """Give `(archive path/member name, stream)` for each file in each zip archive.

        Args:
            **options: `skip_links`, `max_member_size`, `max_header_size` and `spool_size`.

        Raises:
            FormatError: On iteration, if an archive is damaged, encrypted or over a limit.

        Example:
            >>> import zipfile
            >>> from typedmp.pipes import FileOpener
            >>> with zipfile.ZipFile("a.zip", "w") as archive:
            ...     archive.writestr("a.txt", "hello")
            >>> [stream.read() for _, stream in FileOpener(["a.zip"], "b").load_from_zip()]
            [b'hello']
        """
        reader = files.LoadZip(**options)
        return pipe_after(self, nodes.Archives("load_from_zip", node_of(self), reader, options))

    def webdataset(
        self: PipeBase[tuple[str, U]], *, max_files: int = 10_000
    ) -> IterDataPipe[dict[str, U | str]]:
        """Make one dictionary of neighbouring files with one base name.

        It has that name under `"__key__"`, and each file under its extension, such as `".jpg"`.

        Args:
            max_files: The most files in one sample.

        Raises:
            FormatError: On iteration, if a sample has an extension twice, has too many files, or
                its files lie apart.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper([("0.txt", "cat"), ("0.cls", "3")]).webdataset())
            [{'__key__': '0', '.txt': 'cat', '.cls': '3'}]
        """
        return pipe_after(self, nodes.Samples(node_of(self), check.count("max_files", max_files)))

    def decode(
        self: PipeBase[Mapping[str, bytes | str | files.AnyStream]],
        decoders: Mapping[str, Callable[[bytes], object] | Literal["rgb", "labels"]] | None = None,
    ) -> IterDataPipe[dict[str, Any]]:  # Any: each value's extension decides its type
        """Decode the values of each `webdataset` sample by their last extension.

        An image becomes an RGB `uint8` tensor with channels first, which needs Pillow. `.txt`
        becomes text, `.cls` an integer, `.json` its value and `.npy` an array. The rest stays
        bytes, and nothing is unpickled. `convert` then gives typed records.

        Args:
            decoders: Further functions of the bytes, by extension, such as `".wav"` or
                `".seg.png"`. They come before the built-in ones. An image with a palette may be a
                picture or a mask, so it needs `"rgb"` for its colours, or `"labels"` for its
                indices, as an `int64` tensor of shape `(height, width)`.

        Raises:
            FormatError: On iteration, if a value cannot be decoded. It names the sample.
            ImportError: On iteration, for an image if Pillow is not installed.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> files = IterableWrapper([("0.cls", b"3"), ("0.wav", b"RIFF")])
            >>> list(files.webdataset().decode({".wav": len}))
            [{'__key__': '0', '.cls': 3, '.wav': 4}]
        """
        decoder = files.Decode(decoders or {})
        has = Has.USER_CODE if any(map(callable, decoder.added.values())) else Has.WORK
        text = label("decode", *map(repr, sorted(decoder.added)))
        return pipe_after(self, Map(text, node_of(self), decoder, has))
