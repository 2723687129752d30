"""The model before quantization, as a `.tflite` or an `.onnx` file, fed what the quantized one gets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError, RunError
from ..graph.model import Graph, read_graph
from ..lab.host_cpu import Cpu
from ..lab.loaded import Array
from .boxes import SsdHead, head_of
from .encoding import Encoding
from .onnx_session import onnx_session
from .reference import Reference
from .twins import Twin

# From the quantized model's raw inputs to real outputs, in the quantized model's order.
FloatModel = Callable[[Sequence[Array]], list[Array]]
_ONNX_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


@contextmanager
def open_float_model(path: Path, quantized: Graph) -> Iterator[FloatModel]:
    if path.suffix.lower() == ".onnx":
        with onnx_session(path) as (inputs, invoke):
            yield _onnx_model(path, quantized, inputs, invoke)
        return
    graph = read_graph(path)
    edges = [
        ([None if axis in tensor.dynamic_axes else size for axis, size in enumerate(tensor.shape)], tensor.type)
        for tensor in graph.inputs
    ]
    if any(tensor.scale and tensor.dtype.kind != "f" for tensor in graph.inputs):
        raise ModelError(f"{path}: float_reference must be the model before quantization, but its input is quantized.")
    encodings = [Encoding.of(graph, tensor) for tensor in graph.outputs]
    ours, theirs = head_of(quantized), head_of(graph)

    def run(arrays: Sequence[Array]) -> list[Array]:
        try:
            raw = reference.run(_inputs(arrays, quantized, edges, path), Twin())
        except RunError as error:
            raise ModelError(f"{path}: float_reference does not run on the host.", *error.findings) from None
        reals = [encoding.real(array) for encoding, array in zip(encodings, raw, strict=True)]
        if isinstance(ours, SsdHead) and isinstance(theirs, SsdHead) and ours.places.keys() == theirs.places.keys():
            return [reals[theirs.places[part]] for part in sorted(ours.places, key=ours.places.__getitem__)]
        return _outputs(reals, quantized, path)

    with closing(Reference(graph, Cpu())) as reference:
        yield run


def _onnx_model(path: Path, quantized: Graph, inputs: Sequence[Any], invoke: Callable[[Any], Any]) -> FloatModel:
    names = [name for name, _, _ in inputs]
    edges = [
        ([size if isinstance(size, int) else None for size in shape], _ONNX_TYPES.get(kind, kind[7:-1]))
        for _, shape, kind in inputs
    ]

    def run(arrays: Sequence[Array]) -> list[Array]:
        outputs = invoke(dict(zip(names, _inputs(arrays, quantized, edges, path), strict=True)))
        # Exporters for scikit-learn add sequences and text, which no TFLite output matches.
        numeric = [output for output in outputs if isinstance(output, np.ndarray) and output.dtype.kind in "biuf"]
        return _outputs([output.astype(np.float32) for output in numeric], quantized, path)

    return run


def _inputs(arrays: Sequence[Array], quantized: Graph, edges: Sequence[tuple[Any, str]], path: Path) -> list[Array]:
    """Dequantized, which gives the values that the float model was calibrated with; channels move as needed."""
    fed = []
    for array, tensor, (shape, dtype) in zip(arrays, quantized.inputs, edges, strict=False):
        reals = (array.astype(np.float64) - tensor.zero_point) * (tensor.scale or 1)
        layouts = [reals, *((np.moveaxis(reals, -1, 1), np.moveaxis(reals, 1, -1)) if reals.ndim > 2 else ())]
        fed += [
            np.ascontiguousarray(layout, dtype)
            for layout in layouts
            if len(shape) == layout.ndim
            and all(size in (None, got) for size, got in zip(shape, layout.shape, strict=True))
        ][:1]
    if not len(fed) == len(edges) == len(arrays):
        takes = ", ".join(f"{dtype}{[size or -1 for size in shape]}" for shape, dtype in edges)
        raise ModelError(
            f"{path}: float_reference takes {takes}, but {quantized.path.name} {', '.join(map(str, quantized.inputs))}."
        )
    return fed


def _outputs(reals: Sequence[Array], quantized: Graph, path: Path) -> list[Array]:
    """Exporters reorder outputs and their axes, so each is found by its sizes."""
    left, ordered = list(reals), []
    for tensor in quantized.outputs:
        sizes = sorted(size for size in tensor.shape if size > 1)
        at = next((at for at, array in enumerate(left) if sorted(array.squeeze().shape) == sizes), None)
        if at is None:
            gives = ", ".join(str(list(array.shape)) for array in reals)
            raise ModelError(f"{path}: float_reference gives {gives}, and nothing like the quantized model's {tensor}.")
        found = left.pop(at).squeeze()
        wanted = [size for size in tensor.shape if size > 1]
        layouts = [found, np.moveaxis(found, 0, -1), np.moveaxis(found, -1, 0)] if found.ndim > 1 else [found]
        ordered.append(next((one for one in layouts if list(one.shape) == wanted), found).reshape(tensor.shape))
    return ordered
