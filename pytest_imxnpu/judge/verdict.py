"""Judge outputs against the reference and its noise floor."""

from collections.abc import Sequence

import numpy as np

from ..findings import Finding
from ..lab.loaded import Array
from .reference import Outputs


def judge(
    names: Sequence[str], actual: Outputs, reference: Outputs, noisy: list[Outputs]
) -> tuple[float, list[Finding]]:
    """The worst output's distance as a multiple of its floor, and what is wrong."""
    worst, findings, informative = 0.0, [], False
    for position, name in enumerate(names):
        got, expected = _rows(actual, position), _rows(reference, position)
        floor = max(float(np.mean([_rms(_rows(run, position) - expected) for run in noisy])), 1e-6)
        distances = _rms(got - expected)
        worst = max(worst, distances.mean() / floor)
        varies = _rms(expected - expected.mean(0)).mean() > floor
        informative |= bool(varies)
        if varies and (got == got[0]).all():
            message = f"Output {name!r} is the same for all {len(got)} inputs, while the CPU's varies."
            findings.append(Finding(code="dead-output", blame="stack", message=message))
        elif not distances.mean() <= 2 * floor:
            message = f"Output {name!r} is {distances.mean() / floor:.1f} times its noise floor from the CPU's."
            findings.append(Finding(code="output-mismatch", blame="stack", message=message))
    if not informative and not findings:
        message = "The CPU's output hardly varies over these inputs, so a dead NPU would look the same."
        findings.append(Finding(code="inconclusive", blame="config", message=message))
    return float(worst), findings


def _rows(outputs: Outputs, position: int) -> Array:
    return np.array([sample[position].ravel() for sample in outputs], np.float64)


def _rms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(rows**2, axis=1)))
