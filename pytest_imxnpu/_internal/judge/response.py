"""How well a run follows the changes from one input's answer to another's: a correlation, with a vote for each value.

Rounding can add a steady offset that is as large as those changes, and hide a run that ignores its input behind a high
floor. An offset leaves this alone.
"""

from collections.abc import Sequence

import numpy as np

from ..lab.loaded import Array
from .aspects import Aspect, Reading, Values

# With fewer values that vary, a correlation is mostly chance. More than the most add nothing but time.
_FEWEST_VALUES, _MOST_VALUES = 200, 20_000


class Response:
    """`expected` holds the CPU's readings of some inputs."""

    def __init__(self, aspects: Sequence[Aspect], expected: Sequence[Reading]) -> None:
        self._aspects, self._expected = aspects, expected
        self._varying: dict[str, tuple[Array, Array]] = {}
        for aspect in aspects:
            arrays = [reading[aspect.name] for reading in expected]
            if isinstance(aspect, Values) and not aspect.jumpy and len({array.shape for array in arrays}) == 1:
                table = np.array([array.ravel() for array in arrays])
                deviations = table.std(0, dtype=float)
                places = np.flatnonzero(deviations > (aspect.step or np.abs(table).mean(0) / 64))
                if len(places) * (len(table) - 1) >= _FEWEST_VALUES:
                    places = places[:: 1 + len(places) // _MOST_VALUES]
                    self._varying[aspect.name] = places, deviations[places]

    def of(self, readings: Sequence[Reading]) -> Array:
        """For each aspect, from a run's readings of the same inputs; 1 where it cannot be told."""
        return np.array([self._correlation(aspect.name, readings) for aspect in self._aspects])

    def _correlation(self, name: str, readings: Sequence[Reading]) -> float:
        if name not in self._varying or any(other[name].shape != self._expected[0][name].shape for other in readings):
            return 1
        places, deviations = self._varying[name]
        tables = (
            np.array([reading[name].flat[places] for reading in side], float) for side in (self._expected, readings)
        )
        ours, theirs = ((table - table.mean(0)) / deviations for table in tables)
        return float((ours * theirs).sum() / max(np.sqrt(np.square(ours).sum() * np.square(theirs).sum()), 1e-30))


def noise_over_signal(correlation: Array | float) -> Array:
    clipped = np.clip(correlation, 0.01, 1)
    return np.asarray(np.sqrt(1 - clipped**2) / clipped)
