"""What an unfinished search has measured. A finished one leaves nothing, so a repaired board is never misjudged."""

import contextlib
import json
import shutil
import time
from importlib.metadata import version
from typing import Any

from ...graph.model import Graph
from ...judge.store import digest
from ...lab.delegate import Delegate, option_texts
from ...lab.lease import Lease
from ...report.record import plain
from ...user_cache import cache_folder

_LIFETIME_SECONDS = 24 * 3600
_STACK = ("kernel", "runtime", "runtime_version", "delegate_sha256", "driver_sha256", "firmware_sha256")


class Journal:
    """A cache that is damaged or read-only costs time, and never a result."""

    def __init__(self, source: Graph, lease: Lease, delegate: Delegate) -> None:
        entry = lease.entry
        board = (lease.name, lease.bsp, [lease.stack.get(name) for name in _STACK], entry.simulation, entry.timeouts)
        settings = (delegate.library, option_texts(delegate.options), entry.env)
        root = cache_folder("searches")
        self._folder = root / digest([], version("pytest-imxnpu"), source.sha256, board, settings)[:32]
        with contextlib.suppress(OSError):
            for folder in root.iterdir():
                if time.time() - folder.stat().st_mtime > _LIFETIME_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)

    def get(self, key: str) -> dict[str, Any] | None:
        try:
            checksum, _, text = (self._folder / key).read_text().partition("\n")
        except (OSError, UnicodeError):
            return None
        return json.loads(text) if checksum == digest([], text) else None

    def put(self, key: str, value: object) -> None:
        text = json.dumps(plain(value))
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / key).write_text(f"{digest([], text)}\n{text}")

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
