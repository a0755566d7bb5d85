"""Writing to what cannot be replaced: an open descriptor, a pipe or a device."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

_DESCRIPTOR = re.compile(r"(?:/dev|(?P<process>/proc/\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
# Linux follows no more symbolic links than this in one path.
_MAX_LINKS = 40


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
