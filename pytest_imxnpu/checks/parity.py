"""Is it right?"""

from dataclasses import dataclass
from typing import Any

from ..findings import Finding, errors_in
from ..inputs import load_samples
from ..judge.reference import reference_runs
from ..judge.verdict import judge
from .check import checking
from .deployment import Deployment
from .model import Model, deployment_of


@dataclass(frozen=True)
class Parity:
    findings: tuple[Finding, ...]
    metrics: dict[str, Any]

    @property
    def ok(self) -> bool:
        return not errors_in(self.findings)


def assert_parity(model: Model, inputs: Any = None) -> Parity:
    """Fail unless the board's outputs are as near the CPU's as rounding explains."""
    deployment = deployment_of(model)
    with checking(deployment, "parity") as check:
        parity = _measure(deployment, inputs)
        check.findings += parity.findings
        check.metrics.update(parity.metrics)
        check.summary = f"{parity.metrics['floor_ratio']:.1f}x floor"
    return parity


def short_parity(deployment: Deployment, inputs: Any) -> list[Finding]:
    """For the other assertions: what a few inputs show, unless the model has passed on this board."""
    return [] if deployment.memo.get("parity") else list(_measure(deployment, inputs).findings)


def _measure(deployment: Deployment, inputs: Any) -> Parity:
    source = deployment.source
    samples = [sample.arrays for sample in load_samples(inputs, source, deployment.context.resolve, at_least=6)]
    actual = list(deployment.run(samples))
    ratio, findings = judge([tensor.name for tensor in source.outputs], actual, *reference_runs(source, samples))
    deployment.memo["parity"] = not findings
    return Parity(tuple(findings), {"floor_ratio": ratio, "inputs": len(samples)})
