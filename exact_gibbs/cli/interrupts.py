"""Ctrl-C ends the command and its workers at once.

Python acts on a signal only between two of its own instructions, and one call to FLINT can take
minutes. So the command leaves SIGINT to the operating system, which ends the process wherever it
is. A shell reports that as status 130. Only `write_file` has anything to undo, and it sees to that.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PR_SET_PDEATHSIG = 1  # from linux/prctl.h


@contextmanager
def ending_at_once(jobs: int) -> Iterator[None]:
    """Inside, SIGINT ends this process and its workers. A signal that is ignored stays ignored."""
    if (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        or threading.current_thread() is not threading.main_thread()
        or os.getpid() == 1  # the first process of a container gets only signals that it handles
    ):
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        if jobs == 1:  # spares the import of joblib
            yield
        else:
            with _workers_that_follow():
                yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _workers_that_follow() -> Iterator[None]:
    """Inside, joblib starts workers that end with this process."""
    from joblib import parallel_config

    # joblib's tracker removes the semaphores of a process that was ended, and would warn of that.
    filters = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = f"{filters or ''},ignore:resource_tracker".lstrip(",")
    try:
        with parallel_config("loky", initializer=_follow, initargs=(os.getpid(),)):
            yield
    finally:
        del os.environ["PYTHONWARNINGS"]
        if filters is not None:
            os.environ["PYTHONWARNINGS"] = filters


def _follow(command: int) -> None:
    """In a new worker: end on Ctrl-C, which a terminal sends to the workers too.

    Linux also ends the worker when the process `command` alone is signalled.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != command:  # it ended while this worker was starting
            os._exit(0)
