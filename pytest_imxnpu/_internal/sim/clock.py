"""Simulated time: it passes when told to, with the same jitter in every run."""

import random
import time

_JITTER = 0.01


class VirtualClock:
    """With `realtime`, the process also sleeps for as long, which keeps no core busy."""

    def __init__(self, *, realtime: bool = False) -> None:
        self.now_ns = 0
        self._realtime = realtime
        self._random = random.Random(0)

    def jittered(self, milliseconds: float) -> float:
        """Real timings have a floor and a tail."""
        return milliseconds * (1 + self._random.expovariate(1 / _JITTER))

    def spend(self, milliseconds: float, *, since: float | None = None) -> None:
        """What the host has computed `since` that moment of `time.monotonic` is part of the time."""
        self.now_ns += round(milliseconds * 1e6)
        if self._realtime:
            time.sleep(max(0, milliseconds / 1000 - (time.monotonic() - since if since else 0)))
