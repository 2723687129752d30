"""The `board` fixture's value."""

import copy
import os
import stat
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import ConfigError, ImxNpuError
from ..files import replacing
from .client import Refused
from .lease import Lease

StrPath = str | os.PathLike[str]


class CommandFailed(subprocess.CalledProcessError, ImxNpuError):
    findings = ()

    def __str__(self) -> str:
        return f"Command {self.cmd!r} ended with exit status {self.returncode}.\n{self.stderr[-2000:]}".strip()


class CommandTimedOut(subprocess.TimeoutExpired, ImxNpuError):
    findings = ()


class Board:
    """A board that the test has to itself."""

    def __init__(self, lease: Lease, resolve: Callable[[StrPath], Path] = Path) -> None:
        self._lease = lease
        self._resolve = resolve

    def __repr__(self) -> str:
        simulated = ", simulated" if self.simulated else ""
        return f"<Board {self.name}: {self.platform}, BSP {self.bsp or 'unknown'}{simulated}>"

    @property
    def name(self) -> str:
        return self._lease.name

    @property
    def platform(self) -> str:
        """Such as `imx95`."""
        return self._lease.platform.name

    @property
    def bsp(self) -> str | None:
        """Such as `6.12.34`; None when it is unknown."""
        return self._lease.bsp

    @property
    def simulated(self) -> bool:
        return self._lease.simulated

    @property
    def stack(self) -> dict[str, Any]:
        """Versions, hashes and the board's state when it was taken."""
        return copy.deepcopy(self._lease.stack)

    def run(
        self, command: str | Sequence[StrPath], *, check: bool = True, timeout: float = 60
    ) -> subprocess.CompletedProcess[str]:
        """As `subprocess.run` with text. A string goes to the shell; a list is taken word for word."""
        if not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
            raise ConfigError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        words = command if isinstance(command, str) else [str(word) for word in command]
        try:
            result = self._lease.client.call("command", "running a command", command=words, timeout=timeout).header
        except Refused as refusal:
            result = {"returncode": 127, "stdout": "", "stderr": f"{refusal}\n"}
        returncode, stdout, stderr = result["returncode"], result["stdout"], result["stderr"]
        if returncode is None:
            raise CommandTimedOut(command, timeout, stdout, stderr)
        if check and returncode:
            raise CommandFailed(returncode, command, stdout, stderr)
        return subprocess.CompletedProcess(command, returncode, stdout, stderr)

    def put(self, local: StrPath, remote: StrPath) -> None:
        """Copy a file to a path or into a folder on the board, keeping its permissions."""
        source = self._resolve(local)
        try:
            with source.open("rb") as file:
                mode = stat.S_IMODE(source.stat().st_mode)
                self._lease.client.upload(file, _on_board(remote), name=source.name, mode=mode)
        except OSError as error:
            raise ImxNpuError(f"{source}: cannot read the file: {error.strerror}.") from None
        except Refused as refusal:
            raise ImxNpuError(f"{self.name} could not write {_on_board(remote)}: {refusal}.") from None

    def get(self, remote: StrPath, local: StrPath) -> Path:
        """Copy a file from the board to a path or into a folder, and return the copy's path."""
        target = self._resolve(local)
        if target.is_dir():
            target /= PurePosixPath(_on_board(remote)).name
        try:
            with replacing(target) as partial, partial.open("wb") as file:
                self._lease.client.download(_on_board(remote), file)
        except OSError as error:
            raise ImxNpuError(f"{target}: cannot write the file: {error.strerror}.") from None
        except Refused as refusal:
            raise ImxNpuError(f"{self.name} could not read {_on_board(remote)}: {refusal}.") from None
        return target


def lease_of(board: Board) -> Lease:
    """For the package's own hook implementations, which are handed a `Board`."""
    return board._lease


def _on_board(path: StrPath) -> str:
    return path.as_posix() if isinstance(path, Path) else os.fspath(path)
