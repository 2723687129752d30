"""Change a model through the schema's object API."""

from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from .model import Graph


def unpack(graph: Graph) -> Any:
    return schema.ModelT.InitFromPackedBuf(graph.content, 0)


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder(1 << 20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
