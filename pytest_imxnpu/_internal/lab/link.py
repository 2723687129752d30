"""A byte stream to a command, here or on a board."""

import contextlib
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO, Protocol, cast

from ..agent.capture import Capture
from ..errors import BoardError
from ..findings import Blame, Finding

STDERR_LIMIT = 4096


class Link(Protocol):
    def read(self, size: int) -> bytes: ...

    def write(self, data: memoryview) -> int: ...

    def last_words(self) -> tuple[int | None, str]:
        """The command's exit status, if it has ended, and what it wrote to stderr."""

    def close(self, patience: float) -> None:
        """Give the command `patience` seconds to end in good order."""


def unreachable(message: str, next_step: str, *evidence: str, blame: Blame = "lab") -> BoardError:
    return BoardError(
        Finding(code="board-unreachable", blame=blame, message=message, evidence=evidence, next_step=next_step)
    )


class ProcessLink:
    def __init__(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        # In a session of its own, so that Ctrl-C reaches pytest alone, which then closes the link.
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._stdin = cast(IO[bytes], self._process.stdin)
        self._stdout = cast(IO[bytes], self._process.stdout)
        self._stderr = Capture(cast(IO[bytes], self._process.stderr), STDERR_LIMIT)

    def read(self, size: int) -> bytes:
        return self._stdout.read(size)

    def write(self, data: memoryview) -> int:
        return self._stdin.write(data)

    def last_words(self) -> tuple[int | None, str]:
        self._wait(1)
        self._stderr.wait(0.5)
        return self._process.returncode, self._stderr.take()

    def close(self, patience: float) -> None:
        with contextlib.suppress(OSError):
            self._stdin.close()
        for insist in (self._process.terminate, self._process.kill):
            if self._wait(patience):
                break
            insist()
            patience = 2
        self._wait(1)
        self._stdout.close()

    def _wait(self, timeout: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self._process.returncode is not None
