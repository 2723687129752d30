"""A model loaded in a worker of its own."""

import collections
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..agent import tensors
from ..errors import InputError
from ..findings import Finding
from .client import AgentClient, Ticket
from .worker import RemoteWorker

Array = np.ndarray[Any, Any]
Kernels = Literal["default", "optimized", "reference"]

# Inputs sent ahead of their answers, so that the board never waits for the link.
_IN_FLIGHT = 4
_MAX_SAMPLE_BYTES = 1 << 29
# A long benchmark reports back this often, so that one deadline serves a hang in any of its runs.
_BATCH_SECONDS = 1.0


@dataclass(frozen=True)
class ModelFile:
    name: str = field(compare=False)
    content: bytes = field(repr=False)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


@dataclass(frozen=True, kw_only=True)
class LoadRequest:
    """`source` is the model before conversion, which only a simulator reads. No `library` means the CPU."""

    file: ModelFile
    source: ModelFile
    runtime: str
    library: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    env: dict[str, str | None] = field(default_factory=dict)
    threads: int | None = None
    kernels: Kernels = "default"
    stateful: bool = False


class LoadedModel:
    """`partitions` are the delegate's, each as the indices of its input and output tensors."""

    def __init__(self, client: AgentClient, request: LoadRequest) -> None:
        self.request = request
        self.first_ms: float | None = None
        self._timeouts = client.entry.timeouts
        self._invoked = False
        files = [request.file, request.source] if client.entry.simulation else [request.file]
        keep = [file.sha256 for file in files]
        paths = [client.store_model(file.content, file.sha256, name=file.name, keep=keep) for file in files]
        self.worker = RemoteWorker(client, request.source.name, request.env)
        try:
            self.partitions, self.init_ms = self._load(paths[0], paths[-1])
        except Exception:
            self.close()
            raise

    @property
    def usable(self) -> bool:
        return not self.worker.failed and self.worker.client.alive

    @property
    def findings(self) -> list[Finding]:
        return self.worker.findings

    def run(self, samples: Iterable[Sequence[Array]]) -> Iterator[list[Array]]:
        """Each sample's outputs, in the loaded file's order. Samples are read only a few ahead."""
        on_their_way: collections.deque[tuple[Ticket, str]] = collections.deque()
        for sample in samples:
            on_their_way.append(self._submit(sample, runs=1))
            if len(on_their_way) >= _IN_FLIGHT:
                yield self._collect(*on_their_way.popleft())[1]
        while on_their_way:
            yield self._collect(*on_their_way.popleft())[1]

    def time(self, sample: Sequence[Array], runs: int) -> tuple[list[float], list[Array]]:
        """Milliseconds for each of `runs` invocations, timed on the board, and the last one's outputs."""
        times: list[float] = []
        while True:
            batch, outputs = self._collect(*self._submit(sample, runs - len(times)))
            times += batch
            if len(times) >= runs:
                return times, outputs

    def close(self) -> None:
        self.worker.failed = True
        self.worker.stop()

    def _load(self, path: str, source: str) -> tuple[list[tuple[list[int], list[int]]], float]:
        request, ask, timeout = self.request, self.worker.ask, self._timeouts.load
        ask("import", "start-up", max(60, timeout), runtime=request.runtime)
        steps = []
        if request.library:
            steps.append(ask("delegate", "load", timeout, library=request.library, options=request.options))
        loaded = ask(
            "load",
            "load",
            timeout,
            path=path,
            source=source,
            threads=request.threads,
            kernels=request.kernels,
        )
        steps += [loaded, ask("prepare", "prepare", timeout)]
        partitions = [(partition["inputs"], partition["outputs"]) for partition in loaded.header["partitions"]]
        return partitions, sum(step.header["ns"] for step in steps) / 1e6

    def _submit(self, sample: Sequence[Array], runs: int) -> tuple[Ticket, str]:
        if sum(array.nbytes for array in sample) > _MAX_SAMPLE_BYTES:
            raise InputError(f"One input is larger than the limit of {_MAX_SAMPLE_BYTES >> 20} MiB.")
        phase, self._invoked = "invoke" if self._invoked else "first invoke", True
        seconds = _BATCH_SECONDS if runs > 1 else 0
        header = {"do": "invoke", "runs": runs, "seconds": seconds, "stateful": self.request.stateful}
        return self.worker.submit(tensors.pack(header, sample), phase, self._timeouts.invoke + seconds), phase

    def _collect(self, ticket: Ticket, phase: str) -> tuple[list[float], list[Array]]:
        reply = self.worker.collect(ticket, phase)
        times = [nanoseconds / 1e6 for nanoseconds in reply.header["times_ns"]]
        if phase == "first invoke":
            self.first_ms = times[0]
        return times, tensors.unpack(reply)
