"""Why an NPU would leave an operator to the CPU."""

from ..platforms.operators import SIMULATED_NEUTRON_OPERATORS, VX_OPERATORS
from .model import Graph, Operator

_EIGHT_BIT = ("int8", "uint8")


def vx_refusal(graph: Graph, operator: Operator) -> str | None:
    """None when the VX delegate takes the operator, as far as its source code tells."""
    if operator.type not in VX_OPERATORS:
        return "VX does not have this operator"
    tensors = [graph.tensors[index] for index in (*operator.inputs, *operator.outputs) if index >= 0]
    for tensor in tensors:
        if tensor.type in ("int64", "int16", "string"):
            return f"VX does not take {tensor.type} tensors"
        if len(tensor.shape) > 6 or 0 in tensor.shape:
            return f"VX does not take the shape {list(tensor.shape)}"
    weighted = operator.type in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED") and len(tensors) > 1
    if weighted and tensors[0].type == "float32" and tensors[1].type in _EIGHT_BIT:
        return "VX does not take dynamic-range (hybrid) weights"
    return None


def simulated_neutron_takes(graph: Graph, operator: Operator) -> bool:
    tensors = [graph.tensors[index] for index in (*operator.inputs, *operator.outputs) if index >= 0]
    activations = [tensor for tensor in tensors if not tensor.constant]
    return operator.type in SIMULATED_NEUTRON_OPERATORS and all(t.type in _EIGHT_BIT for t in activations)
