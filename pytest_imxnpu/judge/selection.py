"""Of many made-up inputs, choose those that the model answers most differently."""

from collections.abc import Sequence

import numpy as np

from .comparison import Input
from .measuring import Answer, distances
from .reference import Reference
from .task import Task
from .twins import Twin

CANDIDATES = 192
_BATCH = 24
# In multiples of the least distance that the output's precision shows.
_CLEARLY_APART = 6


def most_telling(task: Task, reference: Reference, candidates: Sequence[Input], count: int) -> list[int]:
    """It looks at more candidates only while those chosen are too much alike."""
    chosen: dict[int, Answer] = {}
    for start in range(0, len(candidates), _BATCH):
        numbers = range(start, min(start + _BATCH, len(candidates)))
        started = [reference.start(candidates[number].arrays, Twin()) for number in numbers]
        pool = chosen | {number: Answer(task, outputs()) for number, outputs in zip(numbers, started, strict=True)}
        chosen, gaps = _farthest_first(task, pool, count)
        if np.median(gaps) > _CLEARLY_APART:
            break
    return list(chosen)


def _farthest_first(task: Task, pool: dict[int, Answer], count: int) -> tuple[dict[int, Answer], list[float]]:
    first = next(iter(pool.values()))
    least = np.array([distances[0] for distances in first.least()]) + 1e-30

    def gaps_to(answer: Answer) -> dict[int, float]:
        apart = {number: distances(task, answer.reading, other.reading) for number, other in pool.items()}
        return {number: float(np.mean([row[0] for row in rows] / least)) for number, rows in apart.items()}

    chosen: dict[int, Answer] = {}
    nearest, gaps = gaps_to(first), []
    while nearest and len(chosen) < count:
        number = max(nearest, key=nearest.__getitem__)
        gaps.append(nearest[number])
        chosen[number] = pool.pop(number)
        nearest = {
            other: min(gap, nearest[other]) if len(chosen) > 1 else gap
            for other, gap in gaps_to(chosen[number]).items()
        }
    return chosen, gaps
