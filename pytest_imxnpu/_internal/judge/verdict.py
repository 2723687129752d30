"""From measured distances to a verdict on each aspect. Nothing here runs a model or holds a tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..lab.loaded import Array
from .aspects import Aspect, Labels
from .measuring import Noise, Observation
from .response import noise_over_signal
from .twins import TWINS

# In multiples of the noise floor. benchmarks/verdicts.py measures what they lead to.
OVERALL_LIMIT = 2.0
SINGLE_LIMIT = 3.5
# For a run whose values are flat, or repeat the run before it.
_SUSPECT_LIMIT = 1.25
# The CPU's answers must differ from each other by this much, overall or for one input.
_INFORMATIVE_OVERALL, _INFORMATIVE_SINGLE = 1.25, 2.0
# Or by this much more than they do for a copy of the input with one step of noise, where other rounding moves them far.
_INFORMATIVE_OVER_DITHER = 2.5
# The noise in a run's response may be this many times the worst twin's, and this large in any case.
_RESPONSE_LIMIT, _RESPONSE_NOISE = 2.25, 1.0
# A distance other than the first two is one of many, and one of many is often high by chance.
_ONE_OF_MANY = 1.5
# An answer that can jump does so now and then where no twin did.
_JUMPS_PER_RUN = 0.02
_TINY = 1e-30


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """`noise` has at least the inputs of `sample`, by number.

    For the inputs of the sample, and each aspect: `spread` is the distance to the CPU's answer to another input, and
    `behind` that of the run from the CPU's answer to the input before. `response` is explained in its module.
    `per_run` judges each run on its own.
    """

    aspects: Sequence[Aspect]
    observations: Sequence[Observation]
    sample: Sequence[int]
    noise: Mapping[int, Noise]
    spread: Sequence[Sequence[Array]]
    behind: Mapping[int, Sequence[Array]]
    response: Array
    twin_responses: Array
    per_run: bool = False


@dataclass(frozen=True)
class Verdict:
    """`overall` and `ratios`, one for each run, are distances over the floor. `outliers` and `dead` are runs.

    `death` is `constant`, `behind`, `zero`, `flat`, `repeat` or empty. `response` is given only if it is wrong.
    """

    aspect: Aspect
    overall: float
    ratios: Array
    outliers: list[int]
    dead: list[int]
    death: str
    informative: bool
    jumps_allowed: int
    response: float | None

    @property
    def drifts(self) -> bool:
        return self.overall > OVERALL_LIMIT or self.response is not None

    @property
    def wrong(self) -> bool:
        return self.drifts or bool(self.outliers or self.death)


class _Floor:
    def __init__(self, evidence: Evidence, index: int) -> None:
        self._noise, self._index = evidence.noise, index
        noises = [evidence.noise[number] for number in evidence.sample]
        twins = np.array([noise.twins[index][: len(TWINS)] for noise in noises], float)
        least = np.array([noise.least[index] for noise in noises], float) / 2
        self._allowance = np.where(np.arange(least.shape[1]) < 2, 1, _ONE_OF_MANY)
        # Each input is measured in its own noise, so that a few unsteady ones do not drown the rest.
        typical = twins.mean(1)
        self._units = typical + 0.1 * typical.mean(0) + 0.5 * least + _TINY
        scaled = twins / self._units[:, None]
        uncertainty = np.sqrt(scaled.var(1).sum(0)) / len(scaled)
        self._overall = np.hypot(_mean(scaled).max(0) + uncertainty, (least / self._units).mean(0)) + _TINY
        self._dither = np.hypot(_mean(scaled)[0], (least / self._units).mean(0)) + _TINY
        self._pooled = np.hypot(twins.mean(0).max(0), least.mean(0))

    def overall(self, distances: Sequence[Array]) -> float:
        """`distances` has a row for each input of the sample."""
        return float((_mean(np.array(distances) / self._units) / self._overall / self._allowance).max())

    def over_dither(self, distances: Sequence[Array]) -> float:
        return float((_mean(np.array(distances) / self._units) / self._dither)[0])

    def single(self, number: int, distances: Array, *, jumps: bool = True, first: int | None = None) -> float:
        """The largest multiple of the floor among the distances, or among the `first` few."""
        floor = self._pooled
        if noise := self._noise.get(number):
            own = np.hypot(noise.twins[self._index].max(0), noise.least[self._index] / 2)
            floor = np.maximum(np.maximum(own, floor), noise.jumps[self._index] / SINGLE_LIMIT if jumps else 0)
        return float((distances / (floor * self._allowance + _TINY))[:first].max())


def _mean(rows: Array) -> Array:
    """With the largest counted as the second largest: one input alone is judged apart."""
    ordered = np.sort(rows, axis=0)
    if len(ordered) > 1:
        ordered[-1] = ordered[-2]
    return np.asarray(ordered.mean(0))


def weigh(evidence: Evidence) -> list[Verdict]:
    return [_weigh(evidence, index) for index in range(len(evidence.aspects))]


def _weigh(evidence: Evidence, index: int) -> Verdict:
    aspect, runs, floor = evidence.aspects[index], evidence.observations, _Floor(evidence, index)
    ratios = np.array([floor.single(run.number, run.distances[index]) for run in runs])
    spread = [distances[index] for distances in evidence.spread]
    informative = (
        floor.overall(spread) > _INFORMATIVE_OVERALL
        or floor.over_dither(spread) > _INFORMATIVE_OVER_DITHER
        or any(
            floor.single(number, distances, jumps=False) > _INFORMATIVE_SINGLE
            for number, distances in zip(evidence.sample, spread, strict=True)
        )
    )
    outliers = [at for at, ratio in enumerate(ratios) if ratio > SINGLE_LIMIT * (1 + 1e-6)]
    jumps_allowed = int(_JUMPS_PER_RUN * len(runs)) if aspect.jumpy else 0
    if len(outliers) <= jumps_allowed:
        outliers = []

    def is_dead(at: int, run: Observation) -> bool:
        # A weak mask may vanish through rounding alone.
        telling = run.signs[index] == "repeat" or not isinstance(aspect, Labels)
        return at in outliers or (telling and floor.single(run.number, run.distances[index], first=2) > _SUSPECT_LIMIT)

    dead = [at for at, run in enumerate(runs) if run.signs[index] and is_dead(at, run)]
    death = runs[dead[0]].signs[index] if dead else ""
    overall, response = 0.0, None
    if not evidence.per_run:
        overall = floor.overall([runs[number].distances[index] for number in evidence.sample]) / aspect.slack
        allowed = max(_RESPONSE_NOISE, _RESPONSE_LIMIT * noise_over_signal(evidence.twin_responses[:, index]).max())
        if informative and noise_over_signal(evidence.response[index]) > allowed:
            response = float(evidence.response[index])
        if informative and len({run.checksums[index] for run in runs}) == 1:
            death, dead = "constant", list(range(len(runs)))
        elif informative and _lags(evidence, index):
            death, dead = "behind", list(range(1, len(runs)))
    return Verdict(aspect, overall, ratios, outliers, dead, death, informative, jumps_allowed, response)


def _lags(evidence: Evidence, index: int) -> bool:
    """Whether most runs are much nearer to the answer for the input before."""
    nearer = [
        behind[index][0] < 0.6 * evidence.observations[number].distances[index][0]
        for number, behind in evidence.behind.items()
    ]
    return len(nearer) >= 3 and sum(nearer) > 0.6 * len(nearer)
