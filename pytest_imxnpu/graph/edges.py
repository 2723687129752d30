"""Match a converted model's inputs and outputs to its source's."""

from collections.abc import Sequence

from ..errors import ConversionError
from ..findings import Finding
from .model import Graph, Tensor


def edge_order(source: Graph, converted: Graph) -> tuple[list[int], list[int]]:
    """For each input, and each output, of `source`: its position in `converted`."""
    inputs, outputs = (
        _positions(source.inputs, converted.inputs),
        _positions(source.outputs, converted.outputs),
    )
    if inputs is None or outputs is None:
        raise ConversionError(
            Finding(
                code="conversion-failed",
                blame="config",
                message=f"{converted.path.name} does not have the inputs and outputs of {source.path.name}.",
                evidence=tuple(
                    f"{graph.path.name}: {', '.join(map(str, graph.inputs))} -> {', '.join(map(str, graph.outputs))}"
                    for graph in (source, converted)
                ),
                next_step="Convert this very source model, with no flag that changes its input or output types.",
            )
        )
    return inputs, outputs


def _positions(wanted: Sequence[Tensor], offered: Sequence[Tensor]) -> list[int] | None:
    names = [tensor.name for tensor in offered]
    by_name = len(set(names)) == len(names) and sorted(names) == sorted(tensor.name for tensor in wanted)
    positions = [names.index(tensor.name) for tensor in wanted] if by_name else list(range(len(offered)))
    fits = len(wanted) == len(offered) and all(
        (tensor.type, tensor.shape) == (offered[position].type, offered[position].shape)
        for tensor, position in zip(wanted, positions, strict=True)
    )
    return positions if fits else None
