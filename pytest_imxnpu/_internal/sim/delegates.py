"""What each NPU's delegate takes, and what it prints. The lines are those of the real stacks."""

import os
from typing import ClassVar, NoReturn

from ..graph.model import Graph, Operator
from ..graph.provenance import provenance_of
from ..graph.support import simulated_neutron_takes, vx_refusal
from ..platforms.operators import VX_OPERATORS
from .machine import Machine

# Neutron's driver suspends the NPU after a second. What waking costs is unpublished, so that is a guess.
_SUSPEND_AFTER_MS, _RESUME_MS = 1000, 10
NO_DEVICE = ("device-permission", "no-firmware")


def say(*lines: str) -> None:
    """As native code does: past Python's streams, straight to the descriptor."""
    os.write(2, "".join(f"{line}\n" for line in lines).encode())


class SimulatedDelegate:
    node_name: ClassVar[str]
    defaults: ClassVar[dict[str, str]] = {}

    def __init__(self, machine: Machine, library: str, options: dict[str, str]) -> None:
        self.machine = machine
        self.options = {**self.defaults, **options}
        for name, default in self.defaults.items():
            if default == "false" and self.options[name] not in ("true", "false", "1", "0"):
                raise ValueError(f"Failed to load delegate from {library}\n")
        self.announce()
        # What VX does without its device is unpublished. The others fail only once they have a graph.
        if isinstance(self, Vx) and {*machine.faults} & {*NO_DEVICE}:
            raise ValueError(f"Failed to load delegate from {library}\n")

    def announce(self) -> None:
        """Print what the delegate does as it is created."""

    def takes(self, graph: Graph, operator: Operator) -> bool:
        raise NotImplementedError

    def report(self, graph: Graph, delegated: int, partitions: int) -> None:
        """Print what the delegate does as it is applied."""

    def fail_to_open(self) -> NoReturn:
        raise RuntimeError("Restored original execution plan after delegate application failure.")

    def fail_to_invoke(self, node: int) -> NoReturn:
        raise RuntimeError(self._failed(node, "invoke"))

    def foreign_microcode(self, graph: Graph) -> int | None:
        """The file's microcode, if the driver was built for another."""
        return None

    def warn_of_microcode(self, graph: Graph, microcode: int) -> None:
        """Only Neutron has such a line. The others borrow it, so that the fault can be rehearsed on any board."""
        expected = self.machine.neutron.simulated_microcode
        say(f"Warning: microcode version mismatch! {microcode:#x} (expected {expected:#x})")

    def waking_ms(self, idle_ms: float) -> float:
        return 0

    def _settings(self) -> dict[str, str]:
        return {name: {"true": "1", "false": "0"}.get(self.options[name], self.options[name]) for name in self.defaults}

    def _failed(self, node: int, step: str) -> str:
        return f"Node number {node} ({self.node_name}) failed to {step}."


class Vx(SimulatedDelegate):
    node_name = "Vx Delegate"
    defaults: ClassVar = {
        "allowed_cache_mode": "false",
        "device_id": "0",
        "allowed_builtin_code": "0",
        **dict.fromkeys(("error_during_init", "error_during_prepare", "error_during_invoke"), "false"),
    }

    def announce(self) -> None:
        prefix = "INFO: " if self.machine.since("6.6.3") else ""
        for name, value in self._settings().items():
            say(f"{prefix}Vx delegate: {name.replace('device_id', 'device num')} set to {value}.")

    def takes(self, graph: Graph, operator: Operator) -> bool:
        return vx_refusal(graph, operator) is None

    def report(self, graph: Graph, delegated: int, partitions: int) -> None:
        level = "WARNING" if self.machine.since("5.15.32") else "ERROR"
        for operator in graph.operators:
            refusal = vx_refusal(graph, operator) or ""
            if operator.type not in VX_OPERATORS:
                say(f"{level}: Fallback unsupported op {operator.builtin_code} to TfLite")
            elif "int64" in refusal:
                say("ERROR: Int64 input is not supported")
            elif "hybrid" in refusal and operator.type == "CONV_2D":
                say("ERROR: hybrid data type is not supported in conv2d.")

    def fail_to_invoke(self, node: int) -> NoReturn:
        say("ERROR: Failed to verify graph")
        super().fail_to_invoke(node)


class EthosU(SimulatedDelegate):
    node_name = "EthosuDelegate"
    defaults: ClassVar = {
        "device_name": "/dev/ethosu0",
        "cache_file_path": "",
        "timeout": "60000000000",
        "enable_cycle_counter": "false",
        "enable_profiling": "false",
        "profiling_buffer_size": "2048",
        **{f"pmu_event{number}": "0" for number in range(4)},
    }

    def announce(self) -> None:
        say(*(f"INFO: Ethosu delegate: {name} set to {value}." for name, value in self._settings().items()))

    def takes(self, graph: Graph, operator: Operator) -> bool:
        """Where the delegate is known to compile a plain model itself, a list of 8-bit operators stands in for Vela."""
        online = self.machine.since("6.1.22") and not self.machine.since("6.6.23") and not provenance_of(graph)
        return operator.type == "ethos-u" or (online and simulated_neutron_takes(graph, operator))

    def report(self, graph: Graph, delegated: int, partitions: int) -> None:
        name = "EthosuDelegate" if self.machine.since("6.1.22") else "EthosuDelegate delegate"
        say(f"INFO: {name}: {_counts(graph, delegated, partitions)}")

    def fail_to_open(self) -> NoReturn:
        raise RuntimeError("Failed to create ethos_u driver.\nEncountered unresolved custom op: ethos-u.")

    def fail_to_invoke(self, node: int) -> NoReturn:
        raise RuntimeError(f"Failed to invoke ethos_u op.{self._failed(node, 'invoke')}")


class Neutron(SimulatedDelegate):
    node_name = "NeutronDelegate"

    def takes(self, graph: Graph, operator: Operator) -> bool:
        online = self.machine.neutron.online and not provenance_of(graph)
        return operator.type in ("NeutronGraph", "NeutronOp") or (online and simulated_neutron_takes(graph, operator))

    def report(self, graph: Graph, delegated: int, partitions: int) -> None:
        say(f"INFO: NeutronDelegate delegate: {_counts(graph, delegated, partitions)}", "")
        if self.machine.since("6.12.3"):
            commit = self.machine.neutron.delegate or "00000000"
            say(*[f"INFO: Neutron delegate version: v1.0.0-{commit}, zerocp enabled."] * partitions)
        if self.machine.bsp == "6.12.20":
            say("Error in cpuinfo: prctl(PR_SVE_GET_VL) failed")

    def fail_to_open(self) -> NoReturn:
        say("Failed to open the device")
        raise RuntimeError("neutron_delegate.cc:0 err != ENONE (1 != 0)")

    def fail_to_invoke(self, node: int) -> NoReturn:
        say("Failed to run neutron inference")
        raise RuntimeError(f"neutron_delegate.cc:0 neutronRC != ENONE (1 != 0){self._failed(node, 'invoke')}")

    def foreign_microcode(self, graph: Graph) -> int | None:
        made = provenance_of(graph)
        return (made.microcode or 0) if made and made.conflicts_with(self.machine.neutron) else None

    def warn_of_microcode(self, graph: Graph, microcode: int) -> None:
        made, stack = provenance_of(graph), self.machine.neutron
        if not self.machine.since("6.6.23"):
            say(f"Error: microcode version mismatch! {microcode:#x}")
        elif (stack.version or "").startswith("3."):
            say(
                f"Microcode version mismatch! Neutron Driver is {stack.version}-0X{stack.simulated_microcode:08x} but "
                f"model converted with {(made and made.version) or '0.0.0'}-0X{microcode:x}. "
                "Runtime (driver, firmware) should be aligned with converter"
            )
        else:
            super().warn_of_microcode(graph, microcode)

    def waking_ms(self, idle_ms: float) -> float:
        return _RESUME_MS if idle_ms > _SUSPEND_AFTER_MS else 0


class Gpu(SimulatedDelegate):
    """VX's list of operators stands in for this delegate's."""

    node_name = "TfLiteGpuDelegateV2"

    def announce(self) -> None:
        say("INFO: Created TensorFlow Lite delegate for GPU.")

    def takes(self, graph: Graph, operator: Operator) -> bool:
        return vx_refusal(graph, operator) is None


def _counts(graph: Graph, delegated: int, partitions: int) -> str:
    return f"{delegated} nodes delegated out of {len(graph.operators)} nodes with {partitions} partitions."


DELEGATES: dict[str, type[SimulatedDelegate]] = {"vx": Vx, "ethosu": EthosU, "neutron": Neutron}
