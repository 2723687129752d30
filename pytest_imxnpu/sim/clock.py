"""Simulated time: it passes when told to, with the same jitter in every run."""

import random

_JITTER = 0.01


class VirtualClock:
    def __init__(self) -> None:
        self.now_ns = 0
        self._random = random.Random(0)

    def spend(self, milliseconds: float) -> None:
        self.now_ns += round(milliseconds * 1e6 * (1 + self._random.expovariate(1 / _JITTER)))
