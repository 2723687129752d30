"""A `.tflite` file as plain data: its tensors and operators."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..errors import ModelError, did_you_mean

OPERATOR_TYPES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TENSOR_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


@dataclass(frozen=True, kw_only=True)
class Tensor:
    index: int
    name: str
    type: str
    shape: tuple[int, ...]
    dynamic_axes: tuple[int, ...]
    scale: float | None
    zero_point: int
    variable: bool
    data: memoryview = field(repr=False, compare=False)

    @property
    def constant(self) -> bool:
        return len(self.data) > 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type)

    def __str__(self) -> str:
        return f"{self.type}{list(self.shape)}"


@dataclass(frozen=True, kw_only=True)
class Operator:
    """`type` is a builtin's name, such as `CONV_2D`, or a custom operator's. An absent input is -1."""

    index: int
    type: str
    builtin_code: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Graph:
    """The first subgraph of a model, which is the one an interpreter invokes."""

    path: Path
    content: bytes = field(repr=False)
    description: str
    tensors: tuple[Tensor, ...] = field(repr=False)
    operators: tuple[Operator, ...] = field(repr=False)
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def stateful(self) -> bool:
        return any(tensor.variable for tensor in self.tensors)


def read_graph(path: Path) -> Graph:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        hint = did_you_mean(path.name, sorted(file.name for file in path.parent.glob("*.tflite")))
        raise ModelError(f"{path}: no such model file. {hint}".strip()) from None
    except OSError as error:
        raise ModelError(f"{path}: cannot read the model: {error.strerror}.") from None
    return parse_graph(content, path)


def parse_graph(content: bytes, path: Path) -> Graph:
    """Read `content`; `path` names it in messages."""
    if content[4:8] != b"TFL3":
        raise ModelError(f"{path}: not a TFLite model: it lacks the TFL3 file identifier.")
    try:
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        main = model.subgraphs[0]
        tensors = tuple(_tensor(model, index, tensor) for index, tensor in enumerate(main.tensors))
        return Graph(
            path=path,
            content=content,
            description=_text(model.description),
            tensors=tensors,
            operators=tuple(_operator(model, index, op) for index, op in enumerate(main.operators or ())),
            inputs=tuple(tensors[index] for index in _integers(main.inputs)),
            outputs=tuple(tensors[index] for index in _integers(main.outputs)),
        )
    except Exception as error:  # The generated reader checks nothing, and fails in any way.
        raise ModelError(f"{path}: the model is truncated or damaged ({error}).") from None


def _tensor(model: Any, index: int, tensor: Any) -> Tensor:
    quantization = tensor.quantization
    quantized = quantization is not None and quantization.scale is not None and len(quantization.scale) > 0
    data = model.buffers[tensor.buffer].data
    return Tensor(
        index=index,
        name=_text(tensor.name),
        type=_TENSOR_TYPES[tensor.type],
        shape=_integers(tensor.shape),
        dynamic_axes=tuple(axis for axis, size in enumerate(_integers(tensor.shapeSignature)) if size < 0),
        scale=float(quantization.scale[0]) if quantized else None,
        zero_point=(*_integers(quantization.zeroPoint), 0)[0] if quantized else 0,
        variable=bool(tensor.isVariable),
        data=memoryview(b"" if data is None else data),
    )


def _operator(model: Any, index: int, operator: Any) -> Operator:
    code = model.operatorCodes[operator.opcodeIndex]
    builtin = max(code.builtinCode, code.deprecatedBuiltinCode)
    return Operator(
        index=index,
        type=_text(code.customCode) or OPERATOR_TYPES.get(builtin, f"BUILTIN_{builtin}"),
        builtin_code=builtin,
        inputs=_integers(operator.inputs),
        outputs=_integers(operator.outputs),
    )


def _integers(values: Any) -> tuple[int, ...]:
    return () if values is None else tuple(map(int, values))


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
