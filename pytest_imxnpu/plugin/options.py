"""Command-line flags and their ini twins. A flag beats its twin."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass(frozen=True, kw_only=True)
class Options:
    boards: list[str]
    inventory: Path | None
    require_hardware: bool
    faults: list[str]
    json: Path | None


def add(parser: pytest.Parser) -> None:
    group = parser.getgroup("imxnpu", "TFLite models on i.MX NPUs")

    def repeatable(flag: str, name: str, metavar: str, text: str) -> None:
        group.addoption(
            flag, dest=name, action="append", metavar=metavar, help=f"{text} Repeatable, or comma-separated."
        )
        parser.addini(name, f"Default for {flag}.", type="linelist")

    def file(flag: str, name: str, text: str) -> None:
        group.addoption(flag, dest=name, metavar="FILE", help=text)
        parser.addini(name, f"Default for {flag}, relative to this file.")

    repeatable(
        "--board",
        "npu_board",
        "BOARD",
        "Where tests run: a platform (imx95), a board of the inventory, 'all', user@host, "
        "or the simulator (sim:imx95, sim:imx95@6.12.20).",
    )
    file("--npu-boards", "npu_boards", "The inventory. Default: $IMXNPU_BOARDS, else the nearest boards.yaml.")
    group.addoption(
        "--npu-require-hardware",
        dest="npu_require_hardware",
        action="store_true",
        help="Fail unless every selected board is hardware and completes a check.",
    )
    parser.addini("npu_require_hardware", "Default for --npu-require-hardware.", type="bool", default=False)
    repeatable("--npu-fault", "npu_fault", "NAME", "Give the simulated boards a fault, such as constant-output.")
    file("--npu-json", "npu_json", "Write every result, with its measurements and findings, as JSON.")


def read(config: pytest.Config) -> Options:
    def values(name: str) -> list[str]:
        return list(config.getoption(name) or config.getini(name))

    def path(name: str) -> Path | None:
        flag, ini = config.getoption(name), config.getini(name)
        if flag == "":
            raise pytest.UsageError(f"--{name.replace('_', '-')} is empty; it takes a file.")
        folder = config.inipath.parent if config.inipath and not flag else config.invocation_params.dir
        return folder / os.path.expanduser(flag or ini) if flag or ini else None

    return Options(
        boards=values("npu_board"),
        inventory=path("npu_boards"),
        require_hardware=config.getoption("npu_require_hardware") or config.getini("npu_require_hardware"),
        faults=[fault.strip() for value in values("npu_fault") for fault in value.split(",")],
        json=path("npu_json"),
    )
