"""What the worker sees of a simulated board: the methods of `agent.runtime.Runtime`."""

import fnmatch
from pathlib import Path
from typing import Any

from ..platforms.socs import PLATFORMS
from . import machine
from .clock import VirtualClock


class SimulatedRuntime:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._platform = PLATFORMS[settings["platform"]]
        self._bsp: str = settings["bsp"]
        self._faults: list[str] = settings["faults"]
        self._clock = VirtualClock()

    def clock_ns(self) -> int:
        return self._clock.now_ns

    def gather(self, wanted: dict[str, Any]) -> dict[str, Any]:
        return machine.facts(self._platform, self._bsp, wanted)

    def read_files(self, patterns: list[str]) -> dict[str, Any]:
        files = machine.files(self._platform, self._bsp)
        names = [name for pattern in patterns for name in fnmatch.filter(files, pattern)]
        return {"files": {name: files[name] for name in names}, "unreadable": {}}

    def import_api(self, name: str) -> None:
        """The host's LiteRT stands in for whichever runtime the board reports."""

    def load_delegate(self, library: str, options: dict[str, str]) -> str:
        return library

    def interpreter(self, request: dict[str, Any], delegate: str | None) -> Any:
        from .interpreter import SimulatedInterpreter  # Slow to import, and a probe does not need it.

        return SimulatedInterpreter(
            Path(request["path"]),
            Path(request["source"]),
            platform=self._platform,
            delegated=delegate is not None,
            threads=request["threads"],
            faults=self._faults,
            clock=self._clock,
        )
