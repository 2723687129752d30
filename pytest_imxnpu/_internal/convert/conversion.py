"""Convert a model for a destination, through the cache, and check what comes out."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..errors import ConversionError, ModelError
from ..findings import Blame, Finding
from ..graph.concerns import concerns
from ..graph.model import Graph, parse_graph
from ..graph.placement import Placement, placement_of
from ..graph.prediction import expected_on_npu
from ..graph.provenance import Provenance, provenance_of
from ..graph.reasons import cpu_reasons
from ..platforms.socs import NEUTRON, VX
from ..progress import working
from .cache import Entry, Slot
from .choice import choose
from .converter import Converter, Job
from .destination import Destination
from .fitness import microcode_warnings, require_fit

_TAIL_LINES = 10
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\r?\n(?:  .*\n)*", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """The file for a destination. `converter` is None for the source itself, or for a file of the user's."""

    graph: Graph
    destination: Destination
    converter: str | None = None
    entry: Entry | None = None
    cached: bool = False

    @cached_property
    def reasons(self) -> dict[int, str]:
        """Why an operator of `graph` would stay on the CPU, by its index, where that is known."""
        return cpu_reasons(self.graph, self.destination.platform.npu, self.entry.log if self.entry else "")

    @cached_property
    def provenance(self) -> Provenance | None:
        return provenance_of(self.graph)

    @property
    def simulated(self) -> bool:
        return bool(self.provenance and self.provenance.simulated)

    @property
    def online(self) -> bool:
        """Whether it is left to the delegate to compile the model."""
        npu = self.destination.platform.npu
        plain = not (self.converter or self.provenance)
        return npu is VX or (npu is NEUTRON and self.destination.stack.online and plain)

    def placement(self, source: Graph) -> Placement | None:
        """What the file shows; None where the delegate decides."""
        if self.online:
            return None
        return placement_of(source, self.graph, *expected_on_npu(self.graph, self.destination.platform.npu))

    @property
    def findings(self) -> list[Finding]:
        """Warnings: what the file tells, and a run has yet to confirm."""
        empty = [] if self.online or self.provenance else [self._nothing_converted()]
        return [*microcode_warnings(self.graph, self.destination), *empty]

    def _nothing_converted(self) -> Finding:
        name, npu = self.graph.path.name, self.destination.platform.npu
        if not self.converter:
            return Finding(
                code="not-delegated",
                severity="warning",
                blame="config",
                message=f"{name} holds no code for the {npu.title} NPU.",
                cause="It was never converted, or its converter took no operator.",
                next_step=f"Run `imxnpu inspect` on the source model with --for {self.destination.platform.name}.",
            )
        counts = Counter((op.type, self.reasons.get(op.index, "no reason given")) for op in self.graph.operators)
        evidence = [f"{count} x {kind}: {reason}" for (kind, reason), count in counts.most_common(8)]
        log_file = self.entry and self.entry.log_file
        return Finding(
            code="not-delegated",
            severity="warning",
            blame="model",
            message=f"No operator of {name} was put on the NPU by {self.converter}.",
            evidence=(*evidence, *([f"its whole log: {log_file}"] if log_file else [])),
            cause="It supports none of these operators with these types and shapes, and ends without an error.",
            next_step="Export the model with full integer quantization, and with operators that the NPU has.",
        )


def convert(source: Graph, destination: Destination, *, again: bool = False) -> Conversion:
    """With `again`, a cached file is replaced."""
    converter = choose(destination)
    if converter is None:
        return Conversion(graph=source, destination=destination)
    settings, name = destination.settings, source.path.name
    slot = Slot(source.sha256, destination.platform.name, converter.identity or converter.title)
    reusable = converter.identity is not None and not again
    entry = slot.read() if reusable else None
    cached = entry is not None
    if entry is None:
        try:
            with working(f"converting {name} with {converter.title}"), slot.building(settings.timeout + 60) as folder:
                entry = slot.read() if reusable else None
                cached = entry is not None
                entry = entry or _Attempt(source, destination, converter, slot).run(folder)
        finally:
            slot.trim(settings.cache_mb * 1e6)
    graph = parse_graph(entry.content, source.path)
    return Conversion(graph=graph, destination=destination, converter=converter.title, entry=entry, cached=cached)


@dataclass(frozen=True)
class _Attempt:
    source: Graph
    destination: Destination
    converter: Converter
    slot: Slot

    def run(self, folder: Path) -> Entry:
        """Only a file that fits the source and the platform is kept."""
        job = Job(
            source=folder / "model.tflite",
            output=folder / "converted.tflite",
            timeout=self.destination.settings.timeout,
        )
        try:
            job.source.write_bytes(self.source.content)
        except OSError as error:
            raise self._failure(f"could not be given the model: {error.strerror}: {folder}", "", "lab") from None
        if self.destination.lease:
            self.destination.lease.warm_up()
        ending = self.converter.run(job)
        if ending.timed_out:
            raise self._failure(ending.problem, ending.log, "stack", "Raise converters.timeout in the inventory.")
        if ending.problem:
            blame: Blame = "stack" if ending.problem.startswith("crashed") else "model" if ending.log else "config"
            raise self._failure(ending.problem, ending.log, blame)
        if not job.output.is_file():
            raise self._failure("reported success, but wrote no file", ending.log, "stack")
        try:
            graph = parse_graph(job.output.read_bytes(), Path(f"the converted {self.source.path.name}"))
            require_fit(self.source, graph, self.destination)
        except ModelError as error:
            raise self._failure("wrote a damaged file", f"{ending.log}\n{error}", "stack") from None
        except ConversionError as error:
            made_by = (f"converter: {self.converter.title}", *self._kept(ending.log))
            raise ConversionError(*(replace(f, evidence=(*f.evidence, *made_by)) for f in error.findings)) from None
        return self.slot.write(Entry(graph.content, ending.log))

    def _kept(self, log: str) -> list[str]:
        file = self.slot.keep_failure(log) if log else None
        return [f"its whole log: {file}"] if file else []

    def _failure(self, problem: str | None, log: str, blame: Blame, next_step: str = "") -> ConversionError:
        lines = [line[:300] for line in _TRACEBACK.sub("", log).splitlines() if line.strip()]
        first_error = [line for line in lines[:-_TAIL_LINES] if line.lower().startswith("error")][:1]
        out_of_memory = problem == "crashed with SIGKILL"
        return ConversionError(
            Finding(
                code="conversion-failed",
                blame=blame,
                message=f"{self.source.path.name} could not be converted for {self.destination.name}: "
                f"{self.converter.title} {problem}.",
                evidence=(*(f"log: {line}" for line in (*first_error, *lines[-_TAIL_LINES:])), *self._kept(log)),
                cause="The system ran out of memory." if out_of_memory else "",
                next_step=next_step or self.converter.next_step,
            ),
            *(() if blame in ("config", "lab") else concerns(self.source, for_vx=False)),
        )
