"""Converted files, kept on the host.

An entry is a folder, built under another name and renamed when whole. Readers take no lock: they trust
only the checksum. Writers hold a lock that the system frees when they die, one of 256 so that lock
files stay few.
"""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from ..progress import working
from ..user_cache import cache_folder

_MODEL, _LOG, _CHECKSUM = "model.tflite", "converter.log", "sha256"
_OURS = re.compile(r"[0-9a-f]{32}(\.failed|\.\w+\.work)?")


@dataclass(frozen=True)
class Entry:
    """`folder` is None for one that could not be kept."""

    content: bytes
    log: str
    folder: Path | None = None

    @property
    def file(self) -> Path | None:
        return self.folder and self.folder / _MODEL

    @property
    def log_file(self) -> Path | None:
        return self.folder and self.folder / _LOG

    @property
    def checksum(self) -> bytes:
        return hashlib.sha256(self.content + self.log.encode()).hexdigest().encode()


class Slot:
    """The place of one key's entry."""

    def __init__(self, *key: object) -> None:
        self._root = cache_folder("converted")
        self._name = hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
        self._scratch: Path | None = None

    def read(self) -> Entry | None:
        """None when there is no entry, or a damaged one."""
        folder = self._root / self._name
        try:
            entry = Entry((folder / _MODEL).read_bytes(), (folder / _LOG).read_bytes().decode(), folder)
            if entry.checksum != (folder / _CHECKSUM).read_bytes():
                return None
        except (OSError, UnicodeError):
            return None
        with contextlib.suppress(OSError):
            os.utime(folder)
        return entry

    @contextlib.contextmanager
    def building(self, timeout: float) -> Iterator[Path]:
        """A scratch folder, with the slot locked. Where the cache cannot be written, nothing will be kept."""
        with contextlib.ExitStack() as stack:
            try:
                lock = self._lock(self._name)
                try:
                    stack.enter_context(lock.acquire(timeout=0))
                except filelock.Timeout:
                    with working("waiting for another process's conversion"):
                        stack.enter_context(lock.acquire(timeout=timeout))
                scratch = self._scratch = Path(tempfile.mkdtemp(".work", f"{self._name}.", self._root))
            except OSError:  # filelock.Timeout is one too.
                scratch = Path(tempfile.mkdtemp(prefix="imxnpu-"))
            try:
                yield scratch
            finally:
                self._scratch = None
                _remove(scratch)

    def write(self, entry: Entry) -> Entry:
        files = {_MODEL: entry.content, _LOG: entry.log.encode(), _CHECKSUM: entry.checksum}
        return Entry(entry.content, entry.log, self._publish(self._name, files))

    def keep_failure(self, log: str) -> Path | None:
        folder = self._publish(f"{self._name}.failed", {_LOG: log.encode()})
        return folder and folder / _LOG

    def trim(self, limit_bytes: float) -> None:
        """Remove what killed writers left, then the least recently used entries, but never this slot's."""
        with contextlib.suppress(OSError):
            folders = [path for path in self._root.iterdir() if _OURS.fullmatch(path.name)]
            total = 0
            for _, size, folder in sorted(map(_usage, folders), reverse=True):
                abandoned = folder.suffix == ".work"
                total += 0 if abandoned else size
                if abandoned or (total > limit_bytes and not folder.name.startswith(self._name)):
                    with contextlib.suppress(filelock.Timeout), self._lock(folder.name).acquire(timeout=0):
                        _remove(folder)

    def _publish(self, name: str, files: dict[str, bytes]) -> Path | None:
        if self._scratch is None:
            return None
        try:
            new = self._scratch / "entry"
            new.mkdir()
            for file, content in files.items():
                (new / file).write_bytes(content)
            _remove(self._root / name)
            return new.rename(self._root / name)
        except OSError:
            return None

    def _lock(self, name: str) -> filelock.BaseFileLock:
        (self._root / "locks").mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self._root / "locks" / name[:2])


def _usage(folder: Path) -> tuple[int, int, Path]:
    """When it was last used, and its size."""
    try:
        return folder.stat().st_mtime_ns, sum(file.stat().st_size for file in folder.iterdir()), folder
    except OSError:
        return 0, 0, folder


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
