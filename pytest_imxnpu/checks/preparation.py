"""From the user's arguments to the file that the board loads."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..findings import Finding
from ..graph.model import Graph, read_graph
from ..lab.board import StrPath
from ..lab.delegate import Delegate
from ..platforms.socs import platform_named
from .context import Context

Converted = StrPath | Mapping[str, StrPath] | None


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """`own_file` marks a file that the user converted. `findings` hold for every run of it."""

    source: Graph
    converted: Graph
    own_file: bool = False
    findings: tuple[Finding, ...] = ()


def prepare(
    context: Context, path: StrPath, converted: Converted, delegate: Delegate, signature: str | None
) -> Prepared:
    source = read_graph(context.resolve(path), signature)
    if delegate.kind != "npu":
        return Prepared(source=source, converted=source)
    if isinstance(converted, Mapping):
        converted = {platform_named(name).name: file for name, file in converted.items()}.get(context.board.platform)
    if converted is not None:
        return Prepared(source=source, converted=read_graph(context.resolve(converted)), own_file=True)
    with tempfile.TemporaryDirectory(prefix="imxnpu-") as folder:
        output = Path(folder, source.path.name)
        copy = Path(folder, "source.tflite")
        copy.write_bytes(source.content)
        answer = context.convert(source=copy, board=context.board, output=output)
        return Prepared(source=source, converted=read_graph(answer if isinstance(answer, Path) else output))
