"""The outputs of runs that were made for another purpose than parity, and must be right all the same."""

from dataclasses import replace
from typing import Any

from ..findings import Finding, errors_in
from ..inputs import load_samples
from ..judge.reference import reference_runs
from ..judge.verdict import judge
from .deployment import Deployment
from .timing import Sample, Witnesses


def few_samples(deployment: Deployment, inputs: Any) -> list[Sample]:
    samples = load_samples(inputs, deployment.source, deployment.context.resolve, at_least=4)
    return [samples[number].arrays for number in range(4)]


def judge_witnesses(deployment: Deployment, inputs: Any, witnesses: Witnesses, when: str) -> list[Finding]:
    samples = few_samples(deployment, inputs)
    runs = reference_runs(deployment.source, [samples[number] for number, _ in witnesses])
    _, findings = judge([t.name for t in deployment.source.outputs], [outputs for _, outputs in witnesses], *runs)
    return [replace(f, evidence=(*f.evidence, when)) for f in errors_in(findings) if f.code != "inconclusive"]
