"""Writing a whole file or nothing.

An ordinary file is replaced atomically, with the same owner, group, mode and access control list (ACL).
An open descriptor, a pipe or a device cannot be replaced, so its bytes are spooled and then copied.
"""

import errno
import os
import re
import secrets
import shutil
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

# Linux keeps an ACL in this attribute: a version, then entries of tag, permissions and id. See acl(5).
_ACL, _VERSION_BYTES, _ENTRY = "system.posix_acl_access", 4, struct.Struct("<HHI")
_NO_ID = 0xFFFFFFFF
_USER, _GROUP = 0x02, 0x08
_OWNER, _OWNING_GROUP, _OTHERS = (0x01, _NO_ID), (0x04, _NO_ID), (0x20, _NO_ID)

_DESCRIPTOR = re.compile(r"(?:/dev|(?P<process>/proc/\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
# Linux follows no more symbolic links than this in one path.
_MAX_LINKS = 40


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
                    _copy_access(target, earlier, temporary)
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


def _copy_access(source: Path, earlier: os.stat_result, path: Path) -> None:
    """Let the same people use `path` as may use `source`, whose status is `earlier`; failing that, fewer."""
    # Only root may give a file away, and some file systems have neither owners nor modes.
    if hasattr(os, "chown"):
        for owner, group in (-1, earlier.st_gid), (earlier.st_uid, -1):
            with suppress(OSError):
                os.chown(path, owner, group)
    now, mode = path.stat(), stat.S_IMODE(earlier.st_mode)
    if acl := _read_acl(source):
        # This sets the mode too.
        os.setxattr(path, _ACL, _for_new_owners(acl, earlier, now))
        return
    if _read_acl(path):
        # It came from the folder's default ACL, and the mode would bring it into force.
        os.removexattr(path, _ACL)
    if now.st_gid != earlier.st_gid:
        # People have moved between the group and the others, so each gets only what both had.
        shared = mode >> 3 & mode & 0o7
        mode = mode & 0o700 | shared << 3 | shared
    with suppress(OSError):
        path.chmod(mode)


def _read_acl(path: Path) -> bytes | None:
    try:
        return os.getxattr(path, _ACL) if hasattr(os, "getxattr") else None
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return None
        raise


def _for_new_owners(acl: bytes, earlier: os.stat_result, now: os.stat_result) -> bytes:
    """Return the ACL with an entry of its own for an owner or a group that could not be kept."""
    allowed = {(tag, who): bits for tag, bits, who in _ENTRY.iter_unpack(acl[_VERSION_BYTES:])}
    if now.st_uid != earlier.st_uid:
        allowed[_USER, earlier.st_uid] = allowed[_OWNER]
    if now.st_gid != earlier.st_gid:
        allowed.setdefault((_GROUP, earlier.st_gid), allowed[_OWNING_GROUP])
        # A member of the new group may have been in any named group, or in none.
        for key in [_OTHERS, *(key for key in allowed if key[0] == _GROUP)]:
            allowed[_OWNING_GROUP] &= allowed[key]
    entries = (_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(allowed.items()))
    return acl[:_VERSION_BYTES] + b"".join(entries)


class Descriptor(NamedTuple):
    """A file descriptor, and whether it is this process's."""

    number: int
    is_own: bool


def named_descriptor(path: str | os.PathLike[str]) -> Descriptor | None:
    """Return the descriptor that a path such as /dev/stdout or /dev/fd/3 leads to, if it leads to one."""
    step = Path(path)
    # One link at a time, since the last would lead on to the file behind the descriptor.
    for _ in range(_MAX_LINKS):
        step = Path(os.path.realpath(step.parent), step.name)
        if found := _DESCRIPTOR.fullmatch(str(step)):
            # A closed one is refused here, before another file can take its number.
            Path(path).stat()
            is_own = found["process"] in (None, os.path.realpath("/proc/self"))
            return Descriptor(int(found["number"]), is_own)
        if not step.is_symlink():
            break
        step = step.parent / step.readlink()
    return None


@contextmanager
def in_place(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a path for writing. A descriptor carries on where it is, though `open` would empty its file."""
    descriptor = named_descriptor(path)
    with naming(path):
        if descriptor is None or not descriptor.is_own:
            with Path(path).open("wb") if descriptor is None else Path(path).open("ab") as file:
                yield file
            return
        # What has been printed comes first.
        if printed := {1: sys.stdout, 2: sys.stderr}.get(descriptor.number):
            printed.flush()
        with open(descriptor.number, "wb", closefd=False) as file:
            yield file


@contextmanager
def spooling(path: str | os.PathLike[str] | None) -> Iterator[BinaryIO]:
    """Yield a file whose bytes reach `path`, or standard output, only if the block succeeds."""
    # What has gone down a pipe cannot be taken back, so it waits on the disk.
    with TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        if path is None:
            shutil.copyfileobj(spool, sys.stdout.buffer)
        else:
            with in_place(path) as stream:
                shutil.copyfileobj(spool, stream)


@contextmanager
def naming(path: str | os.PathLike[str], *aliases: Path) -> Iterator[None]:
    """Put `path` in the system's errors that name no file, or one of `aliases`."""
    try:
        yield
    except OSError as error:
        if error.errno is None or str(error.filename) not in map(str, (None, *aliases)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
