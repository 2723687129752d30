"""Is it right?"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import ConfigError, did_you_mean
from ..findings import Finding, errors_in
from ..graph.model import Graph, read_graph
from ..inputs import Samples, load_samples
from ..inputs.recorded import Recorded
from ..inputs.samples import seeded_samples
from ..judge.comparison import FLOOR_SAMPLE, Runner, compare_runs
from ..judge.decoder import Decoded, Decoder
from ..judge.explanation import Limits, doubts_about, faults_in
from ..judge.metrics import metrics_of
from ..judge.recognition import TASKS, task_of
from ..judge.reference import Reference
from ..judge.saving import save_failure
from ..judge.selection import CANDIDATES, most_telling
from ..judge.task import Task
from ..lab.board import StrPath
from ..lab.lease import Lease
from ..lab.loaded import Array
from .check import checking, require_count, require_number
from .deployment import Deployment
from .model import Model, deployment_of
from .references import can_vouch, open_reference, require_place

_SHORT_INPUTS, _SHORT_OWN_INPUTS = 8, 4


@dataclass(frozen=True)
class Parity:
    """How outputs compare with the CPU's. `metrics` is what the JSON record holds."""

    findings: tuple[Finding, ...]
    metrics: dict[str, Any] = field(repr=False)

    @property
    def ok(self) -> bool:
        return not errors_in(self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        head = f"parity {'ok' if self.ok else 'FAILED'}: {self.metrics['task']}, {_summary(self.metrics)}"
        return "\n".join([head, *map(str, self.findings)])


@dataclass(frozen=True, kw_only=True)
class Settings:
    task: str = "auto"
    decoder: Decoder | None = None
    top_k: int = 5
    score_threshold: float = 0.25
    limits: Limits = field(default_factory=Limits)
    save_to: Path | None = None

    def __post_init__(self) -> None:
        if callable(self.task):
            raise ConfigError("task takes a name. Pass a function as decoder=.")
        if self.task not in TASKS:
            raise ConfigError(f"Unknown task {self.task!r}. {did_you_mean(str(self.task), TASKS)}")
        if self.decoder is not None and not (callable(self.decoder) and self.task in ("auto", "detection")):
            raise ConfigError("decoder must be a function of one input's outputs, and takes the place of task.")
        require_count("top_k", 0 if self.top_k is None else self.top_k, at_least=1)
        require_number("score_threshold", self.score_threshold or 0, above=0, within=(0, 1))
        for name, limit in self.limits.given.items():
            require_number(name, limit, within=(0, 1 if name.startswith("min") else 1e30))


@dataclass(frozen=True)
class _Judge:
    reference: Reference
    task: Task
    settings: Settings
    notes: list[Finding]

    def seeded(self, count: int) -> Samples:
        candidates = seeded_samples(self.task.graph, CANDIDATES)
        return candidates.pick(most_telling(self.task, self.reference, candidates, count))

    def parity(
        self, samples: Samples, runner: Runner, *, numbers: Sequence[int] | None = None, save: bool = True
    ) -> Parity:
        limits = self.settings.limits
        comparison = compare_runs(self.task, self.reference, samples, runner, numbers=numbers)
        metrics = metrics_of(comparison)
        metrics.update(preprocessing=samples.preprocessing, reference=self.reference.runtime, limits=limits.given)
        faults = faults_in(comparison, limits, metrics)
        for position, output in enumerate(metrics["outputs"]):
            output["ok"] = not any(position in outputs for _, outputs in faults)
        findings = [finding for finding, _ in faults] or (doubts_about(comparison) if numbers is None else [])
        context = [f"inputs: {samples.preprocessing}", f"reference: {self.reference.runtime}"]
        if faults and save:
            try:
                metrics["saved"] = str(save_failure(comparison, samples, self.settings.save_to))
                context.append(f'saved: {metrics["saved"]} (compare reads its folders "inputs" and "outputs")')
            except OSError as error:
                context.append(f"the tensors could not be saved: {error}")
        if errors_in(findings):
            findings[-1] = replace(findings[-1], evidence=(*findings[-1].evidence, *context))
        return Parity((*findings, *self.notes), metrics)


@contextmanager
def _judging(
    graph: Graph, samples: Samples, settings: Settings, lease: Lease | None = None, place: str = "host"
) -> Iterator[_Judge]:
    first = samples[0].arrays
    with open_reference(graph, first, lease, place) as (reference, notes):
        if settings.decoder:
            task: Task = Decoded(graph, settings.decoder, reference.run(first), settings.score_threshold)
        else:
            task = task_of(graph, settings.task, top_k=settings.top_k, score_threshold=settings.score_threshold)
        settings.limits.require_fit(task)
        yield _Judge(reference, task, settings, notes)


def assert_parity(
    model: Model,
    inputs: Any = None,
    *,
    task: str = "auto",
    decoder: Decoder | None = None,
    top_k: int = 5,
    score_threshold: float = 0.25,
    max_steps: float | None = None,
    max_error: float | None = None,
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    reference: str = "host",
    save_to: StrPath | None = None,
) -> Parity:
    """Fail unless the board's outputs are as near the unconverted model's, on a CPU, as rounding explains.

    How near that is gets measured for this model and these inputs, unless you give limits. Dead output always fails,
    and so do inputs that could not show it. `decoder` takes one input's outputs, dequantized, and returns what is judged.
    """
    deployment = deployment_of(model)
    graph, context = deployment.source, deployment.context
    limits = Limits(max_steps=max_steps, max_error=max_error, min_cosine=min_cosine, min_agreement=min_agreement)
    folder = _path("save_to", save_to) and context.resolve(save_to or "")
    settings = Settings(
        task=task, decoder=decoder, top_k=top_k, score_threshold=score_threshold, limits=limits, save_to=folder
    )
    require_place(reference)
    samples = load_samples(inputs, graph, context.resolve)
    with checking(deployment, "parity") as check:
        if can_vouch(deployment, samples[0].arrays):
            with _judging(graph, samples, settings, context.lease, reference) as judge:
                if inputs is None:
                    samples = judge.seeded(FLOOR_SAMPLE)
                elif len(samples) == 1:
                    samples += judge.seeded(_SHORT_INPUTS - 1)
                parity = judge.parity(samples, deployment.run)
            check.findings += parity.findings
            check.metrics.update(parity.metrics)
            check.summary = f"{parity.metrics['floor_ratio']:.1f}x floor"
            _remember(deployment, parity, ("dead-output",) if limits.given else ("dead-output", "output-mismatch"))
    return Parity(tuple(check.findings), check.metrics)


def compare(
    source: StrPath,
    inputs: Any,
    outputs: Any,
    *,
    task: str = "auto",
    decoder: Decoder | None = None,
    top_k: int = 5,
    score_threshold: float = 0.25,
    max_steps: float | None = None,
    max_error: float | None = None,
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    signature: str | None = None,
    save_to: StrPath | None = None,
) -> Parity:
    """Judge outputs recorded anywhere, as `assert_parity` would. A wrong output raises nothing: look at `ok`.

    `outputs` holds, for each input, the raw arrays in the model's output order; or it names the files that do.
    """
    limits = Limits(max_steps=max_steps, max_error=max_error, min_cosine=min_cosine, min_agreement=min_agreement)
    folder = _path("save_to", save_to)
    settings = Settings(
        task=task, decoder=decoder, top_k=top_k, score_threshold=score_threshold, limits=limits, save_to=folder
    )
    if inputs is None:
        raise ConfigError("compare needs the inputs that the outputs were recorded for.")
    graph = read_graph(_path("source", source or "") or Path(), signature)
    samples = load_samples(inputs, graph, lambda path: Path(path).expanduser())
    with _judging(graph, samples, settings) as judge:
        recorded = Recorded(graph, samples.names, judge.reference.run(samples[0].arrays))
        return judge.parity(samples, _replay(recorded.read(outputs)))


def compare_tensors(graph: Graph, samples: Samples, runner: Runner) -> Parity:
    """Any graph's outputs as raw tensors, such as those of a model cut short. Nothing is saved."""
    with _judging(graph, samples, Settings(task="raw")) as judge:
        return judge.parity(samples, runner, save=False)


def short_samples(deployment: Deployment, inputs: Any) -> Samples:
    """A few of the user's inputs, then seeded ones: inputs meant for timing are often blank."""
    graph, context = deployment.source, deployment.context
    given = load_samples(inputs, graph, context.resolve)
    own = given[: 0 if inputs is None else None : -(-len(given) // _SHORT_OWN_INPUTS)]
    if "seeded" not in deployment.memo:
        with _judging(graph, given, Settings(), context.lease) as judge:
            deployment.memo["seeded"] = judge.seeded(_SHORT_INPUTS)
    seeded: Samples = deployment.memo["seeded"]
    return own + seeded[: _SHORT_INPUTS - len(own)]


def short_parity(deployment: Deployment, inputs: Any) -> list[Finding]:
    """For the other assertions: what a few inputs show, unless this board has already given its answer."""
    if (known := deployment.memo.get("parity")) is not None:
        return list(known)
    samples = short_samples(deployment, inputs)
    with _judging(deployment.source, samples, Settings(), deployment.context.lease) as judge:
        parity = judge.parity(samples, deployment.run)
    _remember(deployment, parity, ())
    return [finding for finding in parity.findings if finding.code != "weak-inputs"]


def judge_runs(
    deployment: Deployment, samples: Samples, runs: Iterable[tuple[int, Sequence[Array]]], what: str = "timed run"
) -> list[Finding]:
    """Judge each run, a sample's number and its outputs, on its own against the floor that `samples` give."""
    numbers, outputs = zip(*runs, strict=True)
    with _judging(deployment.source, samples, Settings(), deployment.context.lease) as judge:
        findings = errors_in(judge.parity(samples, _replay(outputs), numbers=numbers).findings)
    if deployment.memo.get("own limits"):
        findings = [finding for finding in findings if finding.code == "dead-output"]
    return [replace(finding, message=f"In a {what}: {finding.message}") for finding in findings]


def _remember(deployment: Deployment, parity: Parity, lasting: Sequence[str]) -> None:
    """A pass spares the short checks. A finding of one of the `lasting` codes fails them, whatever passes later."""
    if wrong := tuple(finding for finding in parity.findings if finding.code in lasting):
        deployment.memo["parity"] = wrong
    elif parity.ok and not errors_in(deployment.findings):
        deployment.memo.setdefault("parity", ())
        if parity.metrics["limits"] and parity.metrics["floor_ratio"] > 1:
            deployment.memo["own limits"] = True


def _replay(outputs: Iterable[Sequence[Array]]) -> Runner:
    return lambda inputs: (recorded for _, recorded in zip(inputs, outputs, strict=True))


def _path(name: str, path: object) -> Path | None:
    if path is not None and not (isinstance(path, str | os.PathLike) and os.fspath(path)):
        raise ConfigError(f"{name} must be a path, not {repr(path)[:60]}.")
    return None if path is None else Path(path).expanduser()


def _summary(metrics: dict[str, Any]) -> str:
    return f"{metrics['inputs']} inputs, {metrics['floor_ratio']:.1f} times the noise floor"
