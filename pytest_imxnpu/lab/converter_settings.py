"""The `converters` section of the inventory."""

from typing import Annotated

from ..platforms.releases import bsp_named
from .yaml_file import HostPath, Settings, checked


class NeutronConverter(Settings):
    path: HostPath
    bsp: Annotated[str, checked(bsp_named)] | None = None
    neutron_sdk: str | None = None
    flags: tuple[str, ...] = ()


class Converters(Settings):
    neutron: tuple[NeutronConverter, ...] = ()
