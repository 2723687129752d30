"""Runs of an NPU that works, and rounds in its own way."""

import numpy as np
from layerwise import run_whole
from synthetic_runs import ROUNDING, WEIGHTED

from pytest_imxnpu._internal.graph.editing import pack, unpack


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


def towards_zero(bench):
    def steps(tensor, array):
        return -np.sign(array.astype(int) - tensor.zero_point) * (bench.random.random(array.shape) < 0.25)

    return moved_by_one(bench, steps, WEIGHTED)


def own_lean(bench):
    """Each layer rounds to the nearest step, or always down, or always up."""
    leans = bench.random.integers(-1, 2, len(bench.graph.tensors))
    return moved_by_one(bench, lambda t, a: leans[t.index] * (bench.random.random(a.shape) < 0.5), WEIGHTED)


def by_table(bench):
    """The error is a fixed function of the value, as that of a lookup table is."""
    tables = bench.random.choice([-1, 0, 0, 0, 1], (len(bench.graph.tensors), 256))
    return moved_by_one(bench, lambda tensor, array: tables[tensor.index][array.astype(int) % 256], ROUNDING)


def cut_multipliers(bench):
    return rescaled(bench, lambda scales: np.ldexp(np.floor(np.frexp(scales)[0] * 1024) / 1024, np.frexp(scales)[1]))


def half_precision_weights(bench):
    model, graph = unpack(bench.graph), bench.graph
    tensors = [t for op in graph.operators if op.type in WEIGHTED for t in graph.tensors_at(op.inputs[1:])]
    tensors = [tensor for tensor in tensors if tensor.constant and tensor.type == "float32"]
    for tensor in tensors:
        values = np.frombuffer(tensor.data, np.float32).astype(np.float16).astype(np.float32)
        model.buffers[model.subgraphs[0].tensors[tensor.index].buffer].data = values.view(np.uint8)
    return run_whole(pack(model), bench.samples) if tensors else None


def in_some_layers(start, stop):
    """As when only this share of the graph is on the NPU."""

    def make(bench):
        layers = bench.graph.operators[int(start * len(bench.graph.operators)) : int(stop * len(bench.graph.operators))]
        chosen = {index for layer in layers for index in layer.outputs}

        def steps(tensor, array):
            return bench.random.choice(np.int8([-1, -1, 0, 0, 0, 1]), array.shape) if tensor.index in chosen else 0

        return moved_by_one(bench, steps, ROUNDING)

    return make


def by_channel(bench):
    """Each channel leans its own way, by up to half a step."""
    leans = {t.index: bench.random.uniform(-0.5, 0.5, t.shape[-1:] or None) for t in bench.graph.tensors}
    return moved_by_one(bench, lambda t, a: np.floor(leans[t.index] + bench.random.random(a.shape)), WEIGHTED)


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
    "every layer with weights: leans towards zero": towards_zero,
    "every layer with weights: rounds up": off_by_one(0, 0.5, WEIGHTED),
    "every layer with weights: its own rounding mode": own_lean,
    "every layer: an error for each value": by_table,
    "every layer: multipliers cut to 10 bits": cut_multipliers,
    "every layer: weights in half precision": half_precision_weights,
    "every layer with weights: each channel leans": by_channel,
    "depthwise layers only: truncate": off_by_one(0.5, 0, ("DEPTHWISE_CONV_2D",)),
    "layers without weights only: off by one": off_by_one(0.25, 0.25, set(ROUNDING) - set(WEIGHTED)),
    "the first third of the layers: off by one": in_some_layers(0, 1 / 3),
    "the last third of the layers: off by one": in_some_layers(2 / 3, 1),
}
# Neither right nor wrong for every model: a classifier survives this, and YOLOv8 loses most of its detections.
BORDERLINE = {"every layer: truncates": off_by_one(0.5, 0)}
