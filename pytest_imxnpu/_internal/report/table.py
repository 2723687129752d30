"""The closing table: one row for each model on each board."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..findings import printable
from .record import Result

SIMULATED_NOTE = "SIMULATED rows ran on no NPU: they say nothing about a real board, and ~times are estimates."


class Line(NamedTuple):
    text: str
    ok: bool = True
    simulated: bool = False


def closing_table(results: Sequence[Result]) -> list[Line]:
    """The heading and the rows; nothing when no check ran."""
    groups: dict[tuple[str, str, bool, str], list[dict[str, Any]]] = {}
    for result in results:
        for check in result["checks"]:
            board = result["board"]
            model = check["model"] + ("" if check["delegate"] == "npu" else f" [{check['delegate']}]")
            groups.setdefault((model, board["name"], board["simulated"], check["model_sha256"]), []).append(check)
    if not groups:
        return []
    measured = {check["kind"] for checks in groups.values() for check in checks}
    kinds = ["parity", "latency", *sorted(measured - {"parity", "latency", "delegation"})]
    rows = [(["model", "board", "on NPU", *kinds], True, False)]
    for (model, name, simulated, _), checks in sorted(groups.items()):
        cells = [model, f"{name} SIMULATED" if simulated else name, _share(checks)]
        cells += [_cell([check for check in checks if check["kind"] == kind]) for kind in kinds]
        rows.append(([printable(cell) for cell in cells], all(check["ok"] for check in checks), simulated))
    widths = [max(len(cells[column]) for cells, _, _ in rows) for column in range(len(rows[0][0]))]
    return [Line("  ".join(map(str.ljust, cells, widths)).rstrip(), ok, simulated) for cells, ok, simulated in rows]


def failures_without_a_cell(results: Sequence[Result]) -> list[str]:
    """A line for the tests that ended before their check was done, so that the table does not look clean."""
    failed = [r for r in results if r["outcome"] in ("failed", "error") and all(check["ok"] for check in r["checks"])]
    codes = dict.fromkeys(f["code"] for result in failed for f in result["findings"] if f["severity"] == "error")
    count = f"{len(failed)} failed {'test' if len(failed) == 1 else 'tests'}"
    return [f"Not in the table: {count}" + (f" ({', '.join(codes)})." if codes else ".")] if failed else []


def percent(fraction: float) -> str:
    """Never rounded up to all, nor down to nothing."""
    if fraction in (0, 1):
        return f"{fraction:.0%}"
    return f"{min(max(fraction, 0.001), 0.999):.1%}"


def _share(checks: list[dict[str, Any]]) -> str:
    shares = [check["metrics"]["npu_fraction"] for check in checks if "npu_fraction" in check["metrics"]]
    share = percent(min(shares)) if shares else ""
    codes = [check["summary"] for check in checks if check["kind"] == "delegation" and not check["ok"]]
    if codes and codes[0] not in ("cpu-fallback", "not-delegated"):
        return f"{share} FAIL {codes[0]}".strip()  # The share is not to blame.
    return f"{'FAIL' if codes else ''} {share}".strip() or "-"


def _cell(checks: list[dict[str, Any]]) -> str:
    """Of several checks of one kind, a failed one shows."""
    if not checks:
        return "-"
    check = min(checks, key=lambda check: bool(check["ok"]))
    return f"{'ok' if check['ok'] else 'FAIL'} {check['summary']}".strip()
