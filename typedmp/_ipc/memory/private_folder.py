"""Opening files that no other user can have written."""

import errno
import os
import stat
import sys
from pathlib import Path

from typedmp._ipc.memory.files import SharedFile


def open_private(folder: Path, name: str) -> SharedFile:
    """Open a file in `folder`, making either if it is missing.

    Raises PermissionError if another user could have written to the file or to the folder.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return SharedFile(_open(folder, name))


if sys.platform == "win32":

    def _open(folder: Path, name: str) -> int:
        # Python cannot read access lists. A profile's keeps out all but administrators.
        if not (folder / name).resolve().is_relative_to(Path.home().resolve()):
            raise PermissionError(f"{folder} is outside your profile, {Path.home()}")
        return os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_BINARY)

else:

    def _open(folder: Path, name: str) -> int:
        # What was opened is checked, and not its path, which someone could redirect in between.
        parent = _checked(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), folder)
        try:
            flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
            return _checked(os.open(name, flags, 0o600, dir_fd=parent), folder / name)
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise PermissionError(f"{folder / name} is a symbolic link") from None
            raise
        finally:
            os.close(parent)

    def _checked(descriptor: int, path: Path) -> int:
        found = os.fstat(descriptor)
        if found.st_uid != os.geteuid():
            problem = f"belongs to another user (uid {found.st_uid})"
        elif found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            problem = f"can be written by other users ({stat.filemode(found.st_mode)})"
        else:
            return descriptor
        os.close(descriptor)
        raise PermissionError(f"{path} {problem}")
