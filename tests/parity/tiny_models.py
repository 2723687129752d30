"""Small float models of any shape, and LiteRT in this process to record their outputs."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from pytest_imxnpu._internal.graph.editing import pack


class Builder:
    schema = schema

    def __init__(self):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self._random = np.random.default_rng(0)

    def tensor(self, shape, dtype="float32", name=None, data=None, scale=None, zero_point=0):
        tensor = schema.TensorT()
        tensor.name, tensor.type = name or f"t{len(self.graph.tensors)}", getattr(schema.TensorType, dtype.upper())
        tensor.shape, tensor.shapeSignature = [abs(size) for size in shape], list(shape)
        if scale:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [zero_point]
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.asarray(data, dtype).ravel().view(np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, dtype="float32", **fields):
        self.graph.inputs.append(self.tensor(shape, dtype, **fields))
        return self.graph.inputs[-1]

    def constant(self, data, dtype="float32"):
        return self.tensor(np.shape(data), dtype, data=data)

    def op(self, kind, inputs, shape, dtype="float32", **fields):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), inputs
        operator.outputs = [self.tensor(shape, dtype, **fields)]
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def reshape(self, source, shape):
        return self.op("RESHAPE", [source, self.constant(shape, "int32")], shape)

    def dense(self, source, shape, gain=1.0, bias=0.0):
        """A random linear map, through a narrow layer that keeps the file small."""
        size, count = math.prod(self.graph.tensors[source].shape), math.prod(shape)
        first = self._random.normal(size=(8, size))
        first = (first - first.mean(1, keepdims=True)) * 4 / size**0.5
        narrow = self.op("FULLY_CONNECTED", [self.reshape(source, [1, size]), self.constant(first), -1], [1, 8])
        weights = self.constant(self._random.normal(size=(count, 8)) * gain / 8**0.5)
        biases = self.constant(np.broadcast_to(bias, shape).ravel())
        return self.reshape(self.op("FULLY_CONNECTED", [narrow, weights, biases], [1, count]), shape)

    def save(self, path, *outputs):
        self.graph.outputs = list(outputs)
        path.write_bytes(pack(self.model))
        return path


def record(path, samples):
    """XNNPACK's outputs, as a user's own application would record them."""
    interpreter, recorded = Interpreter(str(path)), []
    for sample in samples:
        pairs = list(zip(interpreter.get_input_details(), getattr(sample, "arrays", sample), strict=True))
        for edge, array in pairs:
            interpreter.resize_tensor_input(edge["index"], array.shape)
        interpreter.allocate_tensors()
        interpreter.reset_all_variables()
        for edge, array in pairs:
            interpreter.set_tensor(edge["index"], array)
        interpreter.invoke()
        recorded.append([interpreter.get_tensor(edge["index"]) for edge in interpreter.get_output_details()])
    return recorded
