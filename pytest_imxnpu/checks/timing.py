"""Measure how long inference takes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..inputs import load_samples
from .check import require_count
from .deployment import Deployment


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Times around `invoke()` alone, taken on the board. `estimated` marks a simulator's."""

    samples_ms: tuple[float, ...] = field(repr=False)
    init_ms: float
    first_ms: float
    estimated: bool

    @property
    def median_ms(self) -> float:
        return self.percentile(50)

    @property
    def mean_ms(self) -> float:
        return float(np.mean(self.samples_ms))

    def percentile(self, p: float) -> float:
        """The time that `p` percent of the runs stayed within."""
        return float(np.percentile(self.samples_ms, p, method="inverted_cdf"))


def measure(deployment: Deployment, inputs: Any, *, runs: int, warmup: int, cold: bool = False) -> Timing:
    require_count("runs", runs, at_least=1)
    require_count("warmup", warmup, at_least=0)
    sample = load_samples(inputs, deployment.source, deployment.context.resolve)[0].arrays
    loaded = deployment.load(cold=cold)
    deployment.time(loaded, sample, 1 + warmup)
    times, _ = deployment.time(loaded, sample, runs)
    return Timing(
        samples_ms=tuple(times),
        init_ms=loaded.init_ms,
        first_ms=loaded.first_ms or 0.0,
        estimated=deployment.context.lease.simulated,
    )
