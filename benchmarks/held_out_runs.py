"""Runs that were written before parity's limits were last tuned, and first judged after. Tune no limit on them."""

import numpy as np
from broken_runs import offset, one_output, real_zeros, scaled
from correct_runs import in_some_layers, moved_by_one, off_by_one, rescaled
from synthetic_runs import ROUNDING, WEIGHTED


def to_even(bench):
    """A tenth of the odd values were ties."""
    return moved_by_one(bench, lambda _, a: -(a % 2).astype(int) * (bench.random.random(a.shape) < 0.1), ROUNDING)


def away_from_zero(bench):
    def steps(tensor, array):
        return np.sign(array.astype(int) - tensor.zero_point) * (bench.random.random(array.shape) < 0.25)

    return moved_by_one(bench, steps, WEIGHTED)


def own_noise(bench):
    """Each layer is exact, or has up to half of its values off by one."""
    shares = bench.random.uniform(-0.25, 0.25, len(bench.graph.tensors))

    def steps(tensor, array):
        dice = bench.random.random(array.shape)
        return (dice < shares[tensor.index]).astype(int) - (1 - dice < shares[tensor.index])

    return moved_by_one(bench, steps, ROUNDING)


CORRECT = {
    "every layer: ties to even": to_even,
    "every layer with weights: leans away from zero": away_from_zero,
    "every layer: its own amount of noise": own_noise,
    "every layer: multipliers a little high": lambda b: rescaled(b, lambda scales: scales * (1 + 2.0**-11)),
    "lookup tables only: round up": off_by_one(0, 0.5, ("LOGISTIC", "HARD_SWISH", "SOFTMAX")),
    "the middle of the layers: off by one": in_some_layers(0.3, 0.8),
}


def clipped(array, tensor):
    """As if its activation ended at a third of its range."""
    reach = np.abs(array.astype(float) - tensor.zero_point).max() / 3
    return np.clip(array, tensor.zero_point - reach, tensor.zero_point + reach)


def tile_missing(array, tensor):
    flat = array.ravel().copy()
    flat[3 * flat.size // 8 : 5 * flat.size // 8 + 1] = tensor.zero_point
    return flat


def low_bits_lost(array, _):
    return array // 32 * 32 if array.dtype.itemsize == 1 else array


def head_stale_once(bench):
    """The first half of each output still holds the answer before."""
    number, runs = bench.some_sample(), list(bench.healthy)
    runs[number] = [
        np.concatenate([old.ravel()[: (new.size + 1) // 2], new.ravel()[(new.size + 1) // 2 :]]).reshape(new.shape)
        for old, new in zip(runs[number - 1], runs[number], strict=True)
    ]
    return runs


def first_answer_again(bench):
    return [*bench.healthy[:-1], bench.healthy[0]]


def layer_zero_twice(bench):
    runs = bench.with_activation(0.15, real_zeros)
    return runs and [runs[at] if at in (2, 3) else outputs for at, outputs in enumerate(bench.healthy)]


BROKEN = {
    "a layer's weights negated": lambda b: b.with_constant(0.42, 1, scaled(-1)),
    "a layer's filters in reverse order": lambda b: b.with_constant(0.58, 1, lambda values, _: values[::-1]),
    "a layer's bias added four times": lambda b: b.with_constant(0.85, 2, lambda values, _: values * 4),
    "a layer saturates early": lambda b: b.with_activation(0.33, clipped),
    "a quarter of a layer never written": lambda b: b.with_activation(0.68, tile_missing),
    "a layer loses five bits": lambda b: b.with_activation(0.05, low_bits_lost),
    "layout: a layer shifted by one value": lambda b: b.with_activation(0.95, lambda array, _: np.roll(array, 1)),
    "layout: input shifted by one value": lambda b: b.with_inputs(lambda array: np.roll(array, 1)),
    "layout: input mirrored": lambda b: b.with_inputs(lambda a: a[:, :, ::-1] if a.ndim > 2 else None),
    "layout: output shifted by sixteen": lambda b: b.with_outputs(lambda array, _: np.roll(array, 16)),
    "a quarter of the output never written": lambda b: b.with_outputs(tile_missing),
    "output at one and a half times its scale": lambda b: b.with_outputs(scaled(1.5)),
    "second output's zero point wrong": one_output(lambda _: offset(0.25), 1),
    "stale: half of the output, once": head_stale_once,
    "stale: the first answer again": first_answer_again,
    "intermittent: a layer zero twice": layer_zero_twice,
}
