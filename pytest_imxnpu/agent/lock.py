"""One user per board: a lock that dies with the supervisor."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def take(folder: Path, holder: str) -> str | None:
    """Take the lock for the life of this process, or return who holds it."""
    import fcntl  # Absent on Windows, which runs only the simulator and takes no lock.

    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    # Locking the folder itself works for every user, and on a full or read-only file system.
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    note = folder / "holder"
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        with contextlib.suppress(OSError):
            return os.readlink(note)
        return "another job"
    # A link's text is written in one step, and no other user can redirect the write.
    with contextlib.suppress(OSError):
        note.unlink(missing_ok=True)
        note.symlink_to(holder)
    return None
