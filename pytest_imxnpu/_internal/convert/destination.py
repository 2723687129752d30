"""What a model is converted for: a board that is held, or a description of one."""

from dataclasses import dataclass, field, replace

from ..errors import ConfigError, did_you_mean
from ..lab.converter_settings import Converters, ForStack, sdk_named
from ..lab.inventory import BoardEntry, Inventory
from ..lab.lease import Lease
from ..lab.selection import declared_bsp
from ..lab.simulation import DEFAULT_BSP
from ..platforms.neutron import NeutronStack, neutron_stack
from ..platforms.releases import bsp_named
from ..platforms.socs import NEUTRON, PLATFORMS, Platform, find_platform


@dataclass(frozen=True, kw_only=True)
class Destination:
    name: str
    platform: Platform
    bsp: str | None = None
    neutron_sdk: str | None = None
    simulated: bool = False
    settings: Converters = field(default_factory=Converters)
    lease: Lease | None = None

    @property
    def stack(self) -> NeutronStack:
        return neutron_stack(self.bsp, self.neutron_sdk)

    @property
    def software(self) -> str:
        return f"Neutron SDK {self.neutron_sdk}" if self.neutron_sdk else f"BSP {self.bsp or 'unknown'}"

    def fits(self, entry: ForStack) -> bool:
        """An SDK replaces the BSP's runtime, so an entry for the bare BSP is not for a board that has one."""
        if entry.bsp not in (None, self.bsp):
            return False
        if entry.neutron_sdk:
            return entry.neutron_sdk == self.stack.version
        return not (entry.bsp and self.neutron_sdk)


def destination_of(lease: Lease) -> Destination:
    return Destination(
        name=lease.name,
        platform=lease.platform,
        bsp=lease.bsp,
        neutron_sdk=lease.entry.neutron_sdk,
        simulated=lease.simulated,
        settings=lease.converters,
        lease=lease,
    )


def destination_named(spelling: str, inventory: Inventory | None, neutron_sdk: str | None = None) -> Destination:
    """`imx95`, `imx95@6.12.34`, either after `sim:`, or a board's name. No board is contacted."""
    inventory = inventory or Inventory()
    simulated = spelling.lower().startswith("sim:")
    name, at, release = spelling[4 * simulated :].partition("@")
    if platform := find_platform(name):
        if at or simulated or neutron_sdk:
            bsp = bsp_named(release) if at else DEFAULT_BSP if simulated else None
            destination = Destination(name=spelling, platform=platform, bsp=bsp, simulated=simulated)
        else:
            destination = _like_the_boards(platform, inventory)
    elif spelling in inventory.boards:
        destination = _of_entry(spelling, inventory.boards[spelling])
    else:
        hint = did_you_mean(name, [*PLATFORMS, *inventory.boards])
        raise ConfigError(f"Unknown platform or board {spelling!r}. {hint}")
    if neutron_sdk and destination.platform.npu is not NEUTRON:
        raise ConfigError(f"The {destination.platform.title} has no Neutron NPU, so it takes no Neutron SDK.")
    sdk = sdk_named(neutron_sdk) if neutron_sdk else destination.neutron_sdk
    return replace(destination, neutron_sdk=sdk, settings=inventory.converters)


def _of_entry(name: str, entry: BoardEntry) -> Destination:
    if entry.platform is None:
        raise ConfigError(f"The inventory gives no platform for {name!r}. Add it, or name a platform: imx95@6.12.34.")
    return Destination(
        name=name,
        platform=PLATFORMS[entry.platform],
        bsp=declared_bsp(entry),
        neutron_sdk=entry.neutron_sdk,
        simulated=entry.simulation is not None,
    )


def _like_the_boards(platform: Platform, inventory: Inventory) -> Destination:
    """The software that the inventory's hardware of this platform declares, if it all declares the same."""
    entries = [entry for entry in inventory.boards.values() if entry.platform == platform.name and not entry.simulation]
    declared = {(entry.bsp, entry.neutron_sdk) for entry in entries}
    bsp, sdk = declared.pop() if len(declared) == 1 else (None, None)
    return Destination(name=platform.name, platform=platform, bsp=bsp, neutron_sdk=sdk)
