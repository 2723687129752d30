"""Run a model one operator at a time, so that any layer can round differently, or go wrong."""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from pytest_imxnpu.graph.editing import pack, unpack


def run_whole(content, samples, kernels="AUTO"):
    interpreter = _interpreter(content, kernels)
    return [_invoke(interpreter, arrays) for arrays in samples]


class Layerwise:
    def __init__(self, graph):
        self.graph = graph
        model = unpack(graph)
        self._layers = [self._layer(model, operator) for operator in graph.operators]

    def run(self, arrays, after):
        """`after(operator, tensor, array)` returns what the layer hands on in place of `array`."""
        values = {tensor.index: array for tensor, array in zip(self.graph.inputs, arrays, strict=True)}
        for operator, (interpreter, fed) in zip(self.graph.operators, self._layers, strict=True):
            for index, array in zip(operator.outputs, _invoke(interpreter, [values[i] for i in fed]), strict=True):
                values[index] = after(operator, self.graph.tensors[index], array)
        return [values[tensor.index] for tensor in self.graph.outputs]

    def _layer(self, model, operator):
        raw = copy.copy(model.subgraphs[0].operators[operator.index])
        inner = [] if raw.intermediates is None else list(raw.intermediates)
        used = list(dict.fromkeys(index for index in (*operator.inputs, *operator.outputs, *inner) if index >= 0))
        fed = [t.index for t in self.graph.tensors_at(used) if t.index in operator.inputs and not t.constant]
        fed = [index for index in fed if not self.graph.tensors[index].variable]

        def renumbered(indices):
            return [used.index(index) if index >= 0 else -1 for index in indices]

        raw.inputs, raw.outputs, raw.intermediates = map(renumbered, (operator.inputs, operator.outputs, inner))
        subgraph, layer = schema.SubGraphT(), schema.ModelT()
        subgraph.tensors = [copy.copy(model.subgraphs[0].tensors[index]) for index in used]
        subgraph.operators, subgraph.inputs, subgraph.outputs = [raw], renumbered(fed), raw.outputs
        layer.version, layer.operatorCodes, layer.subgraphs = 3, model.operatorCodes, [subgraph]
        layer.buffers = [schema.BufferT(), *(model.buffers[tensor.buffer] for tensor in subgraph.tensors)]
        for number, tensor in enumerate(subgraph.tensors, 1):
            tensor.buffer = number
        return _interpreter(pack(layer), "AUTO"), fed


def _interpreter(content, kernels):
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType[kernels])
    interpreter.allocate_tensors()
    return interpreter, *([edge["index"] for edge in edges] for edges in _edges(interpreter))


def _edges(interpreter):
    return interpreter.get_input_details(), interpreter.get_output_details()


def _invoke(loaded, arrays):
    interpreter, inputs, outputs = loaded
    interpreter.reset_all_variables()
    for index, array in zip(inputs, arrays, strict=True):
        interpreter.set_tensor(index, np.ascontiguousarray(array))
    interpreter.invoke()
    return [interpreter.get_tensor(index) for index in outputs]
