"""The outputs of runs that were made for another purpose than parity, and must be right all the same."""

from typing import Any

from ..findings import Finding
from .deployment import Deployment
from .judging import judge_runs, short_samples
from .timing import Sample, Witnesses


def few_samples(deployment: Deployment, inputs: Any) -> list[Sample]:
    return [sample.arrays for sample in short_samples(deployment, inputs)[:4]]


def judge_witnesses(deployment: Deployment, inputs: Any, witnesses: Witnesses, when: str) -> list[Finding]:
    return judge_runs(deployment, short_samples(deployment, inputs), witnesses, when)
