"""What got worse between two runs, by cause."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import ConfigError
from ..findings import printable
from .baseline import Baseline, Entry, entries_of, parse_baseline, software_of
from .files import read_json
from .matrix import markdown_text, why
from .record import FORMAT, Result
from .record_format import parse_record
from .regressions import changes_for_the_worse, stack_changes

_GONE = "No longer checked"


@dataclass
class Side:
    """A record or a baseline: the checks that passed, and for a record the tests that failed."""

    passed: Baseline
    failed: list[Result] = field(default_factory=list)


@dataclass
class Difference:
    """`worse` maps a cause to its lines, and `stacks` a pair of boards to what differs between them."""

    worse: dict[str, list[str]] = field(default_factory=dict)
    stacks: dict[str, list[str]] = field(default_factory=dict)
    compared: int = 0
    simulated: bool = False

    def add(self, cause: str, line: str) -> None:
        if line not in self.worse.setdefault(cause, []):
            self.worse[cause].append(line)


def read_side(path: Path) -> dict[bool, Side]:
    """The file's hardware results under False, and its simulated ones under True."""
    data = read_json(path, FORMAT)
    if "entries" in data:
        baseline = parse_baseline(data, path)
        return {baseline.simulated: Side(baseline)}
    sides: dict[bool, Side] = {}
    for result in parse_record(data, path)["results"]:
        if result["board"] and result["outcome"] != "skipped":
            simulated = result["board"]["simulated"]
            side = sides.setdefault(simulated, Side(Baseline(simulated)))
            side.passed.add_results([result])
            side.failed += [result] if result["outcome"] in ("failed", "error", "xfailed") else []
    return sides


def compare_files(old_path: Path, new_path: Path, max_slowdown: float) -> Difference:
    old, new = read_side(old_path), read_side(new_path)
    if old and new and not old.keys() & new.keys():
        raise ConfigError("One file has simulated results and the other hardware results, which never mix.")
    difference = Difference(simulated=True in old)
    for simulated, side in old.items():
        _compare(side, new.get(simulated) or Side(Baseline(simulated)), difference, max_slowdown)
    if not difference.compared:
        raise ConfigError(f"{old_path} and {new_path} have no test in common on any platform.")
    return difference


def _compare(old: Side, new: Side, difference: Difference, max_slowdown: float) -> None:
    for entry in new.passed:
        if before := old.passed.counterpart(entry):
            difference.compared += 1
            for change in changes_for_the_worse(before, entry, max_slowdown):
                difference.add(change.cause, f"{entry.model} on {entry.target}: {change.text}")
            _note_stacks(difference, old, before, entry.target, new.passed.stacks.get(entry.stack, {}))
    failed_before = {(*_where(result), code) for result in old.failed for code in _codes(result)}
    difference.compared += len(set(map(_where, old.failed)) & {(entry.test, entry.platform) for entry in new.passed})
    first_entries = {(entry.test, entry.platform): entry for entry in old.passed}
    for result in new.failed:
        difference.compared += 1
        if before := first_entries.get(_where(result)):
            _note_stacks(difference, old, before, result["target"], software_of(result["board"]))
        # A check that missed its own limit may still tell by how much it moved.
        for entry in entries_of(result):
            before = old.passed.counterpart(entry)
            for change in changes_for_the_worse(before, entry, max_slowdown) if before else ():
                difference.add(change.cause, f"{entry.model} on {entry.target}: {change.text}")
        for code in [code for code in _codes(result) if (*_where(result), code) not in failed_before][:1]:
            difference.add(f"Newly failing: {code}", f"{result['test']}: {why(result)}")
    explained = {_where(result) for result in new.failed}
    for entry in old.passed:
        if not new.passed.counterpart(entry) and (entry.test, entry.platform) not in explained:
            difference.add(_GONE, f"{entry.model} on {entry.platform}: {entry.kind} in {entry.test}")


def _note_stacks(difference: Difference, old: Side, before: Entry, target: str, software: dict[str, Any]) -> None:
    if len(software) > 1 and (changes := stack_changes(old.passed.stacks.get(before.stack, {}), software)):
        difference.stacks[target if target == before.target else f"{before.target} -> {target}"] = changes


def _where(result: Result) -> tuple[str, str]:
    return result["case"], result["board"]["platform"]


def _codes(result: Result) -> list[str]:
    return [finding["code"] for finding in result["findings"] if finding["severity"] == "error"] or ["no finding"]


def _sections(difference: Difference) -> tuple[str, dict[str, list[str]]]:
    count = sum(map(len, difference.worse.values()))
    heading = f"{count} {'thing' if count == 1 else 'things'} got worse" if count else "Nothing got worse"
    stacks = {f"Stack changes on {boards}": lines for boards, lines in difference.stacks.items()}
    sections = {**dict(sorted(difference.worse.items())), **(stacks or {"The stack did not change": []})}
    return heading + " (SIMULATED results)" * difference.simulated, sections


def as_text(difference: Difference) -> str:
    heading, sections = _sections(difference)
    blocks = ["\n".join([title, *(f"  {line}" for line in lines)]) for title, lines in sections.items()]
    return printable("\n\n".join([heading, *blocks]))


def as_markdown(difference: Difference) -> str:
    heading, sections = _sections(difference)
    blocks = [
        "\n".join([f"### {markdown_text(title)}", "", *(f"- {markdown_text(line)}" for line in lines)]).rstrip()
        for title, lines in sections.items()
    ]
    return "\n\n".join([f"## {heading}", *blocks])
