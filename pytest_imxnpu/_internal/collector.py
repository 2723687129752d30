"""Keep Python's garbage collector from looking through numpy, pydantic and Paramiko where it can find nothing."""

import atexit
import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For imports, and other work whose objects all stay."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def skip_at_exit() -> None:
    """pytest has made its own last collection by then, and reported what that found."""
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
