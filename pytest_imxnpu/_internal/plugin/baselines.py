"""`--npu-baseline` and `--npu-save-baseline`."""

from collections.abc import Iterator, Sequence

import pytest

from ..errors import ConfigError
from ..findings import Finding
from ..lab.selection import Target
from ..report import regressions
from ..report.baseline import entries_of, read_baseline, require_same_kind, save_baseline
from ..report.record import Result, TestRecord
from .options import Options
from .outcomes import result_of


class Baselines:
    def __init__(self, options: Options, targets: Sequence[Target]) -> None:
        self._options = options
        self._max_slowdown = regressions.slowdown_limit(options.max_slowdown or str(regressions.DEFAULT_MAX_SLOWDOWN))
        self._simulated, *others = {target.simulated for target in targets}
        if others:
            raise ConfigError("A baseline is for hardware or for the simulator, and --board selects both.")
        self._baseline = read_baseline(options.baseline) if options.baseline else None
        if options.baseline and self._baseline:
            require_same_kind(options.baseline, self._baseline, simulated=self._simulated)
        if options.save_baseline and options.save_baseline.exists():  # Now, before any board's time is spent.
            require_same_kind(options.save_baseline, read_baseline(options.save_baseline), simulated=self._simulated)

    def review(self, item: pytest.Item, record: TestRecord) -> list[Finding]:
        return regressions.review(self._baseline, result_of(item, record), self._max_slowdown) if self._baseline else []

    def finish(self, results: Sequence[Result]) -> Iterator[str]:
        """Save the baseline, and say what makes the run fail."""
        entries = [entry for result in results for entry in entries_of(result)]
        if self._baseline and not any(map(self._baseline.counterpart, entries)):
            yield f"--npu-baseline: {self._options.baseline} has no check of this run, so nothing was compared."
        if path := self._options.save_baseline:
            try:
                if not any(check["ok"] for result in results for check in result["checks"]):
                    raise ConfigError("no check passed, so nothing was saved.")
                save_baseline(path, results, simulated=self._simulated)
            except (ConfigError, OSError) as error:
                yield f"--npu-save-baseline: {error}"
