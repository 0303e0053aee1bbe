"""Keeping the secrets in a URL, such as a signature or a password, out of what is saved or said."""

import re
import reprlib

# A `Path` keeps only one of a URL's two slashes.
_START = r"(?:://|(?<=http):/|(?<=https):/)"
_USER = re.compile(rf"""({_START})[^/?\s"]*@""")
_IN_QUOTES = (
    r"""(?P<quoted>(?P<mark>["'])[\w+.:-]+://(?:\\.|(?!(?P=mark))[^?\n])*+)"""
    r"""(?:\?(?:\\.|(?!(?P=mark)).)*+)?(?=(?P=mark)(?![\w%&']))"""
)
# Without quotes around it, a query ends at the first space after its last parameter's name.
_BARE = rf"(?P<bare>{_START}(?:(?!{_START})[^?\n])*+)\?(?:(?:(?!{_START}).)*&[\w-]+=)?\S*"
_QUERY = re.compile(f"{_IN_QUOTES}|{_BARE}")


def without_secrets(text: str) -> str:
    """`text` without the user information and the query of each URL in it."""
    return _QUERY.sub(r"\g<quoted>\g<bare>", _USER.sub(r"\1", text)) if ":/" in text else text


class BriefRepr(reprlib.Repr):
    """Takes the secrets out of each string first: once a URL is cut short, they cannot be found."""

    def repr_str(self, x: str, level: int) -> str:
        return super().repr_str(without_secrets(x), level)


def is_same_pipe(saved: str, current: str) -> bool:
    """Whether a state's description of its pipe fits the current one, which has no secrets.

    A state of release 0.2.0 has them, and they counted towards the 400 characters at which a list
    was cut short. So such a list may now go on further.
    """
    parts = re.split(r"(?<=Wrapper\(.{400})(?=\))", saved) if "://" in saved else [saved]
    pattern = ".*".join(re.escape(without_secrets(part)) for part in parts)
    return saved == current or re.fullmatch(pattern, current) is not None
