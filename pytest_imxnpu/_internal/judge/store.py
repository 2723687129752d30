"""The cache of CPU outputs: one file for each input, so that parallel runs need no lock."""

import contextlib
import hashlib
import io
import os
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..lab.loaded import Array
from ..user_cache import cache_folder

MAX_BYTES = 4 << 30
_BLOCK_BYTES = 4096


def digest(arrays: Sequence[Array], *context: object) -> str:
    hashed = hashlib.sha256(repr((context, [(array.dtype.str, array.shape) for array in arrays])).encode())
    for array in arrays:
        hashed.update(array.tobytes())
    return hashed.hexdigest()


class Store:
    """A cache that is damaged, full or read-only costs time, and never a result."""

    def __init__(self) -> None:
        self._folder = cache_folder("references")
        self._untrimmed_bytes = 0

    def get(self, key: str) -> list[Array] | None:
        path = self._folder / key
        try:
            packed = zlib.decompress(path.read_bytes())  # Checks the checksum too.
            content, arrays = io.BytesIO(packed), []
            while content.tell() < len(packed):
                arrays.append(np.lib.format.read_array(content, allow_pickle=False))
        except (OSError, ValueError, zlib.error):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return arrays

    def put(self, key: str, arrays: Sequence[Array]) -> None:
        content = io.BytesIO()
        for array in arrays:
            np.lib.format.write_array(content, array)
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                self._untrimmed_bytes += file.write(zlib.compress(content.getvalue(), 1))
            os.replace(file.name, self._folder / key)
        if self._untrimmed_bytes > MAX_BYTES / 8:
            self.trim()

    def trim(self) -> None:
        """Drop what was used longest ago, until the rest fits."""
        if not self._untrimmed_bytes:
            return
        self._untrimmed_bytes, entries, total = 0, [], 0
        with contextlib.suppress(OSError), os.scandir(self._folder) as listing:
            for entry in listing:
                with contextlib.suppress(OSError):
                    entries.append((entry.stat().st_mtime_ns, max(entry.stat().st_size, _BLOCK_BYTES), entry.path))
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > MAX_BYTES:
                with contextlib.suppress(OSError):
                    Path(path).unlink()
