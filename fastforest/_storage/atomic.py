"""Replacing a file in one step."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fastforest._storage.access import copy_access
from fastforest._storage.streams import named_descriptor, naming, spooling


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once it is whole and on the disk.

    As with `open`, a symbolic link is followed, an earlier file's permissions are kept and obeyed, and a
    new file's come from the umask. An open descriptor, such as /dev/stdout, is written to and not replaced.
    """
    if named_descriptor(path):
        with spooling(path) as spool:
            yield spool
        return
    target = Path(os.path.realpath(path))
    earlier = _earlier_status(target)
    temporary = target.with_name(f".fastforest-{secrets.token_hex(8)}.tmp")
    # A private model must not be readable by others even while it is written.
    mode = 0o666 if earlier is None else 0o600
    try:
        with naming(path, temporary):
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                if earlier is not None:
                    copy_access(target, earlier, temporary)
                os.fsync(file.fileno())
            temporary.replace(target)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    _sync_folder(target.parent)


def _earlier_status(target: Path) -> os.stat_result | None:
    try:
        status = target.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{str(target)!r} is a device, pipe or socket. Save the model to an ordinary file.")
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))
    return status


def _sync_folder(folder: Path) -> None:
    # This makes the new name survive a power cut. Windows and some file systems cannot do it.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
