"""The supported SoCs and their NPU stacks. Every pytest run imports this, and dataclasses are slow to define."""

import re
from typing import NamedTuple

from ..errors import ConfigError, did_you_mean


class Npu(NamedTuple):
    """An NPU family. `name` is also the stem of its delegate library."""

    name: str
    title: str
    device: str
    custom_operators: tuple[str, ...]
    drivers: tuple[str, ...]
    firmware: tuple[str, ...] = ()

    @property
    def libraries(self) -> tuple[str, str]:
        """The delegate for TFLite, and the one for LiteRT. Only Neutron's LiteRT name is well attested."""
        return f"lib{self.name}_delegate.so", f"liblitert_{self.name}_delegate.so"


VX = Npu(
    name="vx",
    title="VX",
    device="/dev/galcore",
    drivers=("libtim-vx.so", "libOpenVX.so", "libGAL.so"),
    custom_operators=("vsi-npu",),
)
ETHOS_U = Npu(
    name="ethosu",
    title="Ethos-U",
    device="/dev/ethosu0",
    drivers=("libethosu.so",),
    firmware=("ethosu_firmware",),
    custom_operators=("ethos-u",),
)
NEUTRON = Npu(
    name="neutron",
    title="Neutron",
    device="/dev/neutron0",
    drivers=("libNeutronDriver.so",),
    firmware=("NeutronFirmware.elf",),
    custom_operators=("NeutronGraph", "NeutronOp"),
)
NPUS = (VX, ETHOS_U, NEUTRON)
NPU_OPERATORS = {operator: npu for npu in NPUS for operator in npu.custom_operators}


class Platform(NamedTuple):
    """An SoC. For Neutron, `name` is also the converter's target."""

    name: str
    title: str
    npu: Npu
    cores: int
    soc_ids: tuple[str, ...]
    compatible: tuple[str, ...]


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("imx8mp", "i.MX 8M Plus", VX, 4, ("i.MX8MP",), ("fsl,imx8mp",)),
        Platform("imx93", "i.MX 93", ETHOS_U, 2, ("i.MX93",), ("fsl,imx93",)),
        Platform("imx95", "i.MX 95", NEUTRON, 6, ("i.MX95",), ("fsl,imx95",)),
        Platform("imx943", "i.MX 943", NEUTRON, 4, ("i.MX94", "i.MX943"), ("fsl,imx94", "fsl,imx943")),
        Platform("imx952", "i.MX 952", NEUTRON, 4, ("i.MX952",), ("fsl,imx952",)),
    )
}


def find_platform(spelling: str) -> Platform | None:
    """The platform spelled as `imx95`, `i.MX 95`, `i.MX8M Plus` and the like."""
    return PLATFORMS.get(_plain(spelling))


def platform_named(spelling: object) -> Platform:
    if isinstance(spelling, str) and (platform := find_platform(spelling)):
        return platform
    raise ConfigError(f"Unknown platform {spelling!r}. {did_you_mean(_plain(str(spelling)), PLATFORMS)}")


def _plain(spelling: str) -> str:
    return re.sub(r"[\s._-]", "", spelling.lower()).replace("8mplus", "8mp")
