"""Is it fast enough?"""

from typing import Any

from ..errors import ConfigError
from ..findings import Finding
from .check import checking, require_number
from .model import Model, deployment_of
from .parity import short_parity
from .timing import Timing, measure

# Runs that show at 99% confidence that a percentile's budget holds, when none is over it.
_RUNS = {"p90_ms": 44, "p95_ms": 90, "p99_ms": 459}


def assert_latency(
    model: Model,
    inputs: Any = None,
    *,
    median_ms: float | None = None,
    p90_ms: float | None = None,
    p95_ms: float | None = None,
    p99_ms: float | None = None,
    max_ms: float | None = None,
    first_ms: float | None = None,
) -> Timing:
    """Fail unless the model is right, and within each budget given."""
    deployment = deployment_of(model)
    given = {
        "median_ms": median_ms,
        "p90_ms": p90_ms,
        "p95_ms": p95_ms,
        "p99_ms": p99_ms,
        "max_ms": max_ms,
        "first_ms": first_ms,
    }
    budgets = {name: budget for name, budget in given.items() if budget is not None}
    if not budgets:
        raise ConfigError("assert_latency needs a budget, such as p95_ms=20.")
    for name, budget in budgets.items():
        require_number(name, budget, above=0)
    with checking(deployment, "latency") as check:
        check.findings += short_parity(deployment, inputs)
        runs = max(_RUNS.get(name, 50) for name in budgets)
        timing = measure(deployment, inputs, runs=runs, warmup=3, cold=first_ms is not None)
        points = {"median_ms": 50, "p90_ms": 90, "p95_ms": 95, "p99_ms": 99, "max_ms": 100}
        measured = {name: timing.percentile(p) for name, p in points.items()} | {"first_ms": timing.first_ms}
        check.metrics.update(measured, runs=runs, estimated=timing.estimated, budgets=budgets)
        about = "~" if timing.estimated else ""
        name = max(budgets, key=lambda name: measured[name] / budgets[name])
        check.summary = f"{name[:-3]} {about}{measured[name]:.3g} of {budgets[name]:g} ms"
        check.findings += [
            Finding(
                code="latency-budget",
                blame="model",
                message=f"{name[:-3]} is {about}{measured[name]:.3g} ms, over its budget of {budget:g} ms.",
            )
            for name, budget in budgets.items()
            if measured[name] > budget
        ]
    return timing
