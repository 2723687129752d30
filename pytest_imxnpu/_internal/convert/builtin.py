"""The package's own answer to the `pytest_imxnpu_convert` hook."""

from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from ..errors import ConversionError
from ..graph.model import read_graph
from ..lab.board import Board, lease_of
from .conversion import Conversion
from .conversion import convert as convert_graph
from .destination import destination_of


@dataclass
class HookCall:
    """What the hook's arguments and result have no place for. Whoever calls the hook may set `CALL`."""

    conversion: Conversion | None = None


CALL: ContextVar[HookCall] = ContextVar("CALL")


def convert(source: Path, board: Board, output: Path) -> Path:
    lease, graph, call = lease_of(board), read_graph(source), CALL.get(HookCall())
    # A converter that fails after half an hour should not do so again for every test.
    key = ("conversion-failed", graph.sha256, source.name)
    if key in lease.memo:
        raise ConversionError(*lease.memo[key])
    try:
        call.conversion = convert_graph(graph, destination_of(lease))
    except ConversionError as error:
        if error.findings[0].blame != "config":
            lease.memo[key] = error.findings
        raise
    if call.conversion.graph is graph:
        return source
    output.write_bytes(call.conversion.graph.content)
    return output
