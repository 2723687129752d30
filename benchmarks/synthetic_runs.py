"""What is needed to make runs that stand in for an NPU. correct_runs.py and broken_runs.py have the recipes.

Each recipe takes a `Bench` and gives the outputs for every sample, or None where it does not apply to the model.
"""

import functools
import zlib

import numpy as np
from layerwise import Layerwise, run_whole

from pytest_imxnpu._internal.graph.editing import pack, unpack

WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
ROUNDING = (
    *WEIGHTED,
    *("TRANSPOSE_CONV", "BATCH_MATMUL", "ADD", "SUB", "MUL", "AVERAGE_POOL_2D", "MEAN", "RESIZE_BILINEAR"),
    *("LOGISTIC", "HARD_SWISH", "SOFTMAX", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
)


class Bench:
    def __init__(self, graph, samples):
        self.graph, self.samples = graph, samples
        self.random = np.random.default_rng(0)

    def run(self, name, make):
        self.random = np.random.default_rng(zlib.crc32(f"{name} {self.graph.path.name}".encode()))
        return make(self)

    @functools.cached_property
    def healthy(self):
        return run_whole(self.graph.content, self.samples)

    @functools.cached_property
    def _layers(self):
        return Layerwise(self.graph)

    def layerwise(self, after):
        return [self._layers.run(arrays, after) for arrays in self.samples]

    def with_inputs(self, change):
        changed = [[change(array) for array in arrays] for arrays in self.samples]
        return None if any(array is None for array in changed[0]) else run_whole(self.graph.content, changed)

    def with_outputs(self, change, *, only=None, at=None):
        """Change every output of every sample, or `only` one output, or just the samples `at`."""
        return [
            [
                np.asarray(change(array, tensor), array.dtype).reshape(array.shape)
                if only in (None, position) and (at is None or number in at)
                else array
                for position, (array, tensor) in enumerate(zip(outputs, self.graph.outputs, strict=True))
            ]
            for number, outputs in enumerate(self.healthy)
        ]

    def layer(self, depth):
        layers = [op for op in self.graph.operators if op.type in WEIGHTED]
        layers = [op for op in layers if self.graph.tensors[op.inputs[1]].constant]
        return layers[round(depth * (len(layers) - 1))] if layers else None

    def with_constant(self, depth, position, change):
        """Change one layer's weights (position 1) or bias (2)."""
        operator = self.layer(depth)
        if operator is None or len(operator.inputs) <= position or operator.inputs[position] < 0:
            return None
        tensor, model = self.graph.tensors[operator.inputs[position]], unpack(self.graph)
        values = np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape).copy()
        changed = np.ascontiguousarray(change(values, tensor), tensor.dtype)
        model.buffers[model.subgraphs[0].tensors[tensor.index].buffer].data = changed.ravel().view(np.uint8)
        return run_whole(pack(model), self.samples)

    def with_activation(self, depth, change):
        broken = self.layer(depth)
        return broken and self.layerwise(
            lambda op, tensor, a: np.asarray(change(a, tensor), a.dtype).reshape(a.shape) if op is broken else a
        )

    def garbage(self, array, _=None):
        if array.dtype.kind == "f" or array.dtype.itemsize > 2:
            return self.random.uniform(array.min(), max(array.max(), array.min() + 1), array.shape)
        limits = np.iinfo(array.dtype)
        return self.random.integers(limits.min, limits.max, array.shape, endpoint=True)

    def some_sample(self):
        return int(self.random.integers(1, len(self.samples)))
