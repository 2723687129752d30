"""Ask the board again. Rounding is the same each time, so an answer that changes is wrong however near the CPU's."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .aspects import Aspect, gaps
from .comparison import FLOOR_SAMPLE, LONG_RUN, Comparison, Input, Runner
from .decoder import Undecodable
from .measuring import Answer

# A long run must not take noticeably longer.
_FEW_REPEATS = 3
# A board is steady if this many of so many answers to one input are the same. Its fault may strike there too.
_SAME, _IN_A_ROW = 7, 9


class Change(NamedTuple):
    """`gap` is the largest difference of a value, in real units."""

    aspect: Aspect
    gap: float


@dataclass(frozen=True)
class Repeats:
    """`changed` is by run, of `count` runs that were made again.

    A `steady` board has shown that it answers one input in one way, so that no change is its own noise.
    """

    count: int
    changed: dict[int, Change]
    steady: bool


def repeat_runs(comparison: Comparison, samples: Sequence[Input], runner: Runner) -> Repeats:
    """Those furthest from the CPU's, backwards: each then follows another input than before."""
    task, ratios = comparison.task, np.max([verdict.ratios for verdict in comparison.verdicts], axis=0)
    count = _FEW_REPEATS if len(samples) > LONG_RUN else FLOOR_SAMPLE
    runs = sorted(sorted(comparison.kept, key=lambda run: -ratios[run])[:count], reverse=True)
    changed = {
        run: change
        for run, outputs in zip(runs, runner(samples[run].arrays for run in runs), strict=True)
        if (change := _change(comparison.answers(run)[1], Answer(task, outputs)))
    }
    if not changed:
        return Repeats(len(runs), changed, steady=True)
    arrays = samples[max(changed, key=ratios.__getitem__)].arrays
    in_a_row = [b"".join(array.tobytes() for array in outputs) for outputs in runner([arrays] * _IN_A_ROW)]
    return Repeats(len(runs), changed, steady=max(map(in_a_row.count, in_a_row)) >= _SAME)


def _change(first: Answer, second: Answer) -> Change | None:
    """Not by the raw outputs: those of a detector may keep old rows beyond its count."""
    changed = first.task.aspects
    with contextlib.suppress(Undecodable):
        again = second.seen_from(first)
        changed = [aspect for aspect in changed if not np.array_equal(first.reading[aspect.name], again[aspect.name])]
    if not changed:
        return None
    return Change(changed[0], max(float(gaps(first.reals[at], second.reals[at]).max()) for at in changed[0].outputs))
