"""Pin the CPU's governor, in a way that no death of the host or of the supervisor can leave it pinned."""

from __future__ import annotations

import contextlib
import subprocess
from pathlib import Path

# It waits for the end of its input, which comes when the supervisor says so, or dies in any way.
_GUARD = 'trap "" HUP INT TERM; echo; read -r _; while [ $# -gt 0 ]; do echo "$2" > "$1"; shift 2; done'


class PinnedGovernor:
    def __init__(self, files: list[Path], governor: str) -> None:
        earlier = [word for file in files for word in (str(file), file.read_text().strip())]
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "imxnpu-governor", *earlier],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            if not (self._guard.stdout and self._guard.stdout.readline()):
                raise OSError("the shell that would restore it did not start")
            for file in files:
                file.write_text(f"{governor}\n")
        except OSError:
            self.restore()
            raise

    def restore(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
            self._guard.communicate(timeout=5)
