"""Change a model through the schema's object API."""

from typing import Any

from .flatbuffer import read_model, write_model
from .model import Graph


def unpack(graph: Graph) -> Any:
    """A copy to change freely; but replace its arrays, which are read-only."""
    return read_model(graph.content, graph.path)


def pack(model: Any) -> bytes:
    return write_model(model)
