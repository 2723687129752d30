"""The one record that every report renders. It is plain data, so that it crosses xdist and JSON unchanged."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..findings import Finding

FORMAT = 1
Result = dict[str, Any]


@dataclass(kw_only=True)
class CheckRecord:
    """`summary` is the check's cell in the closing table. Metric names carry their unit."""

    kind: str
    ok: bool = False
    model: str
    model_sha256: str
    delegate: str
    summary: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True)
class TestRecord:
    """What one test has done so far. `attempts` are its earlier tries, which a lab fault ended."""

    board: dict[str, Any] | None = None
    checks: list[CheckRecord] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    attempts: list[Result] = field(default_factory=list)

    def add(self, findings: Sequence[Finding]) -> None:
        self.findings += [finding for finding in dict.fromkeys(findings) if finding not in self.findings]


def plain(value: Any) -> Any:
    """`value` in JSON's types. One numpy scalar or path in a report would abort an xdist run."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    return str(value).encode(errors="backslashreplace").decode()


def write_record(path: Path, results: Sequence[Result]) -> None:
    """Replace the file in one step, so that a reader never sees half a record."""
    text = json.dumps({"format": FORMAT, "results": results}, indent=2) + "\n"
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
