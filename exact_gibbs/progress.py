"""One transient line on a terminal, which says what long work is being done and how far it is.

A `task` owns the line, and clears it when it ends. Inside a task, `budget.spend` announces each
piece of work, and loops report through `counted`. Outside of one, and when standard error is no
terminal, these do nothing. The clock decides what is shown here, and never a result.

A thread draws the line, so the work itself only leaves notes. But no thread runs during a call to
FLINT, so a piece that is estimated to be long is drawn before it starts.
"""

import os
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import TextIO, TypeVar

from exact_gibbs.errors import printable

T = TypeVar("T")

QUIET_SECONDS = 1.0
"""How long work goes on before it is shown."""

_WORK_A_SECOND = 1e9  # operations, as `budget` counts them
_REDRAW_SECONDS = 0.2  # often enough to look alive, and too seldom to slow the work
_DEFAULT_COLUMNS = 80  # of a terminal that does not tell its width
_BAR = "{desc}: {percentage:3.0f}%|{bar:10}| {n:,}/{total:,} [{elapsed}<{remaining}]"


@dataclass(eq=False)
class _Task:
    """Work that has begun. `total` is the number of its items, if that is known."""

    what: str
    total: int | None
    started: float
    done: int = 0
    piece: str = ""
    """What `spend` last announced."""


class Line:
    """The line of a terminal, and the tasks that it may show, from the outermost inwards."""

    def __init__(self, terminal: TextIO) -> None:
        from tqdm import tqdm

        self._terminal, self._tqdm = terminal, tqdm
        self._tasks: list[_Task] = []
        self._work = 0.0  # operations announced so far
        self._drawn = 0  # characters now on the screen
        self._has_news = False  # without news nothing is drawn, so a debugger's prompt stays
        self._quiet_since = monotonic()
        self._drawing = threading.Lock()

    @contextmanager
    def kept_up_to_date(self) -> Iterator[None]:
        """Redraw inside `with`, and leave the line empty."""
        finished = threading.Event()

        def redraw() -> None:
            while not finished.wait(_REDRAW_SECONDS):
                with self._drawing:
                    if self._has_news and monotonic() - self._quiet_since >= QUIET_SECONDS:
                        self._has_news = False
                        self._draw(self._describe())

        token = LINE.set(self)
        try:
            threading.Thread(target=redraw, name="progress", daemon=True).start()
            yield
        finally:
            finished.set()
            LINE.reset(token)
            self.clear()

    @contextmanager
    def showing(self, what: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """One more task, as `task` describes it."""
        begun = _Task(what, total, monotonic())

        def advance(count: int) -> None:
            begun.done += count
            self._has_news = True

        self._tasks.append(begun)
        self._has_news = True
        try:
            yield advance
        finally:
            self._tasks.remove(begun)

    def announce(self, work: float, what: str) -> None:
        """Note a piece of work that is about to be done."""
        self._tasks[-1].piece = what
        self._work += work
        self._has_news = work < _WORK_A_SECOND
        if not self._has_news:
            with self._drawing:
                self._draw(self._describe(f"{what}, about {work / _WORK_A_SECOND:,.0f} s"))

    def clear(self) -> None:
        """Empty the line. It stays so until there is news, and the quiet time has passed again."""
        with self._drawing:
            self._has_news, self._quiet_since = False, monotonic()
            self._draw("")

    def _describe(self, long_piece: str = "") -> str:
        """The bar of the innermost loop that has run for long; without one, the latest piece."""
        now, tasks = monotonic(), self._tasks.copy()
        lasting = [task for task in tasks if now - task.started >= QUIET_SECONDS] or tasks[:1]
        if not lasting:
            return ""
        if loops := [task for task in lasting if task.total]:
            loop = loops[-1]
            bar = self._tqdm.format_meter(
                loop.done, loop.total, now - loop.started, None, loop.what, True, bar_format=_BAR
            )
            return f"{bar} {long_piece or tasks[-1].piece}"
        shown, current = lasting[-1], tasks[-1]
        detail = long_piece or current.piece
        so_far = self._tqdm.format_interval(now - shown.started)
        if self._work and not long_piece:
            so_far += f", {self._tqdm.format_sizeof(self._work)} operations"
        return f"{shown.what} [{so_far}] {detail}"

    def _draw(self, text: str) -> None:
        """Replace the line. A terminal that has gone away is no reason to stop the work."""
        if not (text or self._drawn):
            return
        columns = 0
        with suppress(OSError, ValueError):
            columns = os.get_terminal_size(self._terminal.fileno()).columns
        # A line that wrapped could not be cleared. In ASCII, each character takes one column.
        text = printable(text).replace("\n", " ").encode("ascii", "replace").decode()
        text = text.rstrip()[: (columns or _DEFAULT_COLUMNS) - 1]
        with suppress(OSError, ValueError):
            self._terminal.write("\r" + text.ljust(self._drawn) + ("" if text else "\r"))
            self._terminal.flush()
        self._drawn = len(text)


LINE: ContextVar[Line | None] = ContextVar("line", default=None)
"""The line of the running task, if that is shown."""


def _may_draw() -> bool:
    """Whether standard error is a terminal. Threads and workers leave it to their program."""
    try:
        if not sys.stderr.isatty():
            return False
    except (AttributeError, ValueError):  # it is missing or closed
        return False
    from multiprocessing import current_process

    is_worker = current_process().name != "MainProcess"
    return threading.current_thread() is threading.main_thread() and not is_worker


@contextmanager
def task(what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show the work inside `with`, or of a decorated function, if it takes long.

    It gives a function that counts so many more of the `total` items as done.
    """
    with ExitStack() as stack:
        line = LINE.get()
        if line is None and _may_draw():
            with suppress(ImportError):  # `exact-gibbs check` also runs without tqdm
                line = Line(sys.stderr)
                stack.enter_context(line.kept_up_to_date())
        yield stack.enter_context(line.showing(what, total)) if line else lambda count: None


def counted(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    """The items of a loop that may be long, which the running task then shows as a bar.

    >>> list(counted(range(3), "trying each order"))
    [0, 1, 2]
    """
    if (line := LINE.get()) is None:
        return items
    return _counting(line, items, what, len(items) if isinstance(items, Collection) else total)


def _counting(line: Line, items: Iterable[T], what: str, total: int | None) -> Iterator[T]:
    with line.showing(what, total) as advance:
        for item in items:
            yield item
            advance(1)


def clear() -> None:
    """Make room for output in the middle of a task."""
    if line := LINE.get():
        line.clear()
