"""Run a model one operator at a time, so that any layer can round differently, or go wrong."""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from pytest_imxnpu._internal.graph.editing import pack, unpack


class Loaded:
    """A model in this process. Call it with one sample's arrays."""

    def __init__(self, content, kernels="AUTO"):
        self._interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType[kernels])
        self._interpreter.allocate_tensors()
        self._inputs, self._outputs = self._interpreter.get_input_details(), self._interpreter.get_output_details()

    def __call__(self, arrays):
        self._interpreter.reset_all_variables()
        for edge, array in zip(self._inputs, arrays, strict=True):
            self._interpreter.set_tensor(edge["index"], np.ascontiguousarray(array))
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(edge["index"]) for edge in self._outputs]


def run_whole(content, samples, kernels="AUTO"):
    return list(map(Loaded(content, kernels), samples))


class Layerwise:
    def __init__(self, graph):
        self.graph = graph
        model = unpack(graph)
        self._layers = [self._layer(model, operator) for operator in graph.operators]

    def run(self, arrays, after):
        """`after(operator, tensor, array)` returns what the layer hands on in place of `array`."""
        values = {tensor.index: array for tensor, array in zip(self.graph.inputs, arrays, strict=True)}
        for operator, (layer, fed) in zip(self.graph.operators, self._layers, strict=True):
            for index, array in zip(operator.outputs, layer([values[i] for i in fed]), strict=True):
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
        return Loaded(pack(layer)), fed
