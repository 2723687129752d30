"""What the unconverted model gives on the host's CPU, and how far rounding alone moves that."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from ..graph.model import Graph
from ..lab.host_cpu import HOST_RUNTIME, connect_host
from ..lab.loaded import Array, Kernels, LoadedModel, LoadRequest, ModelFile

Outputs = list[list[Array]]


def reference_runs(graph: Graph, samples: Sequence[Sequence[Array]]) -> tuple[Outputs, list[Outputs]]:
    """The reference kernels' outputs, and four runs with other kernels and dithered inputs."""
    file = ModelFile(graph.path.name, graph.content)
    random = np.random.default_rng(0)
    with closing(connect_host()) as host:

        def load(kernels: Kernels) -> LoadedModel:
            request = LoadRequest(
                file=file, source=file, runtime=HOST_RUNTIME, kernels=kernels, stateful=graph.stateful
            )
            return LoadedModel(host, request)

        reference = list(load("reference").run(samples))
        others = [load("default"), load("optimized")] * 2
        return reference, [list(cpu.run([_dither(a, random) for a in s] for s in samples)) for cpu in others]


def _dither(array: Array, random: np.random.Generator) -> Array:
    steps = random.integers(-1, 2, array.shape)
    if array.dtype.kind == "f":
        return np.asarray(array + steps * np.ptp(array) / 255, array.dtype)
    return np.asarray(np.clip(array + steps, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max), array.dtype)
