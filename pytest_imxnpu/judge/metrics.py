"""A comparison as a little plain data, for records and reports."""

from typing import Any

import numpy as np

from ..report.record import plain
from .aspects import aligned
from .comparison import Comparison
from .task import Scores

_WORST_INPUTS = 3
_VALUE_PAIRS_PER_INPUT = 5


def metrics_of(comparison: Comparison) -> dict[str, Any]:
    evidence, task, verdicts = comparison.evidence, comparison.task, comparison.verdicts
    readable = [run for run in comparison.kept if not evidence.observations[run].invalid]
    pairs = {run: comparison.answers(run) for run in sorted(readable)}
    scores = Scores(
        inputs=np.array([run.score for run in evidence.observations], float),
        twins=np.array([score for number in evidence.sample for score in evidence.noise[number].scores], float),
        sample=[(expected.reading, actual.reading) for expected, actual in pairs.values()],
    )
    ratios = np.max([verdict.ratios for verdict in verdicts], axis=0)
    worst = sorted(pairs, key=lambda run: -ratios[run])[:_WORST_INPUTS]
    metrics = {
        "task": task.name,
        "inputs": len(evidence.observations),
        "floor_inputs": len(evidence.sample),
        "floor_ratio": max(verdict.overall for verdict in verdicts),
        "worst_input_floor_ratio": ratios.max(),
        **task.summarize(scores),
        "outputs": [_output(comparison, position) for position in range(len(task.encodings))],
        "worst_inputs": [
            {
                "name": comparison.names[run],
                "floor_ratio": ratios[run],
                "cpu": task.picture(pairs[run][0].reading),
                "npu": task.picture(pairs[run][1].reading),
            }
            for run in worst
        ],
        "value_pairs": [pair for run in pairs for pair in _value_pairs(comparison, run)][:100],
    }
    rounded: dict[str, Any] = _rounded(plain(metrics))
    return rounded


def errors_of(comparison: Comparison, position: int) -> np.ndarray[Any, Any]:
    """For one output, a row for each run: the largest difference, the RMS difference and the cosine."""
    return np.array([run.errors[position] for run in comparison.evidence.observations])


def _output(comparison: Comparison, position: int) -> dict[str, Any]:
    encoding, errors = comparison.task.encodings[position], errors_of(comparison, position)
    largest, rms = errors[:, 0].max(), np.sqrt(np.square(errors[:, 1]).mean())
    ratios = [verdict.overall for verdict in comparison.verdicts if position in verdict.aspect.outputs]
    return {
        "name": encoding.tensor.alias or encoding.tensor.name,
        "floor_ratio": max(ratios, default=None),
        "max_error": largest,
        "rms_error": rms,
        "max_steps": round(largest / encoding.step) if encoding.step else None,
        "rms_steps": rms / encoding.step if encoding.step else None,
        "min_cosine": errors[:, 2].min(),
    }


def _value_pairs(comparison: Comparison, run: int) -> list[tuple[float, float]]:
    """The CPU's highest scores, or else values of the first output, each with the other side's."""
    expected, actual = comparison.answers(run)
    name = next((name for name in ("detected scores", "keypoint scores") if name in expected.reading), None)
    both = (expected.reading[name], actual.reading[name]) if name else (expected.reals[0], actual.reals[0])
    wanted, got = (values.ravel() for values in aligned(*both))
    highest = np.argsort(wanted, kind="stable")[::-1][:_VALUE_PAIRS_PER_INPUT]
    return list(zip(wanted[highest], got[highest], strict=True))


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
