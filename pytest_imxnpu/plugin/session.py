"""The boards of one pytest process."""

from __future__ import annotations

import contextlib
import glob
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..errors import BoardError, CannotJudge, ConfigError
from ..findings import Finding, printable
from ..lab.converter_settings import Converters
from ..lab.inventory import BoardEntry, find_inventory, load_inventory
from ..lab.selection import Target, declared_bsp, select, with_faults
from ..report.record import TestRecord
from . import state
from .demands import Demands, read_demands
from .markers import Variant
from .options import Options

if TYPE_CHECKING:
    from ..checks.context import Context
    from ..lab.board import Board, StrPath
    from ..lab.lease import Lease
    from ..lab.leases import Leases


class LabSession:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config = config
        self._require_hardware = options.require_hardware
        self.inventory_path = find_inventory(options.inventory, config.invocation_params.dir, config.rootpath)
        inventory = load_inventory(self.inventory_path, config.hook.pytest_imxnpu_boards(config=config))
        self._converters = inventory.converters if inventory else Converters()
        # A CI job that has lost its inventory must not turn green on the simulator.
        may_stand_in = not os.environ.get("CI") and not options.require_hardware
        self.targets = with_faults(select(options.boards, inventory, may_stand_in=may_stand_in), options.faults)
        for target in self.targets:
            if target.simulated and options.require_hardware:
                raise ConfigError(f"--npu-require-hardware: {target.name} is simulated.")
        self._leases: Leases | None = None

    def refusal(self, target: Target, demands: Demands) -> str | None:
        """Why no board of `target` can run such a test, as far as the inventory tells."""
        refusals = [_declared_refusal(entry, demands) for entry in target.boards.values()]
        return refusals[0] if all(refusals) else None

    def context_for(self, item: pytest.Item) -> Context:
        from ..checks.context import Context

        if state.DEMANDS not in item.stash:
            item.stash[state.DEMANDS] = read_demands(item.iter_markers())
        demands = item.stash[state.DEMANDS]
        if state.VARIANT not in item.stash:
            item.stash[state.VARIANT] = self._only_variant(demands)
        record = record_of(item)
        lease = self._suitable_board(item.stash[state.VARIANT].target, demands, record)
        return Context(
            lease=lease,
            resolve=partial(_resolve, (item.path.parent, self._config.rootpath)),
            convert=item.ihook.pytest_imxnpu_convert,
            progress=self._progress,
            record=record,
        )

    @pytest.hookimpl(trylast=True)
    def pytest_imxnpu_convert(self, source: Path, board: Board, output: Path) -> object:
        from ..convert import builtin

        return builtin.convert(source, board, output)

    def pytest_unconfigure(self) -> None:
        self.pytest_sessionfinish()

    def pytest_sessionfinish(self) -> None:
        if self._leases:
            self._leases.release()

    def _only_variant(self, demands: Demands) -> Variant:
        if len(self.targets) > 1 or len(demands.delegates) > 1:
            raise ConfigError("To run on several boards or delegates, a test must name the fixture as an argument.")
        return Variant(self.targets[0], next(iter(demands.delegates), "npu"))

    def _suitable_board(self, target: Target, demands: Demands, record: TestRecord) -> Lease:
        from ..lab.leases import Leases

        self._leases = self._leases or Leases(self._converters, self._progress)
        refusal = self.refusal(target, demands)
        boards = {name: entry for name, entry in target.boards.items() if not _declared_refusal(entry, demands)}
        while boards:
            lease = self._leases.acquire(boards)
            record.add(self._leases.take_news())
            record.board = _facts(lease.name, lease.platform.name, lease.bsp, lease.simulated, lease.stack)
            refusal = demands.refusal(platform=lease.platform.name, bsp=lease.bsp, simulated=lease.simulated)
            if not refusal and demands.bsps and lease.bsp is None:
                refusal = self._unknown_bsp(lease)
            if not refusal:
                return lease
            del boards[lease.name]
        raise CannotJudge(refusal or "")

    def _unknown_bsp(self, lease: Lease) -> str:
        message = f"the BSP of {lease.name} is unknown: {lease.identity.bsp_from}"
        if self._require_hardware:
            next_step = "Set bsp for this board in the inventory."
            raise BoardError(
                Finding(code="unknown-bsp", blame="config", message=f"T{message[1:]}.", next_step=next_step)
            )
        return f"{message}; set bsp in the inventory"

    def _progress(self, text: str) -> None:
        """For a person at a terminal; CI logs stay quiet."""
        plugins = self._config.pluginmanager
        terminal, capture = plugins.get_plugin("terminalreporter"), plugins.get_plugin("capturemanager")
        if terminal and terminal.isatty:
            with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
                terminal.write_line(f"imxnpu: {printable(text)}")
                terminal.flush()


def record_of(item: pytest.Item) -> TestRecord:
    """Until a board is reached, the record names the one that the test was meant for."""
    if state.RECORD not in item.stash:
        target = item.stash[state.VARIANT].target
        bsps = {declared_bsp(entry) for entry in target.boards.values()}
        name = next(iter(target.boards)) if len(target.boards) == 1 else target.name
        facts = _facts(name, target.platform, bsps.pop() if len(bsps) == 1 else None, target.simulated, {})
        item.stash[state.RECORD] = TestRecord(board=facts)
    return item.stash[state.RECORD]


def _facts(name: str, platform: str | None, bsp: str | None, simulated: bool, stack: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "platform": platform, "bsp": bsp, "simulated": simulated, "stack": stack}


def _declared_refusal(entry: BoardEntry, demands: Demands) -> str | None:
    return demands.refusal(platform=entry.platform, bsp=declared_bsp(entry), simulated=entry.simulation is not None)


def _resolve(folders: tuple[Path, ...], path: StrPath) -> Path:
    """The path or pattern in the first folder that has it; else in the first folder."""
    relative = Path(path).expanduser()
    for folder in folders:
        if (folder / relative).exists() or any(glob.iglob(str(relative), root_dir=folder, recursive=True)):
            return folder / relative
    return folders[0] / relative
