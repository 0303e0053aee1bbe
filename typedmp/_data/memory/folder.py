"""Opens a cache folder, and refuses one that holds other data. docs/formats.md has the format."""

import json
from pathlib import Path

from typedmp._ipc import SharedFile, open_private

FORMAT = 1
_NAMES = "typedmp-cache.json", "typedmp-cache.entries", "typedmp-cache.index"
_WAY_OUT = "Delete its typedmp-cache.* files, or use another folder."


def open_folder(folder: Path, key: str, length: int) -> tuple[SharedFile, SharedFile]:
    """Return the file of entries and its index, which are new if the folder has no cache yet."""
    try:
        description, entries, index = (open_private(folder, name) for name in _NAMES)
    except PermissionError as error:
        raise PermissionError(
            f"cannot use the cache in {folder}: {error}. Loading a cached sample can run code, so"
            " only you may be able to write there. Name a new folder, which cached() will make."
        ) from None
    wanted = {"format": FORMAT, "key": key, "length": length}
    try:
        with entries.locked():  # several ranks may get here at once
            if not description.size() and not entries.size():
                description.write(0, json.dumps(wanted).encode())
                description.sync()
            text = description.read(0, description.size())
    except OSError as error:
        raise OSError(
            error.errno,
            f"cannot lock and write the cache in {folder} ({error.strerror}). Use a local disk"
            " with free space: many network file systems have no locks.",
        ) from None
    try:
        found = json.loads(text)
        differing = next((name for name in wanted if found[name] != wanted[name]), None)
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"the cache in {folder} has a damaged {_NAMES[0]}. {_WAY_OUT}") from None
    if differing is not None:
        what = "a dataset of length" if differing == "length" else differing
        raise ValueError(
            f"the cache in {folder} was made with {what} {found[differing]!r},"
            f" not {wanted[differing]!r}. {_WAY_OUT}"
        )
    return entries, index
