"""Files and index pages behind HTTP, through aiohttp on fsspec's event loop.

fsspec's own HTTP files lose a block whose connection drops, and cannot get past the first block if
the server ignores `Range`. These stream.
"""

import asyncio
import atexit
import html.parser
import importlib
import inspect
import io
import os
import re
import zlib
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import yarl

from ..compression import inflate
from ..errors import MIB, FormatError
from ..handles import BLOCK_SIZE, Readable, buffered, read_up_to
from .patterns import Url
from .retrying import StatusError
from .stores import Answer, Entry, inherited
from .versions import Version

T = TypeVar("T")

# Any, throughout this file: the user's options go to aiohttp as they are, and fsspec has no types.
fsspec: Any = importlib.import_module("fsspec")
_FILE_SYSTEM: Any = fsspec.get_filesystem_class("http")

# aiohttp's default ends any request after five minutes, however well it is going.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=60, sock_read=60)
_LARGEST_PAGE = 256 * MIB
_NOT_FOR_REQUESTS = {
    *inspect.signature(_FILE_SYSTEM.__init__).parameters,
    *("use_listings_cache", "listings_expiry_time", "max_paths", "skip_instance_cache"),
}
_CODINGS = {"gzip": "gzip", "x-gzip": "gzip", "zstd": "zstd"}
_PACKED_NAMES = {"gzip": (".gz", ".tgz", ".gzip"), "zstd": (".zst", ".zstd", ".tzst")}

# A forked worker keeps those of the training process here, for the reason given at `inherited`.
_sessions: dict[tuple[int, str], aiohttp.ClientSession] = {}


def _run(call: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(
        call, importlib.import_module("fsspec.asyn").get_loop()
    ).result()


@atexit.register
def _close_sessions() -> None:
    for (pid, _), session in list(_sessions.items()):
        if pid == os.getpid():
            _run(session.close())


def _has_authorization(options: Mapping[str, Any]) -> bool:
    """With `trust_env` aiohttp reads .netrc too, and refuses this header if that has a login."""
    stated = options, options.get("client_kwargs") or dict[str, Any]()
    return any(
        name.lower() == "authorization" for each in stated for name in each.get("headers", ())
    )


async def _session(options: Mapping[str, Any]) -> aiohttp.ClientSession:
    key = os.getpid(), fsspec.utils.tokenize(options)
    if key not in _sessions:
        stated = options.get("client_kwargs") or dict[str, Any]()
        if make := options.get("get_client"):
            _sessions[key] = await make(**stated)
        else:
            settings: dict[str, Any] = {"requote_redirect_url": False, **stated}
            settings.setdefault("trust_env", not _has_authorization(options))
            if "connector" not in settings:
                settings["connector"] = aiohttp.TCPConnector(limit=0)
            _sessions[key] = aiohttp.ClientSession(**settings)
    return _sessions[key]


class _Body:
    """The content of one response, as it was sent."""

    def __init__(self, response: aiohttp.ClientResponse, first: bytes) -> None:
        self.response, self._first = response, first
        self._pid, self._loop = os.getpid(), asyncio.get_running_loop()

    def read(self, size: int = -1, /) -> bytes:
        data, self._first = self._first[:size], self._first[size:]
        return data or (_run(self.response.content.read(size)) if size else b"")

    def close(self) -> None:
        if self._pid != os.getpid():
            inherited.add(self.response)
        else:  # Without waiting: the garbage collector may call this on the loop's own thread.
            self._loop.call_soon_threadsafe(self.response.release)


class _Deflated:
    """A body with `Content-Encoding: deflate`, for which Python has no file class."""

    def __init__(self, url: str, body: _Body) -> None:
        self._url, self._body, self._zlib = url, body, zlib.decompressobj()

    def read(self, size: int = -1, /) -> bytes:
        while size and not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._body.read(BLOCK_SIZE)
            try:
                if data := self._zlib.decompress(packed, size):
                    return data
            except zlib.error as error:
                raise FormatError(self._url, f"the deflate data is damaged ({error})") from None
            if not packed and not self._zlib.eof:
                raise FormatError(self._url, "the deflate data is truncated")
        return b""

    def close(self) -> None:
        self._body.close()


class _Links(html.parser.HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[str] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


class HttpLocation:
    """An http:// or https:// URL. `options` are those of fsspec's `HTTPFileSystem`."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, options

    async def _request(
        self, method: str, wanted: str | None = None, *, decodes: bool = False
    ) -> _Body:
        options = {k: v for k, v in self._options.items() if k not in _NOT_FOR_REQUESTS}
        headers = {"Accept-Encoding": "identity", **options.pop("headers", {})}
        if wanted:
            headers["Range"] = f"bytes={wanted}"
        if "timeout" not in (self._options.get("client_kwargs") or ()):
            options.setdefault("timeout", _TIMEOUT)
        # A signature may cover the URL's very text, so only what cannot be sent is escaped.
        host = yarl.URL(self._url).with_path("/", encoded=True)
        rest = re.sub(r"^[^/]*//[^/?#]*/?|#.*", "", self._url)
        escaped = quote(re.sub("%(?![0-9a-fA-F]{2})", "%25", rest), "%/?:@!$&'()*+,;=[]")
        url = yarl.URL(f"{host}{escaped}", encoded=True)
        if _has_authorization(self._options) and not proxy_bypass(url.host or ""):
            options.setdefault("proxy", getproxies().get(url.scheme))
        session = await _session(self._options)
        response = await session.request(
            method, url, headers=headers, auto_decompress=decodes, **options
        )
        try:
            if response.status not in ((200, 206, 416) if wanted else (200,)):
                raise StatusError(response.status, response.reason or "", response.headers)
            # Now, because once aiohttp has seen the connection drop it withholds what came before.
            return _Body(response, await response.content.readany())
        except BaseException:
            response.close()
            raise

    def _coding(self, response: aiohttp.ClientResponse) -> str | None:
        """The `Content-Encoding` to undo. That of a file such as a.jsonl.gz is the file's own."""
        coding = response.headers.get("Content-Encoding", "").strip().lower()
        coding = _CODINGS.get(coding, coding)
        is_own = Url.parse(self._url).path.lower().endswith(_PACKED_NAMES.get(coding, ()))
        # Some writers to S3 leave "aws-chunked" or a charset there, for bytes that are plain.
        return None if is_own or not re.search("gzip|zstd|deflate|compress|br$", coding) else coding

    def _version(self, response: aiohttp.ClientResponse) -> Version:
        size = response.content_length
        if response.status != 200:
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            size = int(total) if total.isdigit() else None
        tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
        return Version(None if self._coding(response) else size, tag)

    def _describe(self) -> aiohttp.ClientResponse:
        try:
            body = _run(self._request("HEAD"))
        except StatusError as error:
            if error.status not in (400, 401, 403, 404, 405, 501):
                raise
            # A signed URL, and many a server, takes nothing but GET.
            body = _run(self._request("GET", "0-0"))
        body.close()
        return body.response

    def version(self) -> Version:
        return self._version(self._describe())

    def is_folder(self) -> bool:
        """A folder is a page whose final address ends in a slash."""
        response = self._describe()
        is_page = "html" in response.headers.get("Content-Type", "html")
        return is_page and response.url.path.endswith("/")

    def entries(self) -> list[Entry]:
        body = _run(self._request("GET", decodes=True))
        try:
            page = read_up_to(body, _LARGEST_PAGE)
        finally:
            body.close()
        if len(page) == _LARGEST_PAGE:
            raise FormatError(self._url, "the page of links is over 256 MiB: use a range of names")
        base = body.response.url.with_query(None).with_user(None)
        url, folder = Url.parse(self._url), base.path.rstrip("/")
        found: dict[str, Entry] = {}
        for link in _Links(page.decode(errors="replace")).found:
            target = urlsplit(urljoin(f"{str(base).rstrip('/')}/", link))
            parent, _, name = target.path.rstrip("/").rpartition("/")
            # A page also links to its parent, to itself in another order, and to elsewhere.
            if name and (target.hostname, unquote(parent)) == (base.raw_host, folder):
                child = url._replace(tail=f"?{target.query}") if target.query else url
                if name not in found or not target.query:
                    found[name] = Entry(name, child.child(name), target.path.endswith("/"))
        return list(found.values())

    def fetch(self, position: int, length: int | None) -> Answer:
        wanted = f"{position}-{position + length - 1 if length else ''}"
        body = _run(self._request("GET", wanted if position or length else None))
        response = body.response
        version, coding = self._version(response), self._coding(response)
        if response.status == 416:
            body.close()
            return Answer(version, io.BytesIO(), position)
        part = re.match(r"bytes (\d+)-(\d+)/", response.headers.get("Content-Range", ""))
        if response.status == 206:
            if part and int(part[1]) <= position <= int(part[2]) and version.tag and not coding:
                return Answer(version, body, int(part[1]), int(part[2]) + 1)
            body.close()
            return self.fetch(0, None)
        if coding:
            return Answer(version, self._decoded(body, coding), can_resume=False)
        framing = response.headers.get("Transfer-Encoding", "")
        shows_cuts = "Content-Length" in response.headers or "chunked" in framing
        can_resume = bool(version.tag) and not (position or length)
        return Answer(version, body, 0, None, shows_cuts, can_resume)

    def _decoded(self, body: _Body, coding: str) -> Readable[bytes]:
        """Not by aiohttp, which takes a stream that is cut short for a whole one."""
        if coding in _PACKED_NAMES:
            return inflate(self._url, buffered(body), coding)
        if coding == "deflate":
            return _Deflated(self._url, body)
        body.close()
        raise FormatError(
            self._url, f"it has Content-Encoding: {coding}; store it plain or as gzip"
        )

    def close(self) -> None:
        """Nothing is open but the bodies, which their readers close."""
