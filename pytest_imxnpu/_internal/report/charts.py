"""The geometry of the page's charts, in percent of their width and height."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

_BINS = 150
_STEADY_BUDGETS = ("median_ms", "p90_ms", "p95_ms", "p99_ms", "max_ms")


class Mark(NamedTuple):
    x: float
    label: str


class LatencyChart(NamedTuple):
    """A histogram on an axis from 0 to `end_ms`. Each bar is its left edge and its height, below the labels."""

    end_ms: float
    bar_width: float
    bars: list[tuple[float, int]]
    budgets: list[Mark]


def latency(metrics: dict[str, Any]) -> LatencyChart | None:
    """A record from JUnit has no distribution, and shows its median alone."""
    times = metrics.get("distribution_ms") or ([metrics["median_ms"]] if metrics.get("median_ms") else [])
    if not times:
        return None
    given = metrics.get("budgets", {})
    limits = {f"{name[:-3]} {given[name]:g} ms": given[name] for name in _STEADY_BUDGETS if name in given}
    if "min_fps" in given:
        limits[f"{given['min_fps']:g} fps"] = 1000 / given["min_fps"]
    end = 1.1 * max([*times, *limits.values()]) or 1
    counts = Counter(int(time / end * _BINS) for time in times)
    tallest = max(counts.values())
    bars = [(round(100 * number / _BINS, 2), round(max(8, 65 * count / tallest))) for number, count in counts.items()]
    return LatencyChart(end, 100 / _BINS, bars, [Mark(round(100 * ms / end, 2), label) for label, ms in limits.items()])


def paired_bars(
    cpu: Sequence[Sequence[Any]], npu: Sequence[Sequence[Any]]
) -> list[tuple[Any, list[tuple[Any, float]]]]:
    """For each class: each side's score and its bar's length. Scores may be logits, so the scale is theirs."""
    sides = [{pair[0]: pair[1] for pair in side} for side in (cpu, npu)]
    scores = [score for side in sides for score in side.values() if score is not None]
    low, high = min([0, *scores]), max([1e-9, *scores])
    return [
        (label, [(side.get(label), round(100 * ((side.get(label) or low) - low) / (high - low), 1)) for side in sides])
        for label in {**sides[0], **sides[1]}
    ]


def paired_lines(cpu: Sequence[float | None], npu: Sequence[float | None]) -> list[str]:
    """Both sides' values as the points of two polylines on one scale."""
    values = [value for value in (*cpu, *npu) if value is not None]
    low, span = min(values, default=0), (max(values, default=0) - min(values, default=0)) or 1
    return [
        " ".join(
            f"{100 * position / max(1, len(side) - 1):.1f},{95 - 90 * (value - low) / span:.1f}"
            for position, value in enumerate(side)
            if value is not None
        )
        for side in (cpu, npu)
    ]
