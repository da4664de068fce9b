"""Writing a file whole or not at all."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from exact_gibbs.errors import FileError


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace a file with bytes, or text as UTF-8. An error or Ctrl-C leaves no part of one.

    >>> write_file("no/such/folder/report.html", "text")
    Traceback (most recent call last):
    exact_gibbs.errors.FileError: cannot write no/such/folder/report.html: No such file or directory
    """
    data = content.encode() if isinstance(content, str) else content
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device stays one
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)  # a link stays one too
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


@contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """If Ctrl-C would end the process at once, as in the command, it waits until after `with`."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.SIG_DFL:
        yield
        return
    received = []
    signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGINT)


@_interrupt_put_off()  # so that no draft is left behind
def _replace(path: Path, data: bytes) -> None:
    """Write a draft in the same folder and rename it, which the system does in one step."""
    draft = path.with_name(f".{token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
