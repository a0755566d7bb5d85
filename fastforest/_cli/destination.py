"""Where results go: whole or not at all, and never over an input."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from fastforest._storage.atomic import replacing


def check_output(output: str, *inputs: str) -> None:
    """Refuse, before any long work, a path that would lose an input or cannot be written."""
    path = Path(output)
    for name in inputs:
        if path.is_file() and Path(name).exists() and path.samefile(name):
            raise ValueError(f"--output {output!r} would replace the input {name!r}. Choose another path.")
    if path.is_dir() or output.endswith(("/", os.sep)):
        raise ValueError(f"--output {output!r} is a folder. Give the path of a file.")
    if not path.parent.is_dir():
        raise ValueError(f"--output {output!r} is in a folder that does not exist. Create it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), output)


@contextmanager
def whole_output(output: str | None) -> Iterator[BinaryIO]:
    """Yield a file whose bytes reach `output`, or standard output, only if the block succeeds."""
    if output is not None and (Path(output).is_file() or not Path(output).exists()):
        with replacing(output) as file:
            yield file
        return
    # What has gone down a pipe cannot be taken back, so it waits on the disk.
    with TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        if output is None:
            shutil.copyfileobj(spool, sys.stdout.buffer)
        else:
            with Path(output).open("wb") as device:
                shutil.copyfileobj(spool, device)
