"""The cache of CPU outputs: one file for each input, so that parallel runs need no lock."""

import contextlib
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from ..agent import tensors
from ..agent.wire import Frame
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
            header, _, payload = zlib.decompress(path.read_bytes()).partition(b"\n")  # Checks the checksum too.
            arrays = tensors.unpack(Frame(json.loads(header), payload))
        except (OSError, ValueError, zlib.error):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return arrays

    def put(self, key: str, arrays: Sequence[Array]) -> None:
        # Not as .npy: numpy reads that header with `ast`, which can fail in threads on Python 3.11.
        header, payload = tensors.pack({}, arrays)
        content = b"\n".join((json.dumps(header).encode(), payload))
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                self._untrimmed_bytes += file.write(zlib.compress(content, 1))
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
