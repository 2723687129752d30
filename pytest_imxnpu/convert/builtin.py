"""The package's own answer to the `pytest_imxnpu_convert` hook."""

from pathlib import Path

from ..errors import ConversionError
from ..findings import Finding
from ..graph.model import read_graph
from ..lab.board import Board, lease_of
from ..platforms.neutron import neutron_stack
from ..platforms.socs import ETHOS_U, VX
from . import simulated_neutron, vela


def convert(source: Path, board: Board, output: Path) -> Path:
    platform = lease_of(board).platform
    if platform.npu is VX:
        return source
    if platform.npu is ETHOS_U:
        vela.convert(source, output)
    elif board.simulated:
        stack = neutron_stack(board.bsp, lease_of(board).entry.neutron_sdk)
        output.write_bytes(simulated_neutron.convert(read_graph(source), platform.name, stack))
    else:
        raise ConversionError(
            Finding(
                code="conversion-failed",
                blame="config",
                message=f"No Neutron converter is known for {board.name}.",
                next_step="Pass your own converted file as converted=.",
            )
        )
    return output
