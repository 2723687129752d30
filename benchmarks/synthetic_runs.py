"""Runs that stand in for an NPU: correct ones that round in their own way, and broken ones.

Each takes a `Bench` and gives the outputs for every sample, or None where it does not apply to the model.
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


def moved_by_one(bench, steps, kinds):
    """In every layer, `steps(tensor, array)` says which values come out a step lower or higher. Clamped ones stay."""

    def after(operator, tensor, array):
        if operator.type not in kinds or not tensor.scale or array.dtype.kind == "f":
            return array
        limits = np.iinfo(array.dtype)
        free = (array > limits.min) & (array < limits.max) & (array != tensor.zero_point)
        return array + (free * steps(tensor, array)).astype(array.dtype)

    quantized = any(bench.graph.tensors[op.outputs[0]].scale for op in bench.graph.operators)
    return bench.layerwise(after) if quantized else None


def off_by_one(down, up, kinds=ROUNDING):
    """These shares of the values come out lower, or higher."""

    def make(bench):
        def steps(_, array):
            dice = bench.random.integers(0, 256, array.shape, np.uint8)
            return (dice > 255 - int(up * 256)).astype(np.int8) - (dice < int(down * 256))

        return moved_by_one(bench, steps, kinds)

    return make


def half_precision(bench):
    def after(operator, _, array):
        rounds = operator.type in ROUNDING and array.dtype == np.float32
        return array.astype(np.float16).astype(np.float32) if rounds else array

    floats = any(
        op.type in ROUNDING and bench.graph.tensors[op.outputs[0]].type == "float32" for op in bench.graph.operators
    )
    return bench.layerwise(after) if floats else None


def rescaled(bench, change):
    """`change` gets the scales of each layer's weights, which set its multipliers."""
    model, changed = unpack(bench.graph), False
    tensors = model.subgraphs[0].tensors
    for operator in bench.graph.operators:
        if operator.type in WEIGHTED and bench.graph.tensors[operator.outputs[0]].scale:
            scales = tensors[operator.inputs[1]].quantization.scale.astype(float)
            error = change(scales) / scales
            for tensor in bench.graph.tensors_at(operator.inputs[1:3]):
                quantization, changed = tensors[tensor.index].quantization, True
                quantization.scale = (quantization.scale * error).astype(np.float32)
    return run_whole(pack(model), bench.samples) if changed else None


def short_multipliers(bench):
    """Each channel's multiplier is good to 10 bits."""
    return rescaled(bench, lambda scales: scales * (1 + bench.random.uniform(-1, 1, len(scales)) / 1024))


CORRECT = {
    "XNNPACK kernels": lambda b: b.healthy,
    "optimized kernels": lambda b: run_whole(b.graph.content, b.samples, "BUILTIN_WITHOUT_DEFAULT_DELEGATES"),
    "every layer: a quarter of values off by one": off_by_one(0.125, 0.125),
    "every layer: half of values off by one": off_by_one(0.25, 0.25),
    "every layer: leans up": off_by_one(0, 0.25),
    "every layer: leans down": off_by_one(0.25, 0),
    "every layer with weights: truncates": off_by_one(0.5, 0, WEIGHTED),
    "every layer: 10-bit multipliers": short_multipliers,
    "every layer: half precision": half_precision,
}
# Neither right nor wrong for every model: a classifier survives this, and YOLOv8 loses most of its detections.
BORDERLINE = {"every layer: truncates": off_by_one(0.5, 0)}


def zeros(array, _=None):
    return np.zeros_like(array)


def real_zeros(array, tensor):
    return np.full_like(array, tensor.zero_point)


def transposed(array, _=None):
    """Channels first, in a buffer that is read as channels last."""
    squeezed = array.squeeze()
    return np.moveaxis(squeezed, -1, 0).reshape(array.shape) if squeezed.ndim > 1 else array


def sign_flipped(array, _=None):
    return (array.view(np.uint8) ^ 0x80).view(array.dtype) if array.dtype.itemsize == 1 else array


def tail_missing(array, tensor=None):
    cut = array.copy().reshape(-1)
    cut[len(cut) // 2 :] = tensor.zero_point if tensor else 0
    return cut.reshape(array.shape)


def scaled(factor):
    def change(array, tensor):
        values = (array.astype(float) - tensor.zero_point) * factor + tensor.zero_point
        if array.dtype.kind == "f":
            return values
        return np.clip(np.rint(values), np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)

    return change


def boxes(change):
    """`change` gets the box coordinates along the last axis."""

    def make(bench):
        shapes = [array.shape for array in bench.healthy[0]]
        for position, shape in enumerate(shapes):
            if len(shape) == 3 and (shape[1] in (4, 84) or shape[2] in (4, 16)):

                def apply(array, tensor):
                    array = array.copy()
                    rows = array[0, :4].T if array.shape[1] in (4, 84) else array[0, :, :4]
                    rows[...] = change(rows, tensor)
                    return array

                return bench.with_outputs(apply, only=position)
        return None

    return make


def one_output(change, position):
    return lambda b: b.with_outputs(change(b), only=position % len(b.healthy[0])) if len(b.healthy[0]) > 1 else None


def outputs_swapped(bench):
    kinds = [(array.shape, array.dtype) for array in bench.healthy[0]]
    for first, kind in enumerate(kinds):
        if kind in kinds[first + 1 :]:
            order, second = list(range(len(kinds))), kinds.index(kind, first + 1)
            order[first], order[second] = second, first
            return [[outputs[position] for position in order] for outputs in bench.healthy]
    return None


def stale_once(bench):
    number = bench.some_sample()
    return [bench.healthy[at - (at == number)] for at in range(len(bench.healthy))]


def shuffled(bench):
    return lambda values, _: bench.random.permutation(values.ravel())


def overwritten(bench, share):
    return lambda values, _: np.where(bench.random.random(values.shape) < share, bench.garbage(values), values)


def channels_dead(array, tensor):
    dead = array.copy()
    dead[..., : max(1, array.shape[-1] // 4)] = tensor.zero_point
    return dead


def at_three_depths(name, make):
    return {f"{name}, {where}": functools.partial(make, depth=depth) for where, depth in DEPTHS.items()}


DEPTHS = {"early": 0.1, "middle": 0.5, "last": 1}
BROKEN = {
    "the same output for every input": lambda b: [b.healthy[0]] * len(b.healthy),
    "all bytes zero": lambda b: b.with_outputs(zeros),
    "all values zero": lambda b: b.with_outputs(real_zeros),
    "flat scores": lambda b: b.with_outputs(lambda a, _: np.full_like(a, a.mean())),
    "input never arrives": lambda b: b.with_inputs(zeros),
    "boxes zero": boxes(real_zeros),
    "boxes in one corner": boxes(scaled(0.05)),
    "boxes with x and y swapped": boxes(lambda rows, _: rows[:, [1, 0, 3, 2]]),
    "first output garbage": one_output(lambda b: b.garbage, 0),
    "last output garbage": one_output(lambda b: b.garbage, -1),
    "second output zero": one_output(lambda _: real_zeros, 1),
    "outputs mixed up": outputs_swapped,
    "stale: one input behind": lambda b: [b.healthy[0], *b.healthy[:-1]],
    "stale: once": stale_once,
    "intermittent: garbage once": lambda b: b.with_outputs(b.garbage, at=[b.some_sample()]),
    "intermittent: zero once": lambda b: b.with_outputs(real_zeros, at=[b.some_sample()]),
    "layout: input channels first": lambda b: b.with_inputs(transposed),
    "layout: input BGR": lambda b: b.with_inputs(lambda a: a[..., ::-1] if a.shape[-1] == 3 else None),
    "layout: input sign bit": lambda b: b.with_inputs(sign_flipped),
    "layout: output channels first": lambda b: b.with_outputs(transposed),
    "layout: output sign bit": lambda b: b.with_outputs(sign_flipped),
    "layout: output shifted by one": lambda b: b.with_outputs(lambda a, _: np.roll(a, 1)),
    "layout: a layer channels first": lambda b: b.with_activation(0.3, transposed),
    "output at half scale": lambda b: b.with_outputs(scaled(0.5)),
    **at_three_depths("weights shuffled", lambda b, depth: b.with_constant(depth, 1, shuffled(b))),
    **at_three_depths(
        "a tenth of weights overwritten", lambda b, depth: b.with_constant(depth, 1, overwritten(b, 0.1))
    ),
    **at_three_depths("a quarter of channels dead", lambda b, depth: b.with_activation(depth, channels_dead)),
    "second half of the input missing": lambda b: b.with_inputs(tail_missing),
    "second half of the output missing": lambda b: b.with_outputs(tail_missing),
    "stale: every other input": lambda b: [b.healthy[at - at % 2] for at in range(len(b.healthy))],
    "stale: two inputs swapped": lambda b: [b.healthy[0], b.healthy[2], b.healthy[1], *b.healthy[3:]],
    "intermittent: a fifth of values garbage, twice": lambda b: b.with_outputs(overwritten(b, 0.2), at=[1, 4]),
    "layout: input rows and columns swapped": lambda b: b.with_inputs(
        lambda a: a.swapaxes(1, 2).reshape(a.shape) if a.ndim > 2 else None
    ),
    "layout: a layer's weights transposed": lambda b: b.with_constant(0.7, 1, transposed),
    "a layer's weights zero": lambda b: b.with_constant(0.35, 1, real_zeros),
    "a layer at twice its scale": lambda b: b.with_activation(0.6, scaled(2)),
    "a layer's sign bit": lambda b: b.with_activation(0.8, sign_flipped),
}
