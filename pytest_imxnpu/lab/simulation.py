"""The `sim` and `simulate` keys of a board."""

from typing import Annotated

from ..errors import ConfigError, did_you_mean
from ..platforms.releases import bsp_named
from .yaml_file import Settings, checked

DEFAULT_BSP = "6.12.49"
FAULTS = ("constant-output", "zero-output", "cpu-fallback")


def fault_named(name: str) -> str:
    if name not in FAULTS:
        raise ConfigError(f"Unknown fault {name!r}. {did_you_mean(name, FAULTS)}")
    return name


class Simulation(Settings):
    bsp: Annotated[str, checked(bsp_named)] | None = None
    faults: tuple[Annotated[str, checked(fault_named)], ...] = ()
