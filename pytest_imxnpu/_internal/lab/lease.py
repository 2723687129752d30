"""A board that this process holds: connected, locked and identified."""

import contextlib
import getpass
import os
import socket
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

from ..errors import BoardError, CannotJudge, ConfigError, RunError, did_you_mean
from ..findings import Finding
from ..platforms.socs import VX, Platform
from . import graph_cache, health
from .client import AgentClient, Refused
from .converter_settings import Converters
from .delegate import KINDS, Delegate, option_texts
from .identity import RUNTIMES, Identity, identify, wanted_facts
from .inventory import BoardEntry
from .loaded import Kernels, LoadedModel, LoadRequest, ModelFile
from .stack import stack_of
from .worker import RemoteWorker

_PROBE_SECONDS = 120
# Left unset, VX may run on the GPU, and no log line tells the two apart.
_ON_THE_NPU: dict[str, str | None] = {"USE_GPU_INFERENCE": "0"}


class Lease:
    def __init__(self, name: str, entry: BoardEntry, converters: Converters) -> None:
        self.name = name
        self.entry = entry
        self.converters = converters
        self.simulated = entry.simulation is not None
        self.client = AgentClient(name, entry, private=entry.sim is not None)
        # Results that hold for as long as this board is held, such as a model's passed parity check.
        self.memo: dict[Any, Any] = {}
        self.waiting = 0
        # What a simulator is told of the governor and of background load, which it has no means to notice.
        self.simulated_surroundings: dict[str, Any] = {}
        self._loaded: dict[str, LoadedModel] = {}
        self._asked: dict[str, LoadRequest] = {}
        self._spare: RemoteWorker | None = None

    def try_lock(self) -> str | None:
        """Take the board's lock, or queue for it and return who holds it. Updates `waiting`, the others' count."""
        if self.entry.simulation and self.entry.simulation.has("board-busy"):
            return self._simulated_holder()
        if self.entry.sim:
            return None
        since = datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
        holder = f"{login_name()}@{socket.gethostname()}, process {os.getpid()}, since {since}"
        try:
            reply = self.client.call("lock", "taking its lock", holder=holder)
        except Refused as refusal:
            raise BoardError(
                Finding(
                    code="workdir-unusable",
                    blame="lab",
                    message=f"{self.name} could not use its lock folder, "
                    f"{self.entry.lock_dir or '/tmp/imxnpu-lock'}: {refusal}.",
                    next_step="Make that folder, or set lock_dir in the inventory to one that all its users share.",
                )
            ) from None
        self.waiting = reply.header["waiting"]
        held_by: str | None = reply.header["held_by"]
        return held_by

    @cached_property
    def identity(self) -> Identity:
        worker = RemoteWorker(self.client, "The probe", _ON_THE_NPU)
        try:
            facts = worker.ask("gather", "probe", _PROBE_SECONDS, wanted=wanted_facts(self.entry)).header["facts"]
            # Its process can serve the first model, unless it has imported a second runtime.
            if sum("version" in facts["modules"][runtime] for runtime in RUNTIMES) == 1:
                self._spare = worker
        finally:
            if self._spare is not worker:
                worker.stop()
        return identify(self.name, self.entry, facts)

    def read_files(self, patterns: list[str]) -> dict[str, str]:
        worker = RemoteWorker(self.client, "The probe")
        try:
            reply = worker.ask("read_files", "probe", _PROBE_SECONDS, patterns=patterns)
        finally:
            worker.stop()
        return dict(reply.header["facts"]["files"])

    @property
    def platform(self) -> Platform:
        if self.identity.platform is None:
            raise BoardError(health.unknown_platform(self.name, self.identity))
        return self.identity.platform

    @property
    def bsp(self) -> str | None:
        return self.identity.bsp

    @cached_property
    def stack(self) -> dict[str, Any]:
        return stack_of(self.identity)

    @property
    def suspicions(self) -> list[Finding]:
        return health.suspicions(self.name, self.identity)

    def delegate(self, kind: str = "npu", options: Mapping[str, object] | None = None) -> Delegate:
        if kind not in KINDS:
            raise ConfigError(f"Unknown delegate {kind!r}. {did_you_mean(str(kind), KINDS)}")
        if kind == "cpu":
            return Delegate(kind)
        if kind == "gpu" and self.platform.npu is not VX:
            raise CannotJudge(f"no delegate library reaches the GPU of the {self.platform.title}")
        if missing := health.missing_delegate(self.name, self.identity):
            raise BoardError(
                *filter(None, [health.missing_runtime(self.name, self.identity)]), missing, *self.suspicions
            )
        return Delegate(kind, self.identity.library, {**self.entry.delegate_options, **(options or {})})

    def load(
        self,
        file: ModelFile,
        delegate: Delegate,
        *,
        source: ModelFile | None = None,
        threads: int | None = None,
        kernels: Kernels = "default",
        stateful: tuple[int, ...] = (),
        cold: bool = False,
    ) -> LoadedModel:
        """The model in a worker; the same as last time, if nothing differs.

        One model stays loaded on the CPU and one on the accelerator. `cold` asks for a fresh worker
        with graph caches off.
        """
        if missing := health.missing_runtime(self.name, self.identity):
            raise BoardError(missing)
        warm = LoadRequest(
            file=file,
            source=source or file,
            runtime=self.identity.runtime or "",
            library=delegate.library,
            options=option_texts(delegate.options),
            env={"USE_GPU_INFERENCE": "1"} if delegate.kind == "gpu" else _ON_THE_NPU,
            threads=threads,
            kernels=kernels,
            stateful=stateful,
            **self.simulated_surroundings,
        )
        place = "accelerator" if delegate.library else "cpu"
        if (loaded := self._loaded.get(place)) and loaded.usable and not cold and self._asked[place] == warm:
            return loaded
        if loaded:
            self._end(place)
        request = graph_cache.switched_off(warm) if cold else graph_cache.with_own_file(self.client, warm, self.stack)
        # A cold worker serves later calls too, and spares VX a compilation, unless they ask for a cache.
        self._asked[place] = replace(warm, options=request.options) if cold else warm
        spare = None
        if request.env == _ON_THE_NPU:
            spare, self._spare = self._spare, None
        try:
            self._loaded[place] = LoadedModel(self.client, request, spare=spare)
        except RunError as error:
            raise RunError(*error.findings, *(self.suspicions if delegate.library else ())) from None
        return self._loaded[place]

    @property
    def unused(self) -> bool:
        """Whether no model has been loaded yet."""
        return not self._asked

    def warm_up(self) -> None:
        """Start the process for the next model now, while the board has nothing else to do."""
        if self.identity.runtime and not health.missing_runtime(self.name, self.identity):
            self._spare = self._spare or RemoteWorker(self.client, "A spare worker", _ON_THE_NPU)
            self._spare.import_runtime(self.identity.runtime)

    def unload(self) -> None:
        """End every model's worker, so that the next load starts a new process."""
        for place in list(self._loaded):
            self._end(place)

    def close(self) -> None:
        patience = 5 if self.client.alive else 0
        with contextlib.suppress(BoardError):
            self.unload()
            if patience and not self.client.at_work:
                self.client.call("stop", "ending its workers", worker=None)  # Waits for those before it.
        self.client.close(patience)

    def _end(self, place: str) -> None:
        loaded = self._loaded.pop(place)
        failed, path = loaded.worker.failed, loaded.request.options.get("cache_file_path")
        loaded.close()
        # A graph that we cached may be the cause, or be half written. It must not fail every later run too.
        if failed and path and path != self._asked[place].options.get("cache_file_path") and self.client.alive:
            graph_cache.forget(self.client, path)

    def _simulated_holder(self) -> str:
        """A rehearsal waits only as long as the inventory says, and not for the default half hour."""
        holder = "a simulated job that never ends"
        if "queue" in self.entry.timeouts.model_fields_set:
            return holder
        message = f"{self.name} is in use. It is held by {holder}."
        raise BoardError(
            Finding(code="board-busy", blame="lab", message=message, next_step="Wait for that job or end it.")
        )


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user without a name.
        return "someone"
