"""A CPU behind an agent: the host's own, so that no model can crash or hang pytest itself, or a board's."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata

from .client import AgentClient
from .inventory import BoardEntry
from .lease import Lease
from .loaded import Array, LoadedModel, LoadRequest

HOST_RUNTIME = "ai_edge_litert"


def connect_host() -> AgentClient:
    return AgentClient("this host", BoardEntry(local=True), private=True)


class Cpu:
    """The host's CPU, or with `lease` that board's. One worker starts on first use, and loads one model at a time."""

    def __init__(self, lease: Lease | None = None) -> None:
        self.on_host = lease is None
        self._client = lease.client if lease else None
        self._loaded: LoadedModel | None = None
        self._closed = False
        if lease is None:
            self.runtime = HOST_RUNTIME
            self.description = f"{HOST_RUNTIME} {metadata.version('ai-edge-litert')} on the host ({platform.machine()})"
        else:
            self.runtime = lease.identity.runtime or ""
            version = lease.stack.get("runtime_version", "of unknown version")
            simulated = "simulated " if lease.simulated else ""
            self.description = f"{self.runtime} {version} on the {simulated}board {lease.name} (BSP {lease.bsp})"

    def run(self, request: LoadRequest, sample: Sequence[Array]) -> list[Array]:
        request = replace(request, runtime=self.runtime)
        last = self._loaded if self._loaded and self._loaded.usable else None
        if last is None or last.request != request:
            if self._client is None or (self.on_host and not self._client.alive and not self._closed):
                self._client = connect_host()
            if last:
                last.unload()
            elif self._loaded:
                self._loaded.close()
            self._loaded = last = LoadedModel(self._client, request, beside=last)
        return next(last.run([sample]))

    def close(self) -> None:
        """Another thread's `run` on the host ends with an error."""
        self._closed = True
        if self.on_host and self._client:
            self._client.close(patience=1)
        elif self._loaded:
            self._loaded.close()
