"""Child processes for tests that could crash or hang, and the mishaps that those tests arrange."""

import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

resource = pytest.importorskip("resource", reason="these tests need fork, signals and resource limits")

# Only a hang should reach this, even on a busy machine under the sanitizers.
TIMEOUT_SECONDS = 120
# The most processor time from Ctrl-C to its exception. The steps that it must break into take ten times this.
PROMPT_SECONDS = 3

# Children are forked from a server that has paid for the imports, but has never fitted a model.
CONTEXT = multiprocessing.get_context("forkserver")

LIBC = ctypes.CDLL(None)
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8

if hasattr(LIBC, "__asan_init"):
    NO_MEMORY_LIMITS = "AddressSanitizer reserves its address space in advance, and replaces malloc"
elif platform.system() != "Linux" or not hasattr(LIBC, "mallinfo2"):
    NO_MEMORY_LIMITS = "limiting and counting memory needs Linux and glibc 2.33"
else:
    NO_MEMORY_LIMITS = ""
limits_memory = pytest.mark.skipif(bool(NO_MEMORY_LIMITS), reason=NO_MEMORY_LIMITS)


def start_fork_server():
    CONTEXT.set_forkserver_preload(["support.fork_server"])
    # Older Pythons give the server no sys.path, and it passes over an import that fails.
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        forkserver.ensure_running()


def in_child(function, *args):
    """Return `function(*args)`, run in a new process. An exception, a crash or a hang fails the test."""
    start_fork_server()
    receiver, sender = CONTEXT.Pipe(duplex=False)
    child = CONTEXT.Process(target=answer, args=(sender, function, args))
    child.start()
    sender.close()
    try:
        assert receiver.poll(TIMEOUT_SECONDS), "the child hung"
        result, error = receiver.recv()
    except EOFError:
        child.join()
        raise AssertionError(f"the child died with exit code {child.exitcode}") from None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()
        receiver.close()
    assert error is None, error
    return result


def answer(sender, function, args):
    os.setpgid(0, 0)  # so that a hung child of this child can be ended with it
    gc.freeze()  # so that collections pass over the imported modules
    try:
        sender.send((function(*args), None))
    except BaseException:
        sender.send((None, traceback.format_exc()))


def interrupt(work, stage, first=lambda: None):
    """Press Ctrl-C during `work`, later each time, until it is the compiled module `stage` that raises.

    Another thread calls `first` and then sends the signal. A stage that left the signal for Python to find
    would not be in the traceback. One that found it only after a long step would take too long.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.

    pressed_at = []

    def press():
        first()
        pressed_at.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    delay = 0.03
    while True:
        timer = threading.Timer(delay, press)
        try:
            timer.start()
            work()
        except KeyboardInterrupt as error:
            if any(Path(frame.filename).name == stage for frame in traceback.extract_tb(error.__traceback__)):
                assert time.process_time() - pressed_at[-1] < PROMPT_SECONDS, f"{stage} was slow to stop"
                return
        else:
            raise AssertionError(f"the work ended before Ctrl-C had stopped {stage}")
        finally:
            timer.cancel()
            timer.join()
        delay *= 2


def hold_no_spare_memory():
    """Have malloc ask the system for each sizeable block, so that a limit is felt at once by any thread."""
    for option, value in {M_ARENA_MAX: 1, M_MMAP_THRESHOLD: 4096, M_TOP_PAD: 0, M_TRIM_THRESHOLD: 0}.items():
        LIBC.mallopt(option, value)
    # NumPy crashes if it cannot allocate a ufunc's buffer. One this small fits in the scraps.
    np.setbufsize(16)


@contextmanager
def room_for(n_bytes):
    """Leave malloc this much memory to give out, apart from scraps."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    ballast = []
    LIBC.malloc.restype = ctypes.c_void_p
    try:
        # The limit is on address space, of which malloc has megabytes in hand. Use those up first.
        resource.setrlimit(resource.RLIMIT_AS, (size, before[1]))
        for bits in range(26, 12, -1):
            while block := LIBC.malloc(ctypes.c_size_t(1 << bits)):
                ballast.append(block)
        resource.setrlimit(resource.RLIMIT_AS, (size + n_bytes, before[1]))
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
        for block in ballast:
            LIBC.free(ctypes.c_void_p(block))


class MallocFigures(ctypes.Structure):
    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in NAMES.split())


def allocated_bytes():
    """What malloc has given out and not had back."""
    gc.collect()
    LIBC.mallinfo2.restype = MallocFigures
    figures = LIBC.mallinfo2()
    return figures.uordblks + figures.hblkhd
