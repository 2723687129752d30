"""Twins of a model: what a correct implementation that rounds in its own way might compute.

A layer rounds `accumulator * multiplier` to a whole step, so adding a fraction of a step to its bias moves the point
at which it rounds up, and nothing else.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..graph.editing import pack, unpack
from ..graph.model import Graph, Operator, Tensor
from ..lab.loaded import Array, Kernels

# By operator: the positions of its activations, weights and bias.
_WITH_BIAS = dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (0, 1, 2)) | {
    "TRANSPOSE_CONV": (2, 1, 3)
}
_HALF_PRECISION = 2.0**-11


@dataclass(frozen=True)
class Twin:
    """Rounding leans by `lean` steps everywhere, and by up to `by_layer` and `by_channel` more, either way."""

    kernels: Kernels = "default"
    seed: int = 0
    lean: float = 0
    by_layer: float = 0
    by_channel: float = 0
    dither: bool = False

    def model(self, graph: Graph) -> bytes:
        if not (self.lean or self.by_layer or self.by_channel):
            return graph.content
        random, model = np.random.RandomState(self.seed), unpack(graph)
        for subgraph, raw in zip(graph.subgraphs, model.subgraphs, strict=True):
            for operator in subgraph.operators:
                for index, values in self._changes(subgraph.tensors, operator, raw.tensors, random):
                    buffer = schema.BufferT()  # Converters let equal constants share one.
                    buffer.data = values.view(np.uint8)
                    raw.tensors[index].buffer = len(model.buffers)
                    model.buffers.append(buffer)
        return pack(model)

    def inputs(self, graph: Graph, arrays: Sequence[Array]) -> Sequence[Array]:
        """Dither stands in for the rounding of layers that have no bias to move."""
        if not self.dither:
            return arrays
        random = np.random.RandomState(self.seed)
        return [_dithered(array, tensor, random) for array, tensor in zip(arrays, graph.inputs, strict=True)]

    def _changes(
        self, tensors: Sequence[Tensor], operator: Operator, raw: Sequence[Any], random: np.random.RandomState
    ) -> list[tuple[int, Array]]:
        positions = _WITH_BIAS.get(operator.type)
        if positions is None or len(operator.inputs) < 2:
            return []
        source, weights, bias = (
            tensors[operator.inputs[at]] if at < len(operator.inputs) and operator.inputs[at] >= 0 else None
            for at in positions
        )
        if weights and weights.constant and weights.type == "float32":
            values = np.frombuffer(weights.data, np.float32)
            wobble = random.uniform(-_HALF_PRECISION, _HALF_PRECISION, len(values))
            return [(weights.index, (values * (1 + wobble)).astype(np.float32))]
        step = tensors[operator.outputs[0]].scale
        if not (step and source and source.scale and weights and weights.scale and bias and bias.constant):
            return []
        values, scales = np.frombuffer(bias.data, bias.dtype), np.asarray(raw[weights.index].quantization.scale, float)
        if values.dtype.kind != "i" or len(scales) not in (1, len(values)):
            return []
        shift = self.lean + random.uniform(-1, 1) * self.by_layer + random.uniform(-1, 1, len(values)) * self.by_channel
        # A dead channel's scale is next to nothing, and no bias could move it.
        units = np.rint(shift * step / np.maximum(source.scale * scales, 1e-30))
        moved = np.where(np.abs(values + units) < 1 << 30, units, 0).astype(bias.dtype)
        return [(bias.index, values + moved)]


REFERENCE = Twin("reference")
# The first only dithers its input: the verdict measures against it how much the inputs differ.
TWINS = (
    Twin("optimized", seed=1, dither=True),
    Twin(seed=2, by_channel=0.5),
    Twin(seed=3, by_channel=1, dither=True),
    Twin(seed=4, by_channel=1),
    Twin(seed=5, by_layer=0.5, by_channel=0.5),
    Twin(seed=6, by_layer=0.5, by_channel=0.5, dither=True),
    Twin(seed=7, lean=0.5, by_channel=0.25),
    Twin(seed=8, lean=-0.5, by_channel=0.25),
)
# For a second look at an input that stands out: it may sit on a near tie that the first twins all missed.
MORE_TWINS = tuple(Twin(seed=10 + n, lean=(0.25, -0.25)[n % 2], by_channel=0.75, dither=n < 4) for n in range(8))


def _dithered(array: Array, tensor: Tensor, random: np.random.RandomState) -> Array:
    steps = random.randint(-1, 2, array.shape, np.int8)
    if array.dtype.kind == "f":
        finite = array[np.isfinite(array)]
        return np.asarray(array + steps * (np.ptp(finite) / 255 if finite.size else 0), array.dtype)
    if tensor.scale is None and tensor.type not in ("int8", "uint8"):
        return array  # Token numbers and flags are exact.
    limits = np.iinfo(array.dtype)
    return np.asarray(np.clip(array.astype(np.int64) + steps, limits.min, limits.max), array.dtype)
