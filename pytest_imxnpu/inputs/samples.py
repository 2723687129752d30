"""Whatever `inputs` is, as a list of samples."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..graph.model import Graph
from .images import SUFFIXES, Images, from_pixels, read_image


@dataclass(frozen=True)
class Sample:
    """One array for each input of the model, in its order."""

    name: str
    arrays: tuple[np.ndarray[Any, Any], ...]


def load_samples(inputs: Any, graph: Graph, resolve: Callable[[Any], Path], *, at_least: int = 1) -> list[Sample]:
    """Too few samples get seeded companions."""
    samples = [] if inputs is None else list(_samples(inputs, graph, resolve))
    if inputs is not None and not samples:
        raise InputError(f"{inputs}: there are no inputs in it.")
    return samples + [_seeded(graph, seed) for seed in range(at_least - len(samples))]


def _samples(inputs: Any, graph: Graph, resolve: Callable[[Any], Path]) -> Iterator[Sample]:
    if isinstance(inputs, Images | str | os.PathLike):
        path = resolve(inputs.path if isinstance(inputs, Images) else inputs)
        for file in sorted(f for f in path.rglob("*") if f.suffix.lower() in SUFFIXES) if path.is_dir() else [path]:
            yield Sample(file.name, (read_image(file, graph.inputs[0]),))
    elif isinstance(inputs, np.ndarray | Mapping):
        arrays = [inputs] if isinstance(inputs, np.ndarray) else [inputs[tensor.name] for tensor in graph.inputs]
        for array, tensor in zip(arrays, graph.inputs, strict=True):
            if (array.shape, array.dtype) != (tensor.shape, tensor.dtype):
                raise InputError(
                    f"The array is {array.dtype}{list(array.shape)}, but {graph.path.name} takes {tensor}."
                )
        yield Sample("array", tuple(arrays))
    else:
        for item in inputs:
            yield from _samples(item, graph, resolve)


def _seeded(graph: Graph, seed: int) -> Sample:
    random = np.random.default_rng(seed)
    arrays = []
    for tensor in graph.inputs:
        walk = random.normal(size=tensor.shape)
        for axis in range(1, max(2, len(tensor.shape) - 1)):
            walk = walk.cumsum(min(axis, walk.ndim - 1))
        arrays.append(from_pixels(np.rint(127.5 + 127.5 * np.sin(2 * walk / (walk.std() or 1))), tensor))
    return Sample(f"seeded input {seed}", tuple(arrays))
