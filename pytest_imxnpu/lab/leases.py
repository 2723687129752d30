"""Hands out boards to this process, one at a time, so that two jobs can never wait for each other."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from ..errors import BoardError, ImxNpuError
from ..findings import Finding
from ..platforms import paths
from .converter_settings import Converters
from .inventory import BoardEntry
from .lease import Lease

_POLL_SECONDS = 0.25
# A board that was lost may be rebooting, so it gets this many connect timeouts to come back.
_REBOOT_PATIENCE = 3


class Leases:
    def __init__(self, converters: Converters, progress: Callable[[str], None] = lambda _: None) -> None:
        self._converters = converters
        self._progress = progress
        self._held: Lease | None = None
        self._lost: set[str] = set()
        self._boot_ids: dict[str, str | None] = {}
        self._given_up: dict[str, tuple[Finding, ...]] = {}
        self._news: list[Finding] = []

    def acquire(self, boards: Mapping[str, BoardEntry]) -> Lease:
        """Any one of `boards`: the one already held, else the first that is free."""
        if self._held and self._held.name in boards and self._held.client.alive:
            return self._held
        self.release()
        waiting: list[Lease] = []
        try:
            self._held = self._first_free(boards, waiting)
        finally:
            for lease in waiting:
                if lease is not self._held:
                    lease.close()
        return self._held

    def release(self) -> None:
        lease, self._held = self._held, None
        if lease:
            if not lease.client.alive:
                self._lost.add(lease.name)
            lease.close()

    def take_news(self) -> list[Finding]:
        """What was noticed between tests, such as a reboot."""
        news, self._news = self._news, []
        return news

    def _first_free(self, boards: Mapping[str, BoardEntry], waiting: list[Lease]) -> Lease:
        failures = [
            replace(f, message=f"{f.message} It was not tried again.")
            for n in boards
            for f in self._given_up.get(n, ())
        ]
        candidates = sorted(
            boards.keys() - self._given_up.keys(), key=lambda n: (n in self._lost, list(boards).index(n))
        )
        connected: dict[str, Lease] = {}
        announced: set[str] = set()
        start = time.monotonic()
        while candidates:
            for name in list(candidates):
                try:
                    if name not in connected:
                        connected[name] = self._connect(name, boards[name])
                        waiting.append(connected[name])
                    holder = connected[name].try_lock()
                    if holder is None:
                        return self._identified(connected[name])
                    if time.monotonic() - start > boards[name].timeouts.queue:
                        raise BoardError(_busy(name, holder, boards[name].timeouts.queue))
                except ImxNpuError as error:
                    candidates.remove(name)
                    self._given_up[name] = error.findings
                    failures += error.findings
                    if name in connected:
                        connected[name].close()
                    continue
                if holder not in announced:
                    announced.add(holder)
                    self._progress(f"waiting for {name}, which is held by {holder}")
            time.sleep(_POLL_SECONDS if candidates else 0)
        raise BoardError(*failures)

    def _connect(self, name: str, entry: BoardEntry) -> Lease:
        patience = _REBOOT_PATIENCE * entry.timeouts.connect if name in self._lost else 0
        deadline = time.monotonic() + patience
        self._lost.discard(name)
        if patience:
            self._progress(f"reconnecting to {name}, for up to {patience:g} s")
        while True:
            try:
                return Lease(name, entry, self._converters)
            except BoardError as error:
                if error.findings[0].blame != "lab" or time.monotonic() + 1 > deadline:
                    raise
            time.sleep(1)

    def _identified(self, lease: Lease) -> Lease:
        boot_id = lease.identity.file(paths.BOOT_ID)
        if self._boot_ids.get(lease.name, boot_id) != boot_id:
            message = f"{lease.name} has rebooted since it was last used in this run."
            self._news.append(Finding(code="board-rebooted", severity="warning", blame="lab", message=message))
        self._boot_ids[lease.name] = boot_id
        return lease


def _busy(name: str, holder: str, seconds: float) -> Finding:
    return Finding(
        code="board-busy",
        blame="lab",
        message=f"{name} was still in use after {seconds:g} s. It is held by {holder}.",
        next_step="Wait for that job or end it, or raise timeouts.queue in the inventory.",
    )
