"""What every assertion has in common: it cannot pass on a run that went wrong, and it is recorded."""

import math
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..errors import CheckFailed, ConfigError, RunError
from ..findings import Finding, errors_in
from ..report.record import CheckRecord
from .deployment import Deployment


@dataclass
class Check:
    """An assertion adds to this. `summary` is its cell in the closing table."""

    findings: list[Finding] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    summary: str = ""


@contextmanager
def checking(deployment: Deployment, kind: str) -> Iterator[Check]:
    """Load the model, let the body judge it, then record the check and fail on any error finding."""
    check = Check()
    try:
        check.metrics["npu_fraction"] = deployment.placement.fraction if deployment.delegate.kind == "npu" else 0.0
        check.findings += deployment.not_delegated()
    except RunError as error:
        check.findings += error.findings
    if errors_in(check.findings):
        _conclude(deployment, kind, check)
    try:
        yield check
    except RunError as error:
        check.findings += error.findings
    _conclude(deployment, kind, check)


def _conclude(deployment: Deployment, kind: str, check: Check) -> None:
    findings = check.findings = list(dict.fromkeys([*deployment.findings, *check.findings]))
    errors = errors_in(findings)
    record, lease = deployment.context.record, deployment.context.lease
    record.add(findings)
    record.checks.append(
        CheckRecord(
            kind=kind,
            ok=not errors,
            model=deployment.name,
            model_sha256=deployment.source.sha256,
            delegate=deployment.delegate.kind,
            summary=errors[0].code
            if errors and (not check.summary or errors[0].code != "latency-budget")
            else check.summary,
            metrics=check.metrics,
        )
    )
    if errors:
        board = f"{lease.name} (simulated)" if lease.simulated else lease.name
        codes = ", ".join(dict.fromkeys(error.code for error in errors))
        warnings = [finding for finding in findings if finding.severity == "warning"]
        raise CheckFailed(
            f"{codes}: {deployment.name} failed its {kind} check on {board}.", *errors, *warnings
        ) from None


def require_number(
    name: str, value: object, *, above: float = -math.inf, within: tuple[float, float] | None = None
) -> None:
    """Refuse a limit that no measurement could miss, such as NaN or a percentage given for a fraction."""
    if value is None:
        return
    low, high = within or (-math.inf, math.inf)
    number = float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and number > above and low <= number <= high):
        allowed = f"from {low:g} to {high:g}" if within else f"above {above:g}"
        raise ConfigError(f"{name} must be a number {allowed}, not {value!r}.")


def require_count(name: str, value: object, *, at_least: int) -> None:
    if value is not None and (
        not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < at_least
    ):
        raise ConfigError(f"{name} must be a whole number of at least {at_least}, not {value!r}.")
