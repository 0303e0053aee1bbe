"""Trying a request again, and naming the cause when it fails for good.

Clients are told apart by their errors' attributes and class names, so that none is imported.
"""

import errno
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, TypeVar

from typedmp._urls import without_secrets

from ..errors import FormatError

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")

_LONGEST_PAUSE = 10.0
_LONGEST_RETRY_AFTER = 600
# After a 412, which says that the file has changed, the next try gives the proper error.
_PASSING_STATUSES = frozenset({408, 412, 425, 429, 500, 502, 503, 504})
_NETWORK_ERRNOS = frozenset({errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EIO})
# Of Python, aiohttp, botocore, httpx and s3fs.
_NETWORK_CLASSES = frozenset(
    {"ConnectionError", "TimeoutError", "gaierror", "IncompleteRead", "IncompleteReadError"}
    | {"ClientConnectionError", "ClientPayloadError", "HTTPClientError", "TransportError"}
    | {"FileExpired"}
)


class StatusError(Exception):
    """An HTTP answer that carries no file."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str]) -> None:
        super().__init__(reason)
        self.status, self.headers = status, headers


def retrying(url: str, retries: int, attempt: Callable[[], T]) -> T:
    """Call `attempt` until the network lets it succeed, with growing pauses."""
    import tenacity  # slow to import, and only remote files need it

    stop, retry = tenacity.stop_after_attempt(retries + 1), tenacity.retry_if_exception(_may_pass)
    try:
        return tenacity.Retrying(stop=stop, wait=_pause, retry=retry, reraise=True)(attempt)
    except FormatError:
        raise
    except Exception as error:
        shown = "".join(traceback.format_exception(error))
        is_harmless = without_secrets(shown) == shown
        named = _named(without_secrets(url), retries, error)
        if is_harmless:
            if named is None:
                raise
            raise named from error
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
        failure = named or kind(f"{without_secrets(url)}: {type(error).__name__}: {_text(error)}")
    raise failure  # Out here it keeps no link to the error that shows the secret.


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """fsspec and its stores wrap a client's error, often in a FileNotFoundError."""
    while error is not None:
        yield error
        error = error.__cause__


def _answer(error: BaseException | None) -> tuple[int | None, Mapping[str, str]]:
    """The HTTP status and the headers behind an error, if a server has answered."""
    for each in _causes(error):
        response: Any = getattr(each, "response", None) or each  # Any: each client has its own
        if response.__class__ is dict:  # botocore's
            found = response.get("ResponseMetadata", {})
            return found.get("HTTPStatusCode"), found.get("HTTPHeaders", {})
        is_of_gcsfs = type(each).__name__ == "HttpError"
        for name in ("code",) if is_of_gcsfs else ("status", "status_code"):
            if isinstance(status := getattr(response, name, None), int):
                return status, getattr(response, "headers", None) or {}
    return None, {}


def _retry_after(error: BaseException | None) -> float:
    """The seconds that the server has asked for, as a number or a date."""
    value = _answer(error)[1].get("retry-after", "")
    with suppress(ValueError):
        return (
            int(value)
            if value.isdigit()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
    return 0


def _pause(state: "RetryCallState") -> float:
    # The first pause is 0: a connection that merely dropped is worth another try at once.
    growing = min(0.1 * (2.0 ** min(state.attempt_number - 1, 16) - 1), _LONGEST_PAUSE)
    return max(growing, _retry_after(state.outcome.exception() if state.outcome else None))


def _class_names(error: BaseException) -> set[str]:
    return {kind.__name__ for each in _causes(error) for kind in type(each).__mro__}


def _may_pass(error: BaseException) -> bool:
    names, (status, _) = _class_names(error), _answer(error)
    if "SSLCertVerificationError" in names or _retry_after(error) > _LONGEST_RETRY_AFTER:
        return False
    if status is not None and "TimeoutError" not in names:
        return status in _PASSING_STATUSES
    errnos = {getattr(each, "errno", None) for each in _causes(error)}
    return bool(names & _NETWORK_CLASSES or errnos & _NETWORK_ERRNOS)


def _text(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    return without_secrets(str(error)) or type(error).__name__


def _named(url: str, retries: int, error: Exception) -> OSError | None:
    """A built-in error for a failure of the network or the server. It can leave a worker."""
    status, _ = _answer(error)
    cause = f"the server answered {status} ({_text(error)})"
    if status is None:
        cause = f"the connection failed ({_text(error)})"
    if _may_pass(error):
        return ConnectionError(f"{url}: {cause}; it gave up after retries={retries}")
    if (wait := _retry_after(error)) > _LONGEST_RETRY_AFTER:
        return ConnectionError(f"{url}: {cause}, and asks to wait for {wait:.0f} seconds")
    if status in (401, 403):
        advice = "pass credentials in storage_options=, or renew them or the URL's signature"
        return PermissionError(f"{url}: {cause}; {advice}")
    if status is not None:
        return (FileNotFoundError if status in (404, 410) else ConnectionError)(f"{url}: {cause}")
    if "SSLCertVerificationError" in _class_names(error):
        return OSError(f"{url}: {cause}")
    return None
