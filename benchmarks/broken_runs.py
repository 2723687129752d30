"""Runs of an NPU with one fault."""

import functools

import numpy as np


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
