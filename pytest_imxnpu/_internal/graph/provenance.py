"""What a converted file says about how it was made."""

import re
from dataclasses import dataclass

from ..platforms.neutron import NeutronStack, stack_of_microcode
from ..platforms.socs import ETHOS_U, NEUTRON, NPU_OPERATORS, PLATFORMS, Npu, Platform
from .model import Graph, Operator, Subgraph

SIMULATED_STAMP = "Simulated by pytest-imxnpu: no NPU can run this file."
PARTIAL_STAMP = "With the fault partial-fallback."
MICROCODE_MAGIC = b"nMCd"
IMX93_ACCELERATOR = "ethos-u65-256"
_ETHOS_U_PRODUCTS = {0: "u55", 1: "u65", 2: "u85"}


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """`target` is the converter's own name, such as `imx95` or `ethos-u65-256`. What the file omits is None."""

    npu: Npu
    converter: str | None = None
    version: str | None = None
    target: str | None = None
    microcode: int | None = None
    simulated: bool = False

    def fits(self, platform: Platform) -> bool:
        return self.npu is platform.npu and self.target in (None, target_of(platform))

    def conflicts_with(self, stack: NeutronStack) -> bool:
        """Whether the file is known to come from another Neutron build. What cannot be told is no conflict."""
        if self.microcode is not None and (self.simulated or stack.microcode):
            return self.microcode != stack.simulated_microcode
        if self.version and stack.version:
            return self.version != stack.version
        maker = stack_of_microcode(self.microcode) if self.microcode else None
        # An SDK that no BSP is known to ship may be that of a BSP whose converter nobody has named.
        return maker is not None and (stack.has_known_converter or bool(maker.bsp and stack.bsp))

    @property
    def platforms(self) -> list[str]:
        return [name for name, platform in PLATFORMS.items() if self.fits(platform)]

    def __str__(self) -> str:
        converter = " ".join(filter(None, (self.converter, self.version))) or "an unknown tool"
        microcode = "" if self.microcode is None else f", microcode 0x{self.microcode:08x}"
        simulated = " (simulated)" if self.simulated else ""
        return f"{converter}{simulated} for {self.target or self.npu.title}{microcode}"


def target_of(platform: Platform) -> str:
    return IMX93_ACCELERATOR if platform.npu is ETHOS_U else platform.name


def provenance_of(graph: Graph) -> Provenance | None:
    """None for a file that holds no code for an NPU, whichever tool has handled it."""
    for subgraph in graph.subgraphs:
        for operator in subgraph.operators:
            npu = NPU_OPERATORS.get(operator.type)
            if npu is NEUTRON:
                return _neutron(graph, subgraph, operator)
            if npu is ETHOS_U:
                return _ethos_u(graph, subgraph, operator)
            if npu:
                return Provenance(npu=npu)
    return None


def _neutron(graph: Graph, subgraph: Subgraph, operator: Operator) -> Provenance:
    # The original description comes first, and may say anything.
    text = graph.description.rpartition("Converted with eIQ")[2][:2000]
    version = re.search(r"(\d{1,4}\.\d{1,4}\.\d{1,4})[+-]0X([0-9a-f]{1,8})\b", text, re.IGNORECASE)
    plain_version = re.search(r"^Version: (\d[\w.]*)", text, re.MULTILINE)
    # The driver goes by the microcode's header, so that outranks the description.
    headers = [bytes(tensor.data[:8]) for tensor in subgraph.tensors_at(operator.inputs)]
    hashes = [int.from_bytes(header[4:], "little") for header in headers if header[:-4] == MICROCODE_MAGIC]
    hashes += [int(version[2], 16)] if version else []
    version = version or plain_version
    return Provenance(
        npu=NEUTRON,
        converter="neutron-converter",
        version=version[1] if version else None,
        target=_neutron_target(text),
        microcode=next(iter(hashes), None),
        simulated=SIMULATED_STAMP in graph.description,
    )


def _neutron_target(text: str) -> str | None:
    named = re.search(r"^Target: *(\S.*)|\bfor (.+) target\b", text, re.MULTILINE)
    if not named:
        return None
    words = re.sub(r"\b(?:nxp|mcu|mpu)\b|[\s._-]", "", (named[1] or named[2]).lower())
    # Titles of other shapes than the two seen, such as "i.MX 95 Applications Processor", keep their SoC.
    soc = re.search(r"imx9\d+", words)
    return soc[0] if soc else words


def _ethos_u(graph: Graph, subgraph: Subgraph, operator: Operator) -> Provenance:
    described = re.match(r"Vela (\d\S*)", graph.description)
    recorded = graph.metadata.get("vela_version", b"").decode(errors="replace").strip("\0")
    stream = b"".join(bytes(tensor.data[:12]) for tensor in subgraph.tensors_at(operator.inputs[:1]))
    target = None
    if stream.startswith(b"COP1") and len(stream) == 12:
        config = int.from_bytes(stream[8:], "little")
        target = f"ethos-{_ETHOS_U_PRODUCTS.get(config >> 28, f'product{config >> 28}')}-{1 << (config & 15)}"
    version = recorded or (described[1] if described else None)
    return Provenance(npu=ETHOS_U, converter="Vela", version=version, target=target)
