"""The `sim` and `simulate` keys of a board, and the faults that a simulated board can be given."""

import re
from typing import Annotated

import pydantic

from ..errors import ConfigError, did_you_mean
from ..platforms.releases import bsp_named
from .yaml_file import Settings, checked

DEFAULT_BSP = "6.12.49"
FAULTS = (
    # Wrong output
    *("constant-output", "zero-output", "flat-output", "stale-output", "garbage-output", "zero-boxes"),
    *("intermittent-output", "drift", "low-cma", "microcode-mismatch", "bad-graph-cache"),
    # Slow
    *("cpu-fallback", "slow-npu", "slow-start", "throttle"),
    # Failures of the process
    *("verify-failure", "verify-failure-under-load", "segfault", "abort", "second-model-crash", "hang"),
    # The image and the lab
    *("device-permission", "no-delegate", "no-firmware", "board-busy", "disconnect", "power-cut"),
)
# Written with the operator's index in the source model, as in `wrong-operator:17`.
OPERATOR_FAULTS = ("wrong-operator", "crash-operator", "hang-operator")
# A cut-down model lists under this metadata name, as JSON, the index that each operator had in the original.
SOURCE_OPERATORS = "imxnpu_source_operators"
# Nobody wants to sit out a real board's deadlines in a rehearsal.
REHEARSAL_SECONDS = 5


def fault_named(spelling: str) -> str:
    name, colon, index = (part.strip() for part in spelling.partition(":"))
    name = name.lower().replace("_", "-")
    if name in OPERATOR_FAULTS:
        if not re.fullmatch(r"[0-9]{1,9}", index):
            raise ConfigError(f"The fault {spelling!r} needs an operator's index, counted from 0: write {name}:17.")
        return f"{name}:{int(index)}"
    if name not in FAULTS:
        raise ConfigError(f"Unknown fault {spelling!r}. {did_you_mean(name, (*FAULTS, *OPERATOR_FAULTS))}")
    if colon:
        raise ConfigError(f"The fault {name} takes no index, but is written {spelling!r}.")
    return name


class Simulation(Settings):
    """`latency_ms` replaces the estimate of each accelerated inference. With `realtime`, times really elapse."""

    bsp: Annotated[str, checked(bsp_named)] | None = None
    faults: tuple[Annotated[str, checked(fault_named)], ...] = ()
    latency_ms: Annotated[float, pydantic.Field(ge=0.001, le=3_600_000)] | None = None
    realtime: bool = False

    @pydantic.field_validator("faults", mode="before")
    @classmethod
    def _as_people_write_them(cls, value: object) -> object:
        """One fault needs no list, and YAML reads `wrong-operator: 17`, with a space, as a mapping."""
        items = value.split(",") if isinstance(value, str) else [value] if isinstance(value, dict) else value or []
        if not isinstance(items, list | tuple):
            return value
        return [
            spelling
            for item in items
            for spelling in ([f"{key}:{index}" for key, index in item.items()] if isinstance(item, dict) else [item])
        ]

    def has(self, name: str) -> bool:
        return any(fault.partition(":")[0] == name for fault in self.faults)
