"""Runs that were written before parity's rules were last tuned, and first judged after. Tune nothing on them."""

import numpy as np
from layerwise import run_whole
from synthetic_runs import ROUNDING, WEIGHTED, moved_by_one, off_by_one, real_zeros, rescaled, scaled, shuffled

from pytest_imxnpu._internal.graph.editing import pack, unpack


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


CORRECT = {
    "every layer with weights: leans towards zero": towards_zero,
    "every layer with weights: rounds up": off_by_one(0, 0.5, WEIGHTED),
    "every layer with weights: its own rounding mode": own_lean,
    "every layer: an error for each value": by_table,
    "every layer: multipliers cut to 10 bits": cut_multipliers,
    "every layer: weights in half precision": half_precision_weights,
}


def offset(share):
    """Add this share of the values' range."""

    def change(array, _=None):
        values = array + share * np.ptp(array.astype(float))
        return values if array.dtype.kind == "f" else np.rint(values).clip(max=np.iinfo(array.dtype).max)

    return change


def pairs_swapped(array, _=None):
    order = np.arange(array.shape[-1])
    return array[..., np.minimum(order ^ 1, order[-1])]


def wrong_stride(array):
    if array.ndim < 3:
        return None
    rows = array.reshape(array.shape[1], -1)
    return np.array([np.roll(row, at * array.shape[-1]) for at, row in enumerate(rows)]).reshape(array.shape)


def torn(bench):
    """The last third of each output still holds the answer before."""

    def mixed(old, new):
        cut = 2 * new.size // 3
        return np.concatenate([new.ravel()[:cut], old.ravel()[cut:]]).reshape(new.shape)

    return [list(map(mixed, bench.healthy[max(at - 1, 0)], outputs)) for at, outputs in enumerate(bench.healthy)]


def stale_layer(bench):
    seen = []
    return bench.with_activation(0.45, lambda array, _: seen.append(array) or seen[max(len(seen) - 2, 0)])


def garbage_layer_once(bench):
    number, runs = bench.some_sample(), bench.with_activation(0.55, bench.garbage)
    return runs and [runs[at] if at == number else outputs for at, outputs in enumerate(bench.healthy)]


def stuck_at_the_end(bench):
    last = 3 * len(bench.healthy) // 4 - 1
    return [bench.healthy[min(at, last)] for at in range(len(bench.healthy))]


def every_fourth_zero(array, tensor):
    return np.where(np.arange(array.size).reshape(array.shape) % 4 == 3, tensor.zero_point, array)


BROKEN = {
    "a layer's bias zero": lambda b: b.with_constant(0.25, 2, real_zeros),
    "a layer's bias shuffled": lambda b: b.with_constant(0.65, 2, shuffled(b)),
    "a layer's kernels mirrored": lambda b: b.with_constant(0, 1, lambda values, _: values[:, ::-1]),
    "a layer's zero point wrong": lambda b: b.with_activation(0.4, offset(0.125)),
    "a layer at half its scale": lambda b: b.with_activation(0.2, scaled(0.5)),
    "a layer's channels swapped in pairs": lambda b: b.with_activation(0.75, pairs_swapped),
    "every fourth value of a layer zero": lambda b: b.with_activation(0.9, every_fourth_zero),
    "stale: a layer one input behind": stale_layer,
    "stale: two inputs behind": lambda b: [*b.healthy[:2], *b.healthy[:-2]],
    "stale: a third of each output": torn,
    "stale: stuck near the end": stuck_at_the_end,
    "intermittent: a layer garbage once": garbage_layer_once,
    "layout: input upside down": lambda b: b.with_inputs(lambda a: a[:, ::-1] if a.ndim > 1 else None),
    "layout: input with a wrong row stride": lambda b: b.with_inputs(wrong_stride),
    "layout: output reversed": lambda b: b.with_outputs(lambda a, _: a.ravel()[::-1]),
    "output's zero point wrong": lambda b: b.with_outputs(offset(0.125)),
    "output at three quarters of its scale": lambda b: b.with_outputs(scaled(0.75)),
}
