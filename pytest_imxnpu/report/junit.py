"""A result as JUnit properties, which pytest's own `--junitxml` writes."""

from ..findings import printable
from .record import Result


def properties(result: Result) -> list[tuple[str, str]]:
    board = result["board"] or {}
    facts = [
        ("board", board.get("name")),
        *((key, board.get(key)) for key in ("platform", "bsp", "simulated")),
    ]
    for check in result["checks"]:
        values = {"model": check["model"], "ok": check["ok"], **check["metrics"]}
        facts += [(f"{check['kind']}.{name}", value) for name, value in values.items()]
    errors = [finding for finding in result["findings"] if finding["severity"] == "error"]
    for name, key in (("findings", "code"), ("blame", "blame")):
        facts.append((name, ",".join(dict.fromkeys(finding[key] for finding in errors)) or None))
    return [
        (f"imxnpu.{name}", str(value).lower() if isinstance(value, bool) else printable(str(value)))
        for name, value in facts
        if isinstance(value, str | int | float)
    ]
