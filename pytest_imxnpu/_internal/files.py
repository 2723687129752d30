"""Write a file on the host so that a reader never sees half of it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """The file to write. It takes the place of `path` when the block ends, and a failure leaves that as it was."""
    target = path.resolve()
    partial = target.with_name(f".{target.name[:100]}.{os.getpid()}")
    try:
        yield partial
        partial.replace(target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
