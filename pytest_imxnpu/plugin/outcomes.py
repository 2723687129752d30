"""Shape each test's report: a finding in place of a traceback, and the record as plain data."""

import os
from types import TracebackType

import pytest

from ..errors import CannotJudge, CheckFailed, ImxNpuError
from . import state

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def before_report(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """Cut our frames from an expected failure. Any other exception is a bug, and keeps them."""
    if call.excinfo and _is_ours(call.excinfo.value) and not item.config.getoption("fulltrace", False):
        entry: TracebackType | None = call.excinfo.tb
        while entry and entry.tb_next:
            if entry.tb_next.tb_frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
                entry.tb_next = None
            entry = entry.tb_next


def complete_report(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    error = call.excinfo.value if call.excinfo else None
    if isinstance(error, CannotJudge):
        path, line, _ = item.location
        report.outcome, report.longrepr = "skipped", (path, (line or 0) + 1, f"Skipped: {error}")
    elif isinstance(error, ImxNpuError) and call.when == "setup" and report.failed:
        report.longrepr = str(error)
    elif error and _is_ours(error) and (crash := getattr(report.longrepr, "reprcrash", None)):
        crash.message = str(error)  # The short summary has room for the finding's code, or for our class's name.
    if state.DEMANDS in item.stash:
        _attach_record(item, error, report)


def _is_ours(error: BaseException) -> bool:
    return isinstance(error, CheckFailed | ImxNpuError)


def _attach_record(item: pytest.Item, error: BaseException | None, report: pytest.TestReport) -> None:
    from ..report import junit
    from ..report.record import TestRecord, plain

    record, target = TestRecord(), None
    if state.VARIANT in item.stash:
        from .session import record_of

        record, target = record_of(item), item.stash[state.VARIANT].target.id
    if isinstance(error, CheckFailed | ImxNpuError):
        record.add(error.findings)
    if report.when == "teardown":
        facts = plain(record)
        vars(report).update(imxnpu=facts, imxnpu_target=target)
        report.user_properties += junit.properties(facts)
