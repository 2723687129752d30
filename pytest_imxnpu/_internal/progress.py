"""Tell a person at a terminal what is taking long, in a note behind the cursor that leaves no trace.

Pipes and CI logs get nothing. Any layer may report its work, and the innermost shows.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from .findings import printable

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.25
# Save the cursor and stop wrapping; then erase the rest of the line, and undo both.
_BEFORE, _AFTER = "\x1b7\x1b[?7l", "\x1b[K\x1b[?7h\x1b8"


@dataclass(eq=False)
class _Work:
    title: str
    detail: str = ""
    began: float = field(default_factory=time.monotonic)


class _Terminal:
    def __init__(self) -> None:
        self.descriptor: int | None = None
        self.works: list[_Work] = []
        self.lock = threading.RLock()
        self._shown = ""

    def redraw(self) -> None:
        with self.lock:
            text, now = "", time.monotonic()
            if self.works and now - self.works[0].began >= _QUIET_SECONDS:
                work = self.works[-1]
                about = ": ".join(filter(None, (work.title, work.detail)))
                text = " ".join(printable(f"[{now - work.began:.0f} s, {about}]").split())
            if self.descriptor is not None and text != self._shown:
                self._shown = text
                with contextlib.suppress(OSError):
                    os.write(self.descriptor, f"{_BEFORE}{text and ' '}{text}{_AFTER}".encode(errors="replace"))


_TERMINAL = _Terminal()


@contextlib.contextmanager
def on_terminal() -> Iterator[None]:
    """Show work on standard error as it is now, even if it is captured later. Some CI services give jobs a terminal."""
    unwanted = os.environ.get("CI") or os.environ.get("TERM") == "dumb"
    if unwanted or _TERMINAL.descriptor is not None or not os.isatty(2):
        yield
        return
    done, descriptor = threading.Event(), os.dup(2)

    def keep_drawing() -> None:
        while not done.wait(_REDRAW_SECONDS):
            _TERMINAL.redraw()

    _TERMINAL.descriptor = descriptor
    threading.Thread(target=keep_drawing, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with _TERMINAL.lock:
            _TERMINAL.descriptor = None
        os.close(descriptor)


@contextlib.contextmanager
def working(title: str) -> Iterator[None]:
    """Nothing else should print until the block ends."""
    work = _Work(title)
    with _TERMINAL.lock:
        _TERMINAL.works.append(work)
    try:
        yield
    finally:
        with _TERMINAL.lock:
            _TERMINAL.works.remove(work)
            if not _TERMINAL.works:
                _TERMINAL.redraw()


def step(detail: str) -> None:
    """Say how far the innermost work has come."""
    for work in _TERMINAL.works[-1:]:
        work.detail = detail
