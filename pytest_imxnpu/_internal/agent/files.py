"""Files that arrive from the host, and the cache of models among them."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

_PARTIAL = ".imxnpu-partial-"


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


class Upload:
    """A file that appears under its name only once it is whole and its hash is right."""

    def __init__(self, path: Path) -> None:
        self._path = path
        descriptor, name = tempfile.mkstemp(prefix=_PARTIAL, dir=path.parent)
        os.close(descriptor)
        self._partial = Path(name)

    def add(self, chunk: bytes) -> None:
        with self._partial.open("ab") as file:
            file.write(chunk)

    def finish(self, sha256: str, mode: int) -> None:
        if sha256_of(self._partial) != sha256:
            raise OSError(errno.EIO, "the file arrived damaged", str(self._path))
        self._partial.chmod(mode)
        self._partial.replace(self._path)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._partial.unlink()


class ModelCache:
    """Models by hash, private to this user and bounded in size, since `/tmp` is RAM on a board."""

    def __init__(self, workdir: Path, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        user = os.getuid() if hasattr(os, "getuid") else None
        self._folder = workdir / f"imxnpu-{user}"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self._folder.lstat()
        if user is not None and (status.st_uid != user or not stat.S_ISDIR(status.st_mode)):
            raise OSError(errno.EPERM, "it is a link, or belongs to another user", str(self._folder))
        if status.st_mode & 0o077:
            self._folder.chmod(0o700)

    def path(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.tflite"

    def holds(self, sha256: str) -> bool:
        path = self.path(sha256)
        if not path.is_file() or sha256_of(path) != sha256:
            return False
        with contextlib.suppress(OSError):
            path.touch()
        return True

    def make_room(self, size: int, keep: list[str]) -> None:
        """Drop what a killed upload left, then the least recently used, until `size` more bytes fit."""
        for partial in self._folder.glob(f"{_PARTIAL}*"):
            partial.unlink()
        models = sorted(self._folder.glob("*.tflite"), key=lambda path: path.stat().st_mtime_ns)
        used = sum(path.stat().st_size for path in models)
        for path in models:
            if used + size <= self._limit_bytes and size < shutil.disk_usage(self._folder).free:
                break
            if path.stem not in keep:
                used -= path.stat().st_size
                path.unlink()
