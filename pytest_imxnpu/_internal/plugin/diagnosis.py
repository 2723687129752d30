"""After wrong output or a crash, run the known-good model once: is it the stack, or this model?"""

from dataclasses import replace

import pytest

from ..checks.context import Context
from ..checks.known_good import run_known_good
from ..findings import Finding, errors_in

_AMBIGUOUS = {"dead-output", "output-mismatch", "crash", "invoke-failed"}
_STACK_FAULTS = {*_AMBIGUOUS, "timeout", "not-delegated", "microcode-mismatch", "delegate-unavailable"}
_DIAGNOSES: pytest.StashKey[dict[str, Finding]] = pytest.StashKey()


def diagnose(config: pytest.Config, context: Context, report: pytest.TestReport) -> None:
    """Add the diagnosis to the failure's text and its record, and move the blame to where it points."""
    record, lease = context.record, context.lease
    unexplained = [finding for finding in errors_in(record.findings) if finding.code in _AMBIGUOUS]
    if not unexplained or not lease.client.alive:
        return
    diagnoses = config.stash.setdefault(_DIAGNOSES, {})
    if lease.name not in diagnoses:
        diagnoses[lease.name] = _conclusion(lease.name, errors_in(run_known_good(context)))
    diagnosis = diagnoses[lease.name]
    # Another error beside these, such as a microcode mismatch, already says who must act.
    if diagnosis.code != "stack-untested" and unexplained == errors_in(record.findings):
        record.findings[:] = [replace(f, blame=diagnosis.blame) if f in unexplained else f for f in record.findings]
    record.add([diagnosis])
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("known-good model", str(diagnosis))
    else:
        report.longrepr = f"{report.longrepr}\n{diagnosis}"


def _conclusion(board: str, errors: list[Finding]) -> Finding:
    evidence = tuple(f"[{error.code}] {error.message}" for error in errors)
    if not errors:
        return Finding(
            code="stack-works",
            severity="note",
            blame="model",
            message=f"The known-good model works on {board}, so the fault lies with this model or its conversion.",
        )
    if any(error.code in _STACK_FAULTS for error in errors):
        return Finding(
            code="stack-broken",
            severity="warning",
            blame="stack",
            message=f"The known-good model fails on {board} too, so its driver, firmware or converter is at fault.",
            evidence=evidence,
            next_step="Run `imxnpu doctor` on it. Do not change your model until that passes.",
        )
    message = f"The known-good model could not be tried on {board}."
    return Finding(code="stack-untested", severity="note", blame=errors[0].blame, message=message, evidence=evidence)
