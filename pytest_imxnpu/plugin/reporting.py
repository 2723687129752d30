"""Gather results where the reports arrive, which under xdist is the controller, and render them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from ..errors import ConfigError
from ..findings import printable
from .options import Options

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from .session import LabSession


class Reporter:
    def __init__(self, config: pytest.Config, options: Options, lab: LabSession | None) -> None:
        self._config = config
        self._options = options
        self._lab = lab
        self._runs_tests = not (config.getoption("collectonly") or config.getoption("setuponly", False))
        self._results: list[dict[str, Any]] = []
        self._outcomes: dict[str, str] = {}
        self._checked_targets: set[str] = set()
        self._problems: list[str] = []
        # Now, so that a bad path costs no board time, and a killed run leaves no old record behind.
        if problem := self._write_json():
            raise ConfigError(problem)

    def pytest_report_header(self) -> list[str]:
        if self._lab is None:
            return []
        from .header import header_lines

        return header_lines(self._lab)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcome = _outcome(report, self._outcomes.pop(report.nodeid, "passed"))
        if report.when != "teardown":
            self._outcomes[report.nodeid] = outcome
        elif hasattr(report, "imxnpu"):
            result = {"test": report.nodeid, "outcome": outcome, **report.imxnpu}
            self._results.append(result)
            if result["checks"]:
                self._checked_targets.add(report.imxnpu_target)
            self._config.hook.pytest_imxnpu_result(result=result)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._options.require_hardware and self._lab and self._runs_tests:
            self._problems += [
                f"--npu-require-hardware: {target.name} completed no check."
                for target in self._lab.targets
                if target.id not in self._checked_targets
            ]
        self._problems += filter(None, [self._write_json()])
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._lab is None and not self._problems:
            return
        from ..report.table import SIMULATED_NOTE, closing_table
        from .header import stand_in_lines

        table = closing_table(self._results)
        notes = [SIMULATED_NOTE] if any(line.simulated for line in table) else []
        notes += stand_in_lines(self._lab) if self._lab and self._results else []
        notes += dict.fromkeys(
            f"warning: [{finding['code']}] {finding['message']}"
            for result in self._results
            for finding in result["findings"]
            if finding["severity"] == "warning"
        )
        if table or notes or self._problems:
            terminalreporter.write_sep("=", "i.MX NPU")
        for number, line in enumerate(table):
            terminalreporter.write_line(line.text, bold=number == 0, red=not line.ok)
        for note in notes:
            terminalreporter.write_line(printable(note), yellow=True)
        for problem in self._problems:
            terminalreporter.write_line(f"FAILED {problem}", red=True, bold=True)

    def _write_json(self) -> str | None:
        if self._options.json and self._runs_tests:
            from ..report.record import write_record

            try:
                write_record(self._options.json, self._results)
            except OSError as error:
                return f"--npu-json: cannot write {self._options.json}: {error.strerror}."
        return None


def _outcome(report: pytest.TestReport, so_far: str) -> str:
    if so_far in ("failed", "error"):
        return so_far
    if report.failed:
        return "failed" if report.when == "call" else "error"
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    return "skipped" if report.skipped else so_far
