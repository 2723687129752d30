"""Baselines: the few figures of each passed check that a later run is held to."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import filelock
import pydantic

from ..errors import ConfigError
from ..user_cache import cache_folder
from .files import read_json, replace_file, validated
from .record import Result

FORMAT = 1
# The board's state at the time, which is no part of its software.
_CONDITIONS = ("temperature_c", "cpu_mhz", "cma_free_kb", "memory_available_kb")
_FIGURES = ("npu_fraction", "median_ms", "median_noise_ms", "floor_ratio", "score")

_Figure = Annotated[float, pydantic.Field(allow_inf_nan=False)]


class Key(NamedTuple):
    """What makes two checks the same one, whichever board of a platform ran them. `number` counts repeats."""

    test: str
    model: str
    kind: str
    number: int
    delegate: str
    platform: str


class Entry(pydantic.BaseModel):
    """`target` is what `--board` called the board. `stack` names an entry of the file's `stacks`."""

    test: str
    model: str
    kind: str
    number: int = 0
    delegate: str = "npu"
    platform: str
    target: str
    stack: str = ""
    model_sha256: str = ""
    cpu_operators: dict[str, int] | None = None
    npu_fraction: _Figure | None = None
    median_ms: _Figure | None = None
    median_noise_ms: _Figure | None = None
    floor_ratio: _Figure | None = None
    score: _Figure | None = None

    @property
    def key(self) -> Key:
        return Key(self.test, self.model, self.kind, self.number, self.delegate, self.platform)


class _File(pydantic.BaseModel):
    simulated: bool
    stacks: dict[str, dict[str, Any]]
    entries: list[Entry]


@dataclass
class Baseline:
    simulated: bool
    stacks: dict[str, dict[str, Any]] = field(default_factory=dict)
    entries: dict[Key, dict[str, Entry]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Entry]:
        return (entry for _, by_target in sorted(self.entries.items()) for _, entry in sorted(by_target.items()))

    def add(self, entry: Entry) -> None:
        self.entries.setdefault(entry.key, {})[entry.target] = entry

    def add_results(self, results: Iterable[Result]) -> None:
        for result in results:
            for check, entry in zip(result["checks"], entries_of(result), strict=True):
                if check["ok"]:
                    self.stacks[entry.stack] = software_of(result["board"])
                    self.add(entry)

    def counterpart(self, entry: Entry) -> Entry | None:
        """The same check on the same target; failing that, on another of its platform."""
        by_target = self.entries.get(entry.key, {})
        return by_target.get(entry.target) or (by_target[min(by_target)] if by_target else None)


def software_of(board: dict[str, Any]) -> dict[str, Any]:
    return {"bsp": board["bsp"], **{name: value for name, value in board["stack"].items() if name not in _CONDITIONS}}


def entries_of(result: Result) -> list[Entry]:
    """One for each check of the result, in its order."""
    board, repeats, entries = result["board"], Counter[tuple[str, ...]](), []
    for check in result["checks"]:
        metrics, same = check["metrics"], (check["model"], check["kind"], check["delegate"])
        fingerprint = hashlib.sha256(json.dumps(software_of(board), sort_keys=True).encode()).hexdigest()
        operators = metrics.get("cpu_operators")
        entries.append(
            Entry(
                test=result["case"],
                model=check["model"],
                kind=check["kind"],
                number=repeats[same],
                delegate=check["delegate"],
                platform=board["platform"],
                target=result["target"] or board["name"],
                stack=f"{board['platform']}-{board['bsp'] or 'unknown'}-{fingerprint[:8]}",
                model_sha256=check["model_sha256"][:12],
                cpu_operators=None if operators is None else dict(sorted(Counter(operators).items())),
                **{name: float(f"{metrics[name]:.5g}") for name in _FIGURES if metrics.get(name) is not None},
            )
        )
        repeats[same] += 1
    return entries


def read_baseline(path: Path) -> Baseline:
    return parse_baseline(read_json(path, FORMAT), path)


def parse_baseline(data: dict[str, Any], path: Path) -> Baseline:
    if "results" in data:
        raise ConfigError(f"{path}: this is the record of a run, not a baseline. Write one with --npu-save-baseline.")
    file = validated(_File, data, path)
    baseline = Baseline(file.simulated, file.stacks)
    for entry in file.entries:
        baseline.add(entry)
    return baseline


def require_same_kind(path: Path, baseline: Baseline, *, simulated: bool) -> None:
    if baseline.simulated != simulated:
        kinds = ("simulated", "hardware") if baseline.simulated else ("hardware", "simulated")
        raise ConfigError(f"{path}: this is a {kinds[0]} baseline, and {kinds[1]} results never mix with it.")


def save_baseline(path: Path, results: Sequence[Result], *, simulated: bool) -> None:
    """Add the passed checks to the file. Its other entries stay, also when another job saves at the same time."""
    locks = cache_folder("locks")
    locks.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(locks / hashlib.sha256(bytes(path.resolve())).hexdigest(), timeout=60):
        baseline = read_baseline(path) if path.exists() else Baseline(simulated)
        require_same_kind(path, baseline, simulated=simulated)
        baseline.add_results(results)
        replace_file(path, _text(baseline))


def _text(baseline: Baseline) -> str:
    """One line for each entry, so that a change in git shows which checks moved."""
    entries = list(baseline)
    stacks = {entry.stack: baseline.stacks.get(entry.stack, {}) for entry in entries}
    head = json.dumps({"format": FORMAT, "simulated": baseline.simulated, "stacks": stacks}, indent=2, sort_keys=True)
    lines = ",\n".join(f"    {json.dumps(entry.model_dump(exclude_defaults=True))}" for entry in entries)
    return f'{head.removesuffix("}").rstrip()},\n  "entries": [\n{lines}\n  ]\n}}\n'
